#!/usr/bin/env bats
# The MPITRACER_ settings, warnings, losses and errors.
load exact

rows_in() { echo $(($(wc -l <"$1") - 1)); }
# pair_totals FOLDER: "source destination messages bytes" of each pair, on one line.
pair_totals() { awk 'NR > 1 { print $2, $4, $7, $8 }' "$1"/mpi_trace_task_*.log | xargs; }

@test "rows reach the file as the job runs, and an open request holds none back" {
    prepare openmpi4 scenes 2
    start_tracer attach "$NAME" -o out
    open_gate start
    GATE=$WORK start_job "$PROGRAM" slow
    await_gate open 2
    WAIT_TIMEOUT=5 wait_for grep -q MPI_Barrier out/mpi_trace_0.log
    refute_grep MPI_Irecv out/mpi_trace_0.log
    open_gate open
    finish "$JOB"
    finish "$TRACER"
    check_rows out 2
    no_alarm
}

@test "Ctrl-C and SIGTERM leave complete files, and the job runs on" {
    local signal
    for signal in INT TERM; do
        prepare openmpi4 ring 2
        rm -rf out start.* end.*
        GATE=$WORK start_job "$PROGRAM" 100 64
        await_gate start 2
        start_tracer attach "$NAME" -o out
        open_gate start
        await_gate end 2
        kill -"$signal" "$TRACER"
        finish "$TRACER"
        assert_equal "$(rows_in out/mpi_trace_0.log) $(pair_totals out)" "300 0 1 100 6400 1 0 100 6400"
        assert_grep '2 ranks' tracer.err
        assert_grep '\b600 calls' tracer.err
        assert_grep 'mpi_trace_task_[0-9]{10}\.log' tracer.err
        assert_grep '\.mpitrace' tracer.err
        open_gate end
        finish "$JOB"
        assert_grep 'rank 1 of 2: 100 rounds' job.out
    done
}

@test "a request that is never completed gets 999 and a warning that names rank, call and peer" {
    prepare openmpi4 scenes 2
    traced_by run 2 "$PROGRAM" leak
    check_rows out 2
    assert_grep 'warning.*rank 0.*MPI_Issend.*rank 1' tracer.err
    assert_equal "$(grep -c warning tracer.err)" 1
}

@test "a request variable that is handed to a second call is warned of, unless warnings are off" {
    prepare mpich4 scenes 2
    traced_by run 2 "$PROGRAM" overwrite
    check_rows out 2
    assert_grep 'warning.*rank 1.*MPI_Issend.*rank 0.*variable' tracer.err
    exact run 2 --found-async-bug-warning=0 -- "$PROGRAM" overwrite
}

@test "THRESHOLD keeps calls of at least that size, and still sees their ends" {
    prepare openmpi4 scenes 2
    MPITRACER_THRESHOLD=100 traced_by run 2 "$PROGRAM" threshold
    check_rows out 2 --ignore MPI_Wait
}

@test "IGNORE takes any letter case and blanks, and ignored calls still do their work" {
    prepare openmpi4 scenes 2
    traced_by run 2 --ignore 'mpi_wait, MPI_COMM_SPLIT ,MPI_Barrier' -- "$PROGRAM" ring
    check_rows out 2 --ignore MPI_Wait --ignore MPI_Comm_split --ignore MPI_Barrier
    traced_by run 2 --ignore MPI_Send -- "$PROGRAM" ring
    check_rows out 2 --ignore MPI_Send
}

@test "a flag beats the tracer's environment, which beats the job's" {
    prepare openmpi4 ring 1
    trace_job env MPITRACER_LOG_PREFIX=job "$PROGRAM"
    [[ -s out/job_0.log ]]
    MPITRACER_LOG_PREFIX=tracer trace_job env MPITRACER_LOG_PREFIX=job "$PROGRAM"
    [[ -s out/tracer_0.log ]]
    MPITRACER_LOG_PREFIX=tracer trace_job --log-prefix flag -- env MPITRACER_LOG_PREFIX=job "$PROGRAM"
    [[ -s out/flag_0.log ]]
}

