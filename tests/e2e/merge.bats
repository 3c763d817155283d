#!/usr/bin/env bats
# The merge command, on the recordings of a simulated job: 3 hosts, 6 ranks, 40 steps, skewed clocks.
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
