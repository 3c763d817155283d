#!/usr/bin/env bats
# Return probes do not break programs that leave an MPI call by other ways than returning.
load helpers

FALLBACK='traced as with --entry-only'

barriers() { awk '$2 == "MPI_Barrier" { all++; timed += $5 != 999 } END { print all + 0, timed + 0 }' out/mpi_trace_0.log; }

survives_timed() {
    trace_job "$@"
    assert_grep '^survived 100$' tracer.out
    refute_grep "$FALLBACK" tracer.err
    assert_equal "$(barriers)" "100 100"
}

# falls_back REASON ARGUMENT...
falls_back() {
    trace_job "${@:2}"
    assert_grep '^survived 100$' tracer.out
    assert_grep "$FALLBACK, because .*$1.*--force-return-probes" tracer.err
    assert_equal "$(barriers)" "100 0"
}

# Shows that the fallback is needed.
dies_if_forced() {
    start forced "$MPITRACE" run --force-return-probes -o forced -- "${MPIRUN[@]}" "$PROGRAM"
    finish "$PID" any
    ((EXIT_CODE != 0))
    refute_grep survived forced.out
}

@test "an error handler that calls longjmp keeps its return probes" {
    local library
    for library in openmpi4 mpich4; do
        prepare "$library" returns 1
        survives_timed "$PROGRAM" longjmp
        assert_equal "$(grep -c MPI_Send out/mpi_trace_0.log)" 100
    done
}

@test "an error handler that throws is traced without return probes" {
    local library
    for library in openmpi4 mpich4; do
        prepare "$library" returns 1 -DTHROW
        falls_back "$NAME may throw" "$PROGRAM"
    done
    assert_match "$("$MPITRACE" report out 2>&1)" "$NAME may throw"
    dies_if_forced
}

@test "MPI::ERRORS_THROW_EXCEPTIONS costs the return probes in Open MPI alone" {
    prepare openmpi4 returns 1 -DBINDING -lmpi_cxx -w
    # Debian's is built not to throw, so there is no crash to show.
    trace_job "$PROGRAM"
    assert_grep "$FALLBACK, because $NAME may throw" tracer.err
    prepare mpich4 returns 1 -DBINDING -lmpichcxx
    survives_timed "$PROGRAM"
}

@test "linking the C++ binding costs nothing" {
    prepare openmpi4 returns 1 -Wl,--no-as-needed -lmpi_cxx
    survives_timed "$PROGRAM"
}

@test "fibres that switch stacks inside a call are traced without return probes" {
    prepare openmpi4 returns 1 -DFIBRES
    falls_back "$NAME may switch stacks" "$PROGRAM"
    dies_if_forced
}

@test "a library that throws is found before the program starts, though it is mapped after MPI" {
    local library
    library=$(mpi_program mpich4 returns -DTHROW -DPLUGIN -shared -fPIC)
    prepare mpich4 returns 1 -Wl,--no-as-needed -lmpich "$library"
    falls_back "returns may throw" "$PROGRAM" load "$library"
}

@test "a module that is loaded later takes the return probes off" {
    prepare openmpi4 returns 1
    local plugin
    plugin=$(mpi_program openmpi4 returns -DTHROW -DPLUGIN -shared -fPIC)
    start_tracer attach "$NAME" -o out
    touch start.open
    GATE=$WORK start_job "$PROGRAM" load "$plugin"
    await_gate loaded 1
    wait_for grep -q "$FALLBACK, because returns may throw" tracer.err
    sleep 1
    open_gate loaded
    finish "$JOB"
    finish "$TRACER"
    assert_grep '^survived 100$' job.out
    assert_equal "$(barriers)" "100 0"
}

@test "a process under a seccomp filter survives, with return probes if the kernel allows" {
    prepare openmpi4 returns 1
    GATE=$WORK start_job "$PROGRAM" seccomp
    await_gate start 1
    start_tracer attach "$NAME" -o out
    open_gate start
    finish "$JOB"
    finish "$TRACER"
    assert_grep '^survived 100$' job.out
    if [[ $("$MPITRACE" doctor) =~ ok\ +return\ probes\ under\ seccomp ]]; then
        assert_equal "$(barriers)" "100 100"
    else
        assert_grep "$FALLBACK, because it has a seccomp filter" tracer.err
    fi
}

@test "doctor tells of the fallback" {
    prepare openmpi4 returns 1 -DTHROW
    GATE=$WORK start_job "$PROGRAM"
    await_gate start 1
    run -0 "$MPITRACE" doctor "$NAME"
    assert_match "$output" "limited +return probes, which.*$NAME may throw"
}

# The kernel gives a process the return probes of all others that are probed at the same instruction.
@test "another job's return probes do not reach a job that throws" {
    local library plain
    for library in openmpi5 mpich5 intelmpi; do
        prepare "$library" returns 1
        plain=$PROGRAM
        rm -rf out start.*
        GATE=$WORK start plain "$MPITRACE" run -o plain -- "${MPIRUN[@]}" "$plain"
        plain=$PID
        await_gate start 1
        prepare "$library" returns 1 -DTHROW
        falls_back "$NAME may throw" "$PROGRAM"
        assert_equal "$(awk '$2 == "MPI_Send" { print $9, $12, $14 }' out/mpi_trace_0.log | uniq -c | xargs)" "100 999 1 4"
        open_gate start
        finish "$plain"
    done
}
