#!/usr/bin/env bats
# The flight recorder, on a job that stalls before the 150th of its 300 messages, which are 10 ms apart.
load helpers

# fly HOW OPTION...
fly() {
    prepare openmpi4 stall 2
    start_tracer attach "$NAME" -o out --last 0.5 "${@:2}"
    GATE=$WORK start_job "$PROGRAM" "$1"
}

sent() { awk '$2 == "MPI_Send" { print $7 }' out/mpi_trace_0.log; }
has_sent() { [[ -e out/mpi_trace_0.log ]] && sent | grep -x "$1" >/dev/null; }

# The log starts about half a second before the stall, and lacks nothing from there to it.
assert_holds_the_time_before() {
    local first
    wait_for has_sent 149
    first=$(sent | sed -n 1p)
    ((first >= 99)) || fail "it kept too much: from message $first on"
    assert_equal "$(sent | awk '$1 < 150')" "$(seq "$first" 149)"
    awk '$2 == "MPI_Send" && $7 < 150 { if (!first) first = $3; last = $3 } END { exit last - first < 0.3 }' out/mpi_trace_0.log
}

@test "a slow call writes the time before it and itself, and the rest is marked as not seen" {
    fly sleep --trigger-slow 600ms
    finish "$JOB"
    finish "$TRACER"
    assert_holds_the_time_before
    assert_grep 'flight recorder wrote .* (rank 1 has been in MPI_Recv|MPI_Recv on rank 1 took)' tracer.err
    assert_equal "$(awk '$2 == "MPI_Recv" && $7 == 150 { print ($4 >= 0.7) }' out/mpi_trace_1.log)" 1
    assert_equal "$(sent | grep -cx -e 200 -e 299)" 1
    assert_equal "$(awk '$2 == "MPI_Irecv" { print $1, $7, ($5 > 3 && $5 < 999) }' out/mpi_trace_1.log)" "0 9999 1"
    refute_grep warning tracer.err
    "$MPITRACE" report --json out >report.json
    assert_equal "$(jq -c '[.culprits[0].rank, .lost_events, .pairs[0].count]' report.json)" "[0,0,$(sent | wc -l)]"
    assert_match "$("$MPITRACE" report out)" "flight recorder wrote"
}

@test "nothing is written before SIGUSR1, and a wait longer than --last pushes nothing out" {
    fly gate --trigger-hang 0
    await_gate stall 1
    sleep 2
    assert_equal "$(sent)" ""
    kill -USR1 "$TRACER"
    assert_holds_the_time_before
    assert_grep 'flight recorder wrote .*SIGUSR1' tracer.err
    open_gate stall
    finish "$JOB"
    finish "$TRACER"
}

@test "a hang writes by itself, and Ctrl-C adds the blocked call" {
    fly gate --trigger-hang 1
    assert_holds_the_time_before
    assert_grep 'no call has ended for .*rank 1 is in MPI_Recv' tracer.err
    stop_tracer
    assert_grep 'MPI_Recv .* 999\.000000 +0x[0-9a-f]+ +150 ' out/mpi_trace_1.log
}

@test "a rank's death writes" {
    fly die
    finish "$JOB" any
    finish "$TRACER"
    assert_holds_the_time_before
    assert_grep 'flight recorder wrote .*rank 0 ended without MPI_Finalize' tracer.err
}

@test "a job that makes no call is written at the time of the trigger" {
    prepare openmpi4 stall 2
    GATE=$WORK start_job "$PROGRAM" gate
    await_gate stall 1
    "$MPITRACE" attach "$NAME" -o out --last 5 --duration 1 2>tracer.err
    assert_grep 'wrote [0-9]+ rows around [1-9][0-9]?[0-9]?\.[0-9]+ s: the trace ended' tracer.err
}

@test "bad flight options are usage errors" {
    local options
    for options in "--last 0" "--last soon" "--trigger-slow 1" "--last 1 --last-size 3" "--last 1 --summary-only"; do
        # shellcheck disable=SC2086  # several words
        run -2 timeout 20 "$MPITRACE" attach "absent$SRANDOM" -o out $options
        assert_match "$output" --last
    done
}