@test "logs go to /dev/shm or LOG_DIR, the summary to /var/log" {
    need unshare
    prepare openmpi4 ring 2
    mkdir shm log chosen
    # shellcheck disable=SC2016
    local private=(unshare --mount sh -c 'mount --bind shm /dev/shm && mount --bind log /var/log && exec "$@"' sh)
    "${private[@]}" "$MPITRACE" run -- "${MPIRUN[@]}" "$PROGRAM" </dev/null
    assert_equal "$(rows_in shm/mpi_trace_1.log) $(pair_totals log)" "30 0 1 10 640 1 0 10 640"
    ls shm/*.mpitrace
    "${private[@]}" "$MPITRACE" run --log-dir chosen -- "${MPIRUN[@]}" "$PROGRAM" 5 </dev/null
    assert_equal "$(rows_in chosen/mpi_trace_1.log)" 15
}

@test "LOG_TS_ABSOLUTE gives Unix time, and TIMER, TSC_GHZ and MPI are accepted" {
    prepare openmpi4 ring 2
    local before=$EPOCHREALTIME
    MPITRACER_LOG_TS_ABSOLUTE=1 MPITRACER_TIMER=TSC MPITRACER_TSC_GHZ=2.5 MPITRACER_MPI=openmpi trace_job "$PROGRAM"
    assert_equal "$(awk -v a="$before" -v b="$EPOCHREALTIME" '$3 > a && $3 < b' out/mpi_trace_0.log | wc -l)" 30
    assert_equal "$(awk 'NR > 1 && $5 < 600' out/mpi_trace_task_*.log | wc -l)" 2
}

@test "DELAY_WRITER writes the last LOG_SIZE rows, and the summary stays exact" {
    prepare openmpi4 ring 2
    MPITRACER_DELAY_WRITER=1 MPITRACER_LOG_SIZE=50 trace_job "$PROGRAM" 100
    assert_equal "$(awk 'NR > 1 { print $1 }' out/mpi_trace_0.log | xargs)" "$(echo {250..299})"
    assert_equal "$(pair_totals out)" "0 1 100 6400 1 0 100 6400"
}

@test "DISABLE_REDUCER=1 turns the summary off" {
    prepare openmpi4 ring 2
    MPITRACER_DISABLE_REDUCER=1 trace_job "$PROGRAM"
    assert_equal "$(rows_in out/mpi_trace_0.log) $(find out -name '*task*')" "30 "
}

@test "rows written plus rows lost equals calls made, and the loss names its cure" {
    prepare openmpi4 ring 2
    GATE=$WORK start_job "$PROGRAM" 20000
    await_gate start 2
    start_tracer attach "$NAME" --ring-size 64K -o out
    kill -STOP "$TRACER"
    open_gate start
    await_gate end 2
    kill -CONT "$TRACER"
    wait_for grep -Eq 'rank 1.*lost.*--ring-size|lost.*rank 1.*--ring-size' tracer.err
    open_gate end
    finish "$JOB"
    finish "$TRACER"
    local written=$(($(rows_in out/mpi_trace_0.log) + $(rows_in out/mpi_trace_1.log)))
    ((written < 120000))
    assert_equal "$("$MPITRACE" report --json out | jq .lost_events)" $((120000 - written))
    assert_grep "\\b$((120000 - written)) (rows |calls )?lost" <(tr -d , <tracer.err)
    assert_equal "$(pair_totals out)" "0 1 20000 1280000 1 0 20000 1280000"
}

@test "run starts the job as the user who called sudo, and the files are that user's" {
    prepare mpich4 ring 2
    chown nobody .
    SUDO_UID=$(id -u nobody) SUDO_GID=$(id -g nobody) SUDO_USER=nobody trace_job sh -c "id -un; '$PROGRAM'"
    assert_equal "$(grep -c ^nobody tracer.out)" 2
    assert_equal "$(stat -c %U out/* | sort -u)" nobody
    assert_equal "$(rows_in out/mpi_trace_0.log)" 30
}

@test "an unknown setting value is a usage error that names it" {
    need root
    local setting
    for setting in THRESHOLD=many IGNORE=MPI_Sned MPI=lam TIMER=sundial LOG_SIZE=big DELAY_WRITER=maybe; do
        run -2 timeout 20 env "MPITRACER_$setting" "$MPITRACE" run -o out -- touch started
        assert_match "$output" "${setting%=*}"
        assert_match "$output" "${setting#*=}"
    done
    run -2 "$MPITRACE" attach
    run -2 "$MPITRACE" run
    [[ ! -e started ]]
}

@test "a wrong setting in the job's environment is told, and does not harm the job" {
    prepare openmpi4 scenes 2
    traced_by run 2 env MPITRACER_THRESHOLD=many "$PROGRAM" ring
    assert_grep 'THRESHOLD.*many' tracer.err
    check_rows out 2
}

@test "without root, the error says to use sudo" {
    need root setpriv
    cp "$MPITRACE" .
    run -1 setpriv --reuid nobody --regid nogroup --clear-groups ./mpitrace-bpf attach nothing
    assert_match "$output" 'may not load BPF.*sudo'
}

@test "without BTF, the error names the kernel option" {
    need root unshare
    # shellcheck disable=SC2016
    run -1 timeout 20 unshare --mount sh -c 'mount -t tmpfs none /sys/kernel/btf && exec "$0" attach nothing' "$MPITRACE"
    assert_match "$output" CONFIG_DEBUG_INFO_BTF
}

@test "with no such process yet it says that it waits, and a process without MPI is named" {
    need root
    unique_copy /bin/sleep
    start_tracer attach "$NAME" -o out
    assert_grep "[Ww]ait" tracer.err
    stop_tracer
    start sleeper "$PROGRAM" 100
    local sleeper=$PID
    wait_for grep -q "$NAME" "/proc/$sleeper/comm"
    run timeout 20 "$MPITRACE" attach --pid "$sleeper" --duration 1 -o out
    assert_match "$output" "$sleeper.*(no|not).*(libmpi|MPI library)"
    run -1 "$MPITRACE" attach --pid 2147483647 -o out
    assert_match "$output" 2147483647
}

@test "a folder that cannot be written is an error before the job starts" {
    need root
    touch file
    run -1 "$MPITRACE" run -o file/out -- touch started
    assert_match "$output" 'file/out.*-o'
    [[ ! -e started ]]
}

@test "doctor tells of the kernel and of a job's MPI" {
    prepare openmpi4 ring 2
    GATE=$WORK start_job "$PROGRAM"
    await_gate start 2
    run -0 "$MPITRACE" doctor "$NAME"
    assert_match "$output" 'BTF.*Open MPI'
}
