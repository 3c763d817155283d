#!/usr/bin/env bats
# Text logs as input, the filters, the CSV and log exports, and libmpitrace.
load report

row() { printf '%9d %25s %17s %9s %10s 0x44000000 %7d %7d %7d %7d %7d %9d 1 %8d 0.000 %9d 1 %8d 0.000 \n' "${@:1:8}" "$7" "$8" "$9" "$9" "${10}" "${10}"; }

# Logs with MPI-tracer's faults: rank 1's clock is 5 s ahead, and its wildcard was never seen to end.
# Rank 1 waits 2 s for the first message.
write_logs() {
    local header='ID MPI_TYPE TimeStamp Call Elapse Comm Tag SRC DST GSRC GDST SCount SBuf_B SLen_B SBW_Gbps RCount RBuf_B RLen_B RBW_Gbps'
    need jq
    mkdir logs
    {
        echo "$header"
        row 0 MPI_Barrier 1.000000 0.000002 0.000002 -1 -1 -1 0 0
        row 1 MPI_Send 3.100000 0.000010 0.000010 4 0 1 100 0
        row 2 MPI_Send 3.200000 0.000010 0.000010 5 0 1 30 0
        row 3 MPI_Barrier 3.300000 0.000002 0.000002 -1 -1 -1 0 0
    } >logs/mpi_trace_0.log
    {
        echo "$header"
        row 0 MPI_Barrier 6.000000 0.000002 0.000002 -1 -1 -1 0 0
        row 1 MPI_Recv 6.100000 2.000020 2.000020 4 0 1 0 4096
        row 2 MPI_Irecv 8.150000 0.000001 999.000000 -1 -1 1 0 4096
        row 3 MPI_Barrier 8.300000 0.000002 0.000002 -1 -1 -1 0 0
    } >logs/mpi_trace_1.log
}

trace_ring() {
    need jq
    prepare openmpi4 ring 3
    trace_job "$PROGRAM" 40 100
}

@test "MPI-tracer's logs: clocks are aligned, sizes come from the sender, and 999 is no time" {
    write_logs
    report logs
    assert_true '(.culprits[0] | .rank == 0 and (.caused_wait_s - 2 | fabs) < 1e-5) and (.all.mpi_s - 2 | fabs) < 1e-3'
    assert_field '[.matching.matched, .unmatched_messages, (.pairs | map([.src, .dst, .count, .bytes]))]' '[2,0,[[0,1,2,130]]]'
    assert_field '.functions[] | select(.name == "MPI_Recv") | .bytes' 100
    assert_note 'Text logs cannot tell call sites'
    assert_note 'were up to 5.00 s apart'
    assert_note 'never seen \(Elapse 999\)'
}

@test "MPI-tracer's summary: a pair that is listed twice counts once" {
    need jq
    printf '%s\n' 'SHost SRC DHost DST Start Elapse TotalCount TotalBytes Max_msg Min_msg Avg_msg Max_bw Min_bw Avg_bw Bw_mean' \
        'a 0 b 1 0.1 0.2 45 4500 100 100 100 1.000 1.000 1.000 1.000' \
        'b 1 a 0 0.1 0.2 7 70 10 10 10 1.000 1.000 1.000 1.000' \
        'a 0 b 1 0.1 0.2 47 4508 100 4 95 1.000 1.000 1.000 1.000' >summary
    report summary
    assert_field '.pairs | map([.src, .dst, .count, .bytes])' '[[0,1,47,4508],[1,0,7,70]]'
    assert_field '[(.host_pairs[0] | .src, .dst, .bytes), .all.mpi_s]' '["a","b",4508,null]'
    assert_note 'lists pairs twice'
    run -1 "$MPITRACE" report summary --start 1
}

@test "files as people keep them give the same report" {
    write_logs
    "$MPITRACE" report --json logs >plain.json
    for change in "sed 's/\$/\r/'" "sed '1s/^/\xef\xbb\xbf/'" "tr -s ' ' '\t'" "tr -s ' '" "sed '1i Run of Monday'" \
        "sed G" gzip "tr '\n' '\r'" "iconv -t UTF-16" "head -c -1" "tr . ,"; do
        mkdir -p kept
        for rank in 0 1; do bash -c "$change" <"logs/mpi_trace_$rank.log" >"kept/mpi_trace_$rank.log"; done
        "$MPITRACE" report --json kept 2>&1 | diff plain.json - || fail "after $change"
    done
    "$MPITRACE" report --json - <(cat logs/mpi_trace_1.log) <logs/mpi_trace_0.log | diff plain.json -
}

@test "a missing rank and a cut line are named, and what is no trace is refused" {
    write_logs
    report logs/mpi_trace_0.log
    assert_grep 'no log of rank 1' report.err
    truncate -s -40 logs/mpi_trace_1.log
    report logs
    assert_grep 'mpi_trace_1.log: line 5 is cut short' report.err
    assert_field .all.calls 7
    echo hello >other.txt
    mkdir empty
    run -1 "$MPITRACE" report other.txt
    assert_match "$output" 'not a recording, a per-rank log or a summary'
    run -1 "$MPITRACE" report empty
    run -1 "$MPITRACE" report absent
    cp logs/mpi_trace_0.log copy.log
    run -1 "$MPITRACE" report logs copy.log
    assert_match "$output" 'both logs of rank 0'
    run -2 "$MPITRACE" report
}

