#!/usr/bin/env bats
# Every way in which ranks are started, and end.
# shellcheck disable=SC2030,SC2031  # each test sets its own MPIRUN
load exact

# has_probes PID: whether the kernel has put breakpoints in its copy of an MPI library. A page of code that
# holds one is the process's own, where it was the file's before.
has_probes() {
    awk '/^[0-9a-f]+-/ { code = $2 ~ /x/ && $6 ~ /libmpi/ } code && /^Anonymous:/ && $2 { found = 1 }
        END { exit !found }' "/proc/$1/smaps"
}

# private_library: copies MPICH 4 into lib/, where jobs with LD_LIBRARY_PATH=$WORK/lib find it.
private_library() {
    mkdir lib
    cp -L "$(mpi_library_file mpich4)" lib/libmpich.so.12
}

@test "50 job starts in a row lose no first call" {
    local job folder
    prepare mpich4 scenes 1
    start_tracer attach "$NAME" --follow -o out
    for job in {1..50}; do
        "${MPIRUN[@]}" "$PROGRAM" ring </dev/null 2>job.err
    done
    stop_tracer
    job=0
    while read -r folder; do
        check_rows "$folder" 1 --another-run
        job=$((job + 1))
    done < <(find out -name mpi_trace_0.log -printf '%h\n')
    assert_equal "$job" 50
}

@test "a library that was never seen before loses no first call" {
    prepare mpich4 scenes 2
    private_library
    echo "$SRANDOM" >>lib/libmpich.so.12
    exact first 2 env LD_LIBRARY_PATH="$WORK/lib" "$PROGRAM" ring
}

@test "a rank that is met inside MPI_Init has lost nothing, and one that is met after it may have" {
    prepare openmpi4 ring 2
    start_held_in_init "$PROGRAM" 25
    start_tracer attach "$NAME" -o out
    touch go start.open end.open
    finish "$TRACER"
    assert_equal "$("$MPITRACE" report --json out | jq -c '[.matching.matched, .matching.by_time]')" "[50,0]"
    "$MPITRACE" report out >report.txt
    refute_grep 'began while the job was running' report.txt

    rm -r out start.*
    GATE=$WORK start_job "$PROGRAM" 25
    await_gate start 2
    start_tracer attach "$NAME" -o out
    open_gate start
    finish "$TRACER"
    "$MPITRACE" report out >report.txt
    assert_grep 'began while the job was running' report.txt
}

@test "a job on the same library that is not a target has no probe in it" {
    prepare openmpi4 ring 1
    mkdir other
    GATE=$WORK/other start other "${MPIRUN[@]}" "$PROGRAM"
    local other=$PID
    wait_for test -s other/start.0

    prepare openmpi4 scenes 2
    start_tracer attach "$NAME" -o out
    GATE=$WORK start_job "$PROGRAM" ring
    await_gate start 2
    has_probes "${RANK_PIDS[0]}"
    run -1 has_probes "$(<other/start.0)"
    touch other/start.open other/end.open
    finish "$other"
    open_gate start
    finish "$JOB"
    finish "$TRACER"
    check_rows out 2
}

@test "--pid takes those ranks alone, and --duration leaves them running without probes" {
    prepare openmpi4 scenes 2
    GATE=$WORK start_job "$PROGRAM" desert
    await_gate start 2
    start_tracer attach --pid "${RANK_PIDS[1]}" --duration 3 -o out
    run -1 has_probes "${RANK_PIDS[0]}"
    open_gate start
    await_gate end 2
    finish "$TRACER"
    run -1 ended "${RANK_PIDS[1]}"
    [[ ! -e out/mpi_trace_0.log ]]
    assert_equal "$(($(wc -l <out/mpi_trace_1.log) - 1))" "$(grep -c ^row expected.1)"
    # Rank 0 is not traced, so its two messages are counted at the receiver.
    assert_equal "$(awk 'NR > 1 { print $2, $4, $7, $8 }' out/mpi_trace_task_*.log | sort | xargs)" \
        "0 1 2 56 1 0 2 56"
}

@test "ranks behind a shell wrapper" {
    prepare openmpi4 scenes 2
    exact first 2 sh -c "'$PROGRAM' ring; true"
    exact run 2 sh -c "exec '$PROGRAM' ring"
}

@test "ranks that load MPI late, with dlopen" {
    local library
    for library in openmpi4 mpich4; do
        prepare "$library" scenes 2 -shared -fPIC
        mv "$PROGRAM" scenes.so
        gcc -o "$PROGRAM" "$ROOT/tests/programs/late_loader.c"
        exact first 2 "$PROGRAM" ./scenes.so ring
    done
}

@test "a rank without a launcher" {
    local library
    for library in openmpi4 mpich4; do
        prepare "$library" scenes 1
        MPIRUN=("${MPI_ENV[@]}")
        exact run 1 "$PROGRAM" ring
        exact late 1 "$PROGRAM" ring
    done
}

@test "a rank that exits early leaves complete files, and run passes on the status" {
    prepare openmpi4 scenes 2
    GATE=$WORK start tracer "$MPITRACE" run -o out -- "${MPIRUN[@]}" "$PROGRAM" desert
    open_gate start
    await_gate end 2
    open_gate end
    finish "$PID" 3
    check_rows out 2
}

