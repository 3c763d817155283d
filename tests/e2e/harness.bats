#!/usr/bin/env bats
# The helpers themselves: a check that cannot fail would hide every fault behind it.
load helpers

@test "a missing dependency fails in CI" {
    CI=true run -1 need no-such-command-anywhere
    assert_equal "$output" "missing in CI: no-such-command-anywhere"
}

@test "the assertions and the waits can fail" {
    echo one >file
    run -1 assert_equal a b
    run -1 assert_match a '^b'
    run -1 assert_grep two file
    run -1 refute_grep one file
    run -1 refute_grep two missing
    WAIT_TIMEOUT=0 run -1 wait_for false
    start three sh -c 'exit 3'
    if finish "$PID"; then false; fi
    assert_equal "$EXIT_CODE" 3
}

@test "ending what was started ends its whole tree" {
    start tree sh -c 'setsid sleep 100 & echo $! >child; wait'
    wait_for test -s child
    end_tree "$PID" "${STARTED[0]#*:}"
    wait_for ended "$(<child)"
}
