#!/usr/bin/env bats
# The job survives the tracer, and the data survives both. `make survival` runs 200 rounds of the first two.
load helpers

: "${SURVIVAL_ROUNDS:=12}" "${SURVIVAL_SEED:=1}"

rounds_of() {
    MPI_TIMEOUT=3000 prepare openmpi4 steady 2
    start rounds "$ROOT/tests/e2e/survival.py" "$1" "$SURVIVAL_ROUNDS" "$SURVIVAL_SEED" "$MPITRACE" "$PROGRAM" \
        "${MPIRUN[@]}"
    WAIT_TIMEOUT=3000 finish "$PID"
    assert_equal "$(awk '{ sum += $1 } END { print sum }' rounds.out)" "$SURVIVAL_ROUNDS"
    ((SURVIVAL_ROUNDS < 200)) || sed 's/^/# /' rounds.out >&3
}

pair_counts() { "$MPITRACE" report --json "$@" 2>report.err | jq -c '[.pairs[].count]'; }

@test "SIGKILL of the tracer or a helper at seeded moments leaves the job right, and nothing behind" {
    rounds_of kill
}

@test "attaching and detaching again and again leaves the job right, and nothing behind" {
    rounds_of cycle
}

@test "two tracers at once both see every call, and keep their files apart" {
    prepare openmpi4 steady 2
    start other "$MPITRACE" attach "$NAME" -o out
    local other=$PID folder
    await_ready "$other" other.err
    start_tracer attach "$NAME" -o out
    start_job "$PROGRAM" 50
    finish "$JOB"
    finish "$TRACER"
    finish "$other"
    assert_equal "$(find out -name '*.mpitrace' | wc -l)" 2
    for folder in out out/*/; do
        assert_equal "$(pair_counts "$folder"/*.mpitrace)" '[50,50]'
        assert_equal "$(cat "$folder"/mpi_trace_[01].log | grep -c MPI_Allreduce)" 100
    done
}

@test "a job does not wait for a tracer that gets Ctrl-Z while it holds the job" {
    prepare openmpi4 steady 2
    MPITRACE_BPF_CACHE=$WORK/cache start_tracer attach "$NAME" -o out
    start_job "$PROGRAM"
    wait_for test -d cache
    kill -TSTP "$TRACER"
    finish "$JOB"
    process_field "$TRACER" 0
    assert_equal "$REPLY" T
}

# ends_by FATE: rank 0 ends so after 30 rounds, while rank 1 waits for it.
ends_by() {
    prepare openmpi4 steady 2
    start_tracer attach "$NAME" -o out
    touch start.open end.open
    GATE=$WORK start_job "$PROGRAM" 30 0 "$1"
    await_gate end 2
    wait_for is_in_recv
    open_gate fate
    [[ $1 != hang ]] || kill -INT "$TRACER"
    finish "$TRACER"
    assert_equal "$(cat out/mpi_trace_[01].log | grep -c MPI_Allreduce)" 60
    assert_equal "$(awk 'FNR > 1 { print $2, $4, $7 }' out/mpi_trace_task_*.log | xargs)" "0 1 30 1 0 30"
    assert_equal "$(pair_counts out)" '[30,30]'
    refute_grep 'damaged|cut' report.err
    "$MPITRACE" export --format logs out/*.mpitrace -o again
    assert_equal "$(tail -qn 1 {out,again}/mpi_trace_1.log | awk '{ print $2, $5, $7 }' | uniq)" "MPI_Recv 999.000000 66"
}

is_in_recv() { "$MPITRACE" stuck --json "$NAME" 2>/dev/null | jq -e '.ranks[1].call == "MPI_Recv"' >/dev/null; }

@test "after MPI_Abort the files are whole, with the call in progress" { ends_by abort; }
@test "after a crash the files are whole, with the call in progress" { ends_by crash; }
@test "after SIGKILL of a rank the files are whole, with the call in progress" { ends_by kill; }
@test "after a hang the files are whole, with the call in progress" { ends_by hang; }

@test "SIGKILL of the tracer loses only the last moments, and merge makes the summary" {
    prepare openmpi4 steady 2
    start_tracer attach "$NAME" -o out
    touch start.open
    GATE=$WORK start_job "$PROGRAM" 40
    await_gate end 2
    sleep 1.5
    kill -KILL "$TRACER"
    open_gate end
    finish "$JOB"
    assert_equal "$(cat out/mpi_trace_[01].log | grep -c MPI_Allreduce)" 80
    assert_equal "$(pair_counts out)" '[40,40]'
    assert_grep warning report.err
    "$MPITRACE" merge out -o whole
    assert_equal "$(awk 'FNR > 1 { print $7 }' whole/mpi_trace_task_*.log | xargs)" "40 40"
}

@test "a recording that is cut or damaged gives its good chunks and a warning" {
    prepare openmpi4 steady 2
    trace_job --no-logs -- "$PROGRAM" 1500 1000
    local whole size file count
    whole=$(echo out/*.mpitrace)
    size=$(stat -c %s "$whole")
    head -c $((size * 3 / 4)) "$whole" >cut.mpitrace
    cp "$whole" damaged.mpitrace
    printf 'damage' | dd of=damaged.mpitrace bs=1 seek=$((size / 2)) conv=notrunc status=none
    for file in cut damaged; do
        count=$(pair_counts "$file.mpitrace" | jq '.[0]')
        ((count > 0 && count < 1500))
        assert_grep warning report.err
    done
}
