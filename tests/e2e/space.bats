#!/usr/bin/env bats
# The host survives the output: limits, a full disk and a disk that hangs. settings.bats overflows the ring.
load helpers

ROUNDS=3000
ROWS=$((ROUNDS * 2 * 3))

teardown() {
    if mountpoint -q "$WORK/out"; then
        fsfreeze -u "$WORK/out" 2>/dev/null || true
        umount -l "$WORK/out"
    fi
    common_teardown
}

small_disk() { mkdir out && mount -t tmpfs -o "size=$1" mpitrace-test out; }

summary_is_exact() { assert_equal "$(awk 'FNR > 1 { print $7, $8 }' out/mpi_trace_task_*.log | uniq)" "$1 $(($1 * 64))"; }

# What the logs hold and what the closing message misses make up all rows, and each row is whole.
rows_add_up() {
    local missing
    missing=$(tr -d , <tracer.err | sed -n 's/.* \([0-9]*\) rows are not in the logs/\1/p')
    ((missing > 0))
    assert_equal "$(cat out/mpi_trace_[01].log | awk '$2 ~ /^MPI_[IWS]/ && NF == 19' | wc -l)" $((ROWS - missing))
}

@test "--max-size stops the logs, says so, and keeps the summary exact" {
    prepare openmpi4 ring 2
    trace_job --max-size 1M -- "$PROGRAM" "$ROUNDS"
    assert_grep 'the logs stop here.*--max-size' tracer.err
    (($(cat out/mpi_trace_[01].log out/*.mpitrace | wc -c) <= 1 << 20))
    rows_add_up
    summary_is_exact "$ROUNDS"
    assert_equal "$("$MPITRACE" report --json out | jq -c '[.pairs[].count]')" "[$ROUNDS,$ROUNDS]"
}

@test "a floor of free space is kept without being asked for" {
    prepare openmpi4 ring 2
    small_disk 2M
    trace_job "$PROGRAM" "$ROUNDS"
    assert_grep 'the logs stop here, to keep free space' tracer.err
    (($(stat -f -c '%a * %S' out) >= 256 << 10))
    rows_add_up
    summary_is_exact "$ROUNDS"
}

@test "a disk that others fill does not stop the job, and the summary is still written" {
    prepare openmpi4 ring 2
    small_disk 8M
    GATE=$WORK start_job "$PROGRAM" "$ROUNDS"
    await_gate start 2
    start_tracer attach "$NAME" -o out --min-free 1
    wait_for test -s out/mpi_trace_0.log -a -s out/mpi_trace_1.log
    run -1 dd if=/dev/zero of=out/filler bs=4k
    open_gate start
    open_gate end
    finish "$JOB"
    finish "$TRACER"
    assert_grep 'rows are not in the recording' tracer.err
    rows_add_up
    summary_is_exact "$ROUNDS"
}

@test "a disk that hangs holds up neither a running job nor one that starts, and the loss is counted" {
    prepare openmpi4 ring 2
    need mkfs.ext4 fsfreeze
    truncate -s 64M disk && mkfs.ext4 -q disk && mkdir out
    mount -o loop disk out || skip "needs a loop device"
    GATE=$WORK start_job "$PROGRAM" "$ROUNDS"
    await_gate start 2
    start_tracer attach "$NAME" -o out --ring-size 64K
    wait_for test -s out/mpi_trace_0.log -a -s out/mpi_trace_1.log
    fsfreeze -f out
    open_gate start
    await_gate end 2
    wait_for grep -q '^State:.D' "/proc/$TRACER/status"
    start second "${MPIRUN[@]}" "$PROGRAM"
    WAIT_TIMEOUT=40 finish "$PID"
    open_gate end
    finish "$JOB"
    fsfreeze -u out
    finish "$TRACER"
    local lost
    lost=$("$MPITRACE" report --json out/*.mpitrace | jq .lost_events)
    ((lost > 0))
    assert_equal "$(cat out/mpi_trace_[01].log | grep -c 'MPI_[IWS]')" $((ROWS - lost))
    summary_is_exact "$ROUNDS"
}
