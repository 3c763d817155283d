#!/usr/bin/env bats
# What can be shown of older kernels on this one. `make qemu` boots them.
load exact

# Perf events are slow to detach, so the functions that the program does not call get none.
unused_by() {
    sed -n '/FN_QUIET/d; s/^FUNCTION([0-9]*, \([^,]*\),.*/MPI_\1/p' "$ROOT/userspace/mpi/functions.def" |
        grep -vxFf <(nm -Du --format=just-symbols "$(mpi_program openmpi4 "$1")") | paste -sd,
}

@test "the BPF programs keep within the stack that older kernels give" {
    need llvm-objdump
    "$ROOT/tests/qemu/check_stack.py" "$ROOT"/build/bpf/*.bpf.o
}

@test "perf-event uprobes see every thread" {
    prepare openmpi4 threads 2
    MPITRACE_BPF_PROBES=perf MPITRACER_IGNORE=$(unused_by threads) traced_by run 2 "$PROGRAM"
    check_rows "${CHECK[@]}" --threads
}

@test "with perf-event uprobes the files are finished while the probes are still coming off" {
    prepare openmpi4 ring 1
    touch start.open
    MPITRACE_BPF_PROBES=perf MPITRACER_IGNORE=$(unused_by ring) start_tracer attach "$NAME" -o out
    GATE=$WORK start_job "$PROGRAM"
    await_gate end 1
    kill -INT "$TRACER"
    wait_for grep -q recording: tracer.err
    run -1 ended "$TRACER"
    assert_equal "$(grep -c MPI_Send out/mpi_trace_0.log)" 10
    finish "$TRACER"
}

@test "on another architecture, doctor and attach say what is missing" {
    need root setarch
    run -1 setarch i686 "$MPITRACE" doctor
    assert_match "$output" 'MISSING +x86-64'
    run -1 setarch i686 "$MPITRACE" attach nothing -o out
    assert_match "$output" 'x86-64 only'
}