@test "a hung job that is killed keeps its rows, its summary and the calls in progress" {
    prepare openmpi4 scenes 2
    start_tracer attach "$NAME" -o out
    touch start.open end.open
    GATE=$WORK start_job "$PROGRAM" hang
    await_gate end 2
    wait_for grep -q MPI_Barrier out/mpi_trace_0.log
    wait_for grep -q MPI_Barrier out/mpi_trace_1.log
    sleep 0.3
    kill -KILL "${RANK_PIDS[@]}"
    finish "$TRACER"
    assert_equal "$(tail -n 1 out/mpi_trace_0.log | awk '{ print $2, $5, $7, $10, $11 }')" \
        "MPI_Recv 999.000000 66 1 0"
    sed -i '$d' out/mpi_trace_[01].log
    check_rows out 2
}

@test "ranks in a container, with libmpi at a path that the host lacks" {
    need unshare
    local mode
    prepare mpich4 scenes 2
    mkdir inside
    # shellcheck disable=SC2016
    MPIRUN=(unshare --mount --pid --fork --mount-proc --kill-child sh -c '
        mount -t tmpfs none inside && cp -L "$0" inside/libmpich.so.12 && LD_LIBRARY_PATH=$PWD/inside exec "$@"
        ' "$(mpi_library_file mpich4)" "${MPIRUN[@]}")
    for mode in first late; do
        exact "$mode" 2 "$PROGRAM" ring
    done
}

@test "the tracer itself in a PID namespace" {
    need unshare
    prepare openmpi4 scenes 2
    start tracer unshare --pid --fork --mount-proc --kill-child \
        "$MPITRACE" run -o out -- "${MPIRUN[@]}" "$PROGRAM" ring
    finish "$PID"
    check_rows out 2
}

@test "a libmpi that was replaced since the start" {
    prepare mpich4 scenes 2
    private_library
    GATE=$WORK start_job env LD_LIBRARY_PATH="$WORK/lib" "$PROGRAM" ring
    await_gate start 2
    rm lib/libmpich.so.12
    cp -L "$(mpi_library_file openmpi4)" lib/libmpich.so.12
    assert_grep 'libmpich.so.12 \(deleted\)' "/proc/${RANK_PIDS[0]}/maps"
    start_tracer attach "$NAME" -o out
    open_gate start
    finish "$JOB"
    finish "$TRACER"
    check_rows out 2 --late
}

@test "an LD_PRELOAD profiler in the job keeps working, and no call is counted twice" {
    prepare openmpi4 scenes 2
    exact run 2 env LD_PRELOAD="$(mpi_program openmpi4 profiler -shared -fPIC)" "$PROGRAM" ring
    assert_equal "$(grep -c '^profiler: 2 sends$' tracer.out)" 2
}

@test "two jobs of one name at once, on different MPIs, do not mix" {
    need root openmpi4 mpich4
    local twin=twin$RANDOM library jobs=() logs
    start_tracer attach "$twin" -o out
    for library in openmpi4 mpich4; do
        mkdir "$library"
        cp "$(mpi_program "$library" scenes)" "$library/$twin"
        mpi_launcher "$library" 2
        GATE=$WORK/$library start "$library" env -C "$library" "${MPIRUN[@]}" "./$twin" ring ring
        jobs+=("$PID")
        await_gate "$library/start" 2
    done
    touch {openmpi4,mpich4}/start.open
    finish "${jobs[0]}"
    finish "${jobs[1]}"
    finish "$TRACER"
    check_rows out 2 --expected openmpi4
    logs=(out/*/mpi_trace_0.log)
    assert_equal "${#logs[@]}" 1
    check_rows "${logs[0]%/*}" 2 --expected mpich4
}

@test "MPI linked statically" {
    local needed
    need root mpich4
    needed=$(objdump -p "$(mpi_library_file mpich4)" | awk '$1 == "NEEDED" { print "-l:" $2 }')
    # shellcheck disable=SC2086  # a list of flags
    prepare mpich4 scenes 2 -Wl,--as-needed "$DEBIAN_LIB/libmpich.a" $needed
    ldd "$PROGRAM" >libraries
    refute_grep libmpi libraries
    exact first 2 "$PROGRAM" ring
    exact late 2 "$PROGRAM" ring
}

@test "a library that is not understood gives calls and times, and says what is missing" {
    need root
    gcc -O1 -shared -fPIC -DLIBRARY -Wl,-soname,libmpi.so.1 -o libmpi.so.1 "$ROOT/tests/programs/strange_mpi.c"
    gcc -o strange "$ROOT/tests/programs/strange_mpi.c" ./libmpi.so.1 -Wl,-rpath,"$WORK"
    MPIRUN=(env PMI_RANK=0 PMI_SIZE=1)
    trace_job ./strange
    assert_equal "$(awk 'NR == 2 { print $2, ($4 >= 0.05) } NR > 2 { print $2, $14 }' out/mpi_trace_0.log | xargs)" \
        "MPI_Barrier 1 MPI_Send -1"
    assert_grep 'sizes' tracer.err
}
