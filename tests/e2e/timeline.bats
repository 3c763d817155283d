#!/usr/bin/env bats
load helpers
load ../pictures/pictures

setup() {
    common_setup
    unset BROWSER DISPLAY WAYLAND_DISPLAY
}

# page NAME RANKS STEPS [KIND]: writes NAME.mpitrace and NAME.html.
page() {
    ring "$@"
    "$MPITRACE" show "$1.mpitrace"
}

@test "show: the wheel zooms, a drag pans, keys set the window, and the address keeps it" {
    page ring 4 20
    in_browser navigate ring.html
}

@test "show: waiting is told from transfer, and hovering gives the source line" {
    page ring 4 20
    in_browser hover ring.html
}

@test "show: findings and cells lead into the timeline, and tables sort" {
    page ring 4 20
    in_browser clicks ring.html
}

@test "show: zones, iterations, samples, locks, counters and gaps appear, and </script><b> stays text" {
    page ring 4 20 extras
    in_browser extras ring.html
}

@test "show: past its limit the page is an overview with the same shares, and a window gives the detail" {
    page ring 4 400 noisy
    run -0 "$MPITRACE" show ring.mpitrace --max-calls 1000 -o coarse.html
    assert_match "$output" '9,608 calls are more than the page holds.*--start and --duration'
    in_browser overview coarse.html ring.html
    run -0 "$MPITRACE" show ring.mpitrace --max-calls 1000 --start 10ms --duration 5ms -o part.html
    assert_equal "$output" "mpitrace-bpf: wrote part.html"
}

@test "show: a summary gives a page without a timeline, and a cut page says that it is" {
    cp "$ROOT/tests/pictures/original_summary.txt" mpi_trace_task_0101000000.log
    "$MPITRACE" show mpi_trace_task_0101000000.log -o summary.html
    in_browser says summary.html 'no timeline.*Bytes sent'
    head -c -40 summary.html >cut.html
    in_browser says cut.html 'Cannot show this trace.*Copy the file again'
}

@test "show: opens BROWSER on the page, and never writes over its input" {
    ring ring 2 2
    # shellcheck disable=SC2016  # the script expands it
    lines '#!/bin/sh' 'echo "$@" >opened' >browser && chmod +x browser
    BROWSER="./browser --new %s" "$MPITRACE" show ring.mpitrace -o 'a b.html'
    wait_for test -s opened
    assert_equal "$(<opened)" "--new $WORK/a b.html"
    cp ring.mpitrace copy
    run -1 "$MPITRACE" show ring.mpitrace -o ./ring.mpitrace
    assert_match "$output" 'part of the input'
    cmp ring.mpitrace copy
}

@test "show --live: serves on loopback to the token alone, and reloads as the recording grows" {
    need curl
    ring whole 4 5000 noisy
    head -c $(($(stat -c %s whole.mpitrace) * 2 / 3)) whole.mpitrace >growing.mpitrace
    start server "$MPITRACE" show --live growing.mpitrace
    wait_for test -s server.out
    local address origin
    address=$(<server.out)
    assert_match "$address" '^(http://127\.0\.0\.1:([0-9]+))/[0-9a-f]{32}/$'
    origin=${BASH_REMATCH[1]}
    assert_grep "^ *[0-9]+: 0100007F:$(printf %04X "${BASH_REMATCH[2]}") 00000000:0000 0A" /proc/net/tcp
    for path in / /stamp "/$(printf %032d 0)/"; do
        assert_equal "$(curl -s --noproxy '*' -o /dev/null -w '%{http_code}' "$origin$path")" 403
    done
    in_browser live "$address" growing.mpitrace whole.mpitrace
    kill -INT "$PID"
    finish "$PID"
}

@test "render: draws the chosen window and ranks, with waiting where it was" {
    need xmllint
    ring ring 4 20
    "$MPITRACE" render ring.mpitrace --start 1027us --duration 339us --ranks 0-1 -o step.svg
    texts step.svg >labels
    assert_equal "$(grep -E '^rank|^node' labels | sort | paste -sd,)" "node0,rank 0,rank 1"
    for label in MPI_Waitall waiting 'critical path' message 0.00110 'time \(s\)'; do assert_grep "^$label\$" labels; done
    # Rank 0 waits from 108 to 306 us of the step, in a lane that is 339 us long.
    assert_equal "$(awk -F'"' '/<rect.*#eceff3/ && !lane { left = $2; lane = $6 }
        /<rect.*#e8710a/ { printf "%.0f %.0f", ($2 - left) / lane * 339, ($2 + $6 - left) / lane * 339; exit }' step.svg)" "108 306"
    # One message each way, and the legend's.
    assert_equal "$(grep -c '<polygon' step.svg)" 3
    "$MPITRACE" render ring.mpitrace --start 1027us --duration 339us --hide messages,path -o bare.svg
    refute_grep '<polygon|critical path' bare.svg
}

@test "render: shows what lies between calls, and names stay text" {
    need xmllint
    ring ring 4 20 extras
    "$MPITRACE" render ring.mpitrace --start 349us --duration 678us --show counters -o extras.svg
    texts extras.svg >labels
    for label in 'solve&lt;double&gt;' 'iteration 2' 'polls muted' marks locks 'max 3.00 MiB' '&lt;i&gt;node0'; do
        assert_grep "^$label\$" labels
    done
}

@test "render: many calls or ranks become shares of time, in a small file" {
    ring long 8 5000 noisy
    "$MPITRACE" render long.mpitrace
    assert_grep 'shares of time' long_timeline.svg
    (($(stat -c %s long_timeline.svg) < 500000))
    ring hosts 64 3
    "$MPITRACE" render hosts.mpitrace
    assert_grep '>node15<' hosts_timeline.svg
    ring wide 4096 3
    "$MPITRACE" render wide.mpitrace --width 800 -o wide.png
    assert_match "$(png_size wide.png)" '^1600 4...$'
}

@test "render: what cannot be drawn is an error that names the cure" {
    cp "$ROOT/tests/pictures/original_summary.txt" mpi_trace_task_0101000000.log
    run -1 "$MPITRACE" render mpi_trace_task_0101000000.log
    assert_match "$output" 'needs the per-rank logs'
    ring ring 2 2
    run -1 "$MPITRACE" render ring.mpitrace --functions Bcast
    assert_match "$output" 'widen --start'
    run -2 "$MPITRACE" render ring.mpitrace -o a.pdf
    run -2 "$MPITRACE" render ring.mpitrace --hide gaps
    assert_equal "$(ls)" "$(lines mpi_trace_task_0101000000.log ring.mpitrace)"
}

@test "a traced job's page blames its slow rank, and keeps its communicator's name as text" {
    prepare openmpi4 pictured 3
    trace_job "$PROGRAM"
    "$MPITRACE" show out
    in_browser says out.html 'Findings\s+Rank 1\b.*pictured\.c'
    assert_grep '"\\u003c/script>\\u003cb>"' out.html
}