@test "filters select times, ranks and functions in report, diff and export" {
    write_logs
    report logs --start 2 --duration 500ms
    assert_true '(.all.wait_s - 0.5 | fabs) < 1e-6 and .all.calls == 1 and .culprits[0].rank == 0'
    report logs --ranks 0 --functions 'send,Bar*'
    assert_field '[[.ranks[].rank], (.functions | map([.name, .calls]))]' '[[0],[["MPI_Send",2],["MPI_Barrier",2]]]'
    assert_equal "$("$MPITRACE" diff --json logs logs --functions Recv | jq -c '[.functions[].name]')" '["MPI_Recv"]'
    assert_equal "$("$MPITRACE" export --format csv logs --ranks 1 --start 3.12 -o - | cut -d, -f1,2,5 | xargs)" \
        'rank,id,function 1,3,MPI_Barrier 1,2,MPI_Irecv'
    "$MPITRACE" export --format logs logs --ranks 0 --functions Send -o chosen
    assert_equal "$(awk 'FNR > 1 { print $1, $2 }' chosen/mpi_trace_[0-9]*.log | xargs)" '1 MPI_Send 2 MPI_Send'
    run -1 "$MPITRACE" report logs --ranks 7
    run -1 "$MPITRACE" report logs --start 100
    run -2 "$MPITRACE" report logs --functions Sned
}

@test "a recording exports the tracer's own logs, and both give the same report" {
    trace_ring
    "$MPITRACE" export --format logs out -o again
    for file in out/*.log; do cmp "$file" "again/${file##*/}"; done
    run -1 "$MPITRACE" export --format logs again -o again
    for input in out again; do
        report "$input"
        assert_field '[.matching.matched, .unmatched_messages, (.pairs | map([.src, .dst, .count, .bytes]))]' \
            '[120,0,[[0,1,40,4000],[1,2,40,4000],[2,0,40,4000]]]'
    done
}

@test "the CSV tables load in pandas, and agree with the program" {
    need python:pandas
    trace_ring
    "$MPITRACE" export --format csv out -o tables
    /usr/bin/python3 - <<'PYTHON'
import pandas as pd
calls, messages, pairs = (pd.read_csv(f"tables/{name}.csv") for name in ("calls", "messages", "pairs"))
assert calls.function.value_counts()[["MPI_Send", "MPI_Irecv", "MPI_Wait"]].tolist() == [120] * 3
assert calls.sent_bytes.sum() == calls.received_bytes.sum() == messages.bytes.sum() == pairs.bytes.sum() == 12000
assert calls.start_s.dtype == float and calls.file.str.endswith("ring.c").all()
assert (messages.dst == (messages.src + 1) % 3).all() and (messages.send_id == messages.recv_id + 1).all()
assert (messages.done_s > messages.send_s).all() and pairs["count"].tolist() == [40] * 3
PYTHON
}

@test "users' text is no formula in a CSV, and no escape code in a report" {
    printf '%s\n' 'SHost SRC DHost DST Start Elapse TotalCount TotalBytes Max_msg Min_msg Avg_msg Max_bw Min_bw Avg_bw Bw_mean' \
        $'=SUM(1,2) 0 @b\x7f\xc2\x9b31m 1 0.1 0.2 45 4500 100 100 100 1.000 1.000 1.000 1.000' >summary
    run -0 "$MPITRACE" export --format csv summary -o -
    assert_match "${lines[1]}" "^0,1,\"'=SUM\(1,2\)\",\"'@b"
    "$MPITRACE" report summary >report.txt
    assert_grep '=SUM\(1,2\) +@b' report.txt
    LC_ALL=C refute_grep $'\x7f|\x9b' report.txt
}

@test "the example analyzer builds against the installed library, and follows a recording as it grows" {
    need pkg-config
    make -s -C "$ROOT" install-lib PREFIX="$WORK/usr"
    read -ra flags < <(PKG_CONFIG_PATH=usr/lib/pkgconfig pkg-config --cflags --libs mpitrace)
    cc -Wall -Wextra -Werror "$ROOT/examples/small_sends.c" -o small_sends "${flags[@]}" -Wl,-rpath,"$WORK/usr/lib"
    c++ -fsyntax-only -x c++ usr/include/mpitrace.h
    assert_equal "$(nm -D --defined-only usr/lib/libmpitrace.so | grep -vi mpitrace_)" ""
    prepare openmpi4 planted 2
    GATE=$WORK start tracer "$MPITRACE" run -o out -- "${MPIRUN[@]}" "$PROGRAM" in_flight 1 200
    await_gate sent 2
    wait_for compgen -G 'out/*.mpitrace'
    wait_for "$MPITRACE" report out/*.mpitrace >/dev/null
    run -0 "$MPITRACE" report out
    [[ $output != *'left out'* ]]
    start follower ./small_sends 6 out
    open_gate sent
    finish "$PID"
    assert_equal "$(<follower.out)" 'rank 0: 5 sends under 6 bytes'
}
