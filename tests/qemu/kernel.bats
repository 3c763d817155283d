#!/usr/bin/env bats
# What `make qemu` runs on each older kernel.
load ../e2e/exact

setup() {
    export WAIT_TIMEOUT=400 MPI_TIMEOUT=600
    common_setup
}

@test "Open MPI: every row is exact under run" {
    prepare openmpi4 traffic 2
    exact run 2 "$PROGRAM"
}

@test "every thread is seen" {
    prepare openmpi4 threads 2
    traced_by run 2 "$PROGRAM"
    check_rows "${CHECK[@]}" --threads
}

@test "MPICH: every row is exact under a late attach" {
    prepare mpich4 traffic 2
    exact late 2 "$PROGRAM"
}

@test "doctor finds all that is needed, and which kind of probe to use" {
    assert_match "$(uname -r)" "^$KERNEL_SERIES\."
    run -0 "$MPITRACE" doctor --verbose
    if [[ $KERNEL_SERIES == 6.1 ]]; then
        assert_match "$output" 'limited +uprobe_multi'
    else
        assert_match "$output" 'ok +uprobe_multi for all threads'
    fi
}

@test "the files are whole after Ctrl-C, and the job runs on" {
    prepare openmpi4 ring 2
    GATE=$WORK start_job "$PROGRAM" 50
    await_gate start 2
    start_tracer attach "$NAME" -o out --sample
    open_gate start
    await_gate end 2
    stop_tracer
    assert_equal "$("$MPITRACE" report --json out | jq -c '[.pairs[].count]')" '[50,50]'
    open_gate end
    finish "$JOB"
}

@test "zones, allocations, locks and samples are seen" {
    prepare openmpi4 between 1 -O2
    # shellcheck disable=SC2034 # trace_job reads it
    MPIRUN=("${MPI_ENV[@]}" OMPI_MCA_ess_singleton_isolated=1) # a launcher would take minutes here
    trace_job --zone app::inner --allocs --locks --sample -- "$PROGRAM" zones allocs locks burn
    "$MPITRACE" report --json out | jq -c '.notes, .locks[].stack' # shown after a failure
    assert_equal "$("$MPITRACE" report --json out | jq -c '[.zones[0].count, (.allocs[], .locks[] |
        select(.symbol == "leak" or .symbol == "take").count), any(.samples[]; .symbol == "burn")]')" '[47,100,5,true]'
}

@test "longjmp and a seccomp filter do no harm" {
    prepare openmpi4 returns 1
    local how
    for how in longjmp seccomp; do
        trace_job "$PROGRAM" "$how"
        assert_grep '^survived 100$' tracer.out
        assert_equal "$(grep -c MPI_Barrier out/mpi_trace_0.log)" 100
    done
}
