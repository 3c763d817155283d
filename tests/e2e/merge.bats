#!/usr/bin/env bats
# The merge command, on the recordings of a simulated job: 3 hosts, 6 ranks, 40 steps, skewed clocks.
# The last tests trace a real one.
load helpers

setup() {
    common_setup
    mkdir hosts
    "$ROOT/build/bench/simulate" hosts 3 2 40
}

pairs() { awk 'NR > 1 { print $1, $2, $3, $4, $7, $8 }' "$1"/mpi_trace_task_*.log; }

@test "merge writes the job's summary, and a recording that reports as its parts do" {
    run -0 --separate-stderr "$MPITRACE" merge hosts hosts/node1.mpitrace -o new/job
    # shellcheck disable=SC2154  # run sets it
    assert_match "$stderr" "joined 6 of 6 ranks from 3 hosts.*clock's error is [0-9.]+ us"
    assert_equal "${lines[0]}" new/job/merged.mpitrace
    assert_equal "$(pairs new/job | wc -l)" 12
    assert_equal "$(pairs new/job | tail -n 2)" $'node2 5 node0 0 40 163840\nnode2 5 node1 4 40 163840'
    "$MPITRACE" report --json hosts | jq -S '{ranks, pairs, unmatched_messages}' >parts.json
    "$MPITRACE" report --json new/job | jq -S '{ranks, pairs, unmatched_messages}' | diff parts.json -
    assert_equal "$(jq .unmatched_messages parts.json)" 0
}

@test "merge into the inputs' own folder can be repeated, and counts nothing twice" {
    "$MPITRACE" merge hosts -o once
    "$MPITRACE" merge hosts -o hosts
    run -0 "$MPITRACE" merge hosts -o hosts
    assert_equal "$(grep -c warning <<<"$output")" 0
    assert_equal "$(pairs hosts)" "$(pairs once)"
}

@test "merge names missing ranks, and counts their messages at the receivers" {
    run -0 "$MPITRACE" merge hosts/node[02].mpitrace -o job
    assert_match "$output" "no recording holds ranks 1,4 of the job's 6"
    assert_match "$(pairs job)" "unknown 1 node0 0 40 163840"
}

@test "merge keeps what a cut recording holds" {
    truncate -s -1500 hosts/node1.mpitrace
    run -0 "$MPITRACE" merge hosts -o job
    assert_match "$output" "node1.mpitrace is cut off"
    assert_match "$("$MPITRACE" report job 2>&1)" "node1.mpitrace is cut off"
}

@test "merge refuses two jobs and bad arguments, and writes nothing" {
    mkdir other
    "$ROOT/build/bench/simulate" other 1 2 5 another
    run -1 "$MPITRACE" merge hosts other -o job
    assert_match "$output" "are from different jobs"
    run -1 "$MPITRACE" merge absent -o job
    run -2 "$MPITRACE" merge hosts
    run -2 "$MPITRACE" merge -o job
    [[ ! -e job ]]
    run -1 "$MPITRACE" merge hosts -o hosts/node0.mpitrace/job
    assert_match "$output" "cannot make the folder"
}

# trace_apart RANKS: starts a tracer for each rank, into part0, part1 and so on.
trace_apart() {
    local rank
    TRACERS=()
    for ((rank = 0; rank < $1; rank++)); do
        start "part$rank" "$MPITRACE" attach "$NAME" --ranks $rank -o "part$rank"
        TRACERS+=("$PID")
        await_ready "$PID" "part$rank.err"
    done
}

finish_all() {
    local pid
    for pid in "$JOB" "${TRACERS[@]}"; do finish "$pid"; done
}

@test "tracers that each took one rank of a job give its summary, and every message is matched" {
    prepare openmpi4 ring 3
    trace_apart 3
    start_job "$PROGRAM" 50
    finish_all
    run -0 "$MPITRACE" merge part? -o job
    assert_match "$output" "joined 3 of 3 ranks from 1 host,"
    assert_equal "$(pairs job | cut -d' ' -f2,4-)" $'0 1 50 3200\n1 2 50 3200\n2 0 50 3200'
    assert_equal "$("$MPITRACE" report --json job | jq -c '[.matching.matched, .matching.by_time, .unmatched_messages]')" "[150,0,0]"
}

# The job ran on one clock, so the recordings as they were made tell the true times.
@test "real recordings, skewed by seconds and 100 ppm, come back to within the bound" {
    prepare openmpi4 ring 2
    GATE=$WORK start_job "$PROGRAM" 400 64 10000
    await_gate start 2
    trace_apart 2
    open_gate start
    open_gate end
    finish_all
    "$ROOT/build/tests/probes/skew" part0/*.mpitrace first 0 0 >first.mpitrace
    "$ROOT/build/tests/probes/skew" part1/*.mpitrace second -7.5 100 >second.mpitrace
    run -0 "$MPITRACE" merge first.mpitrace second.mpitrace -o job
    assert_match "$output" "clock's error is ([0-9.]+) (us|ms), on second"
    local bound=${BASH_REMATCH[1]}e-6 input
    [[ ${BASH_REMATCH[2]} == us ]] || bound=${BASH_REMATCH[1]}e-3
    "$MPITRACE" export --format csv job -o got
    "$MPITRACE" export --format csv part? -o true
    for input in got true; do
        awk -F, 'NR > 1 { print $1, $9, $6, $8 }' $input/messages.csv | sort -n -k1,1 -k2,2 >$input.times
    done
    # Times count from rank 0's first send.
    assert_equal "$(paste got.times true.times | awk -v bound="$bound" 'NR == 1 { shift = $3 - $7 }
        $4 >= $3 && ($3 - $7 - shift) ^ 2 <= bound ^ 2 && ($4 - $8 - shift) ^ 2 <= bound ^ 2' | wc -l)" 800
}
