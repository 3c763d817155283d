#!/usr/bin/env bats
load helpers
load ../pictures/pictures

setup() {
    common_setup
    need xmllint
    cp "$ROOT/tests/pictures/original_summary.txt" mpi_trace_task_0101000000.log
}

@test "with no options it writes the original's three maps, under the original's names" {
    "$MPITRACE" heatmap mpi_trace_task_0101000000.log
    assert_equal "$(lines ./*.png)" "$(lines ./mpi_trace_task_0101000000_{host_TotalBytes,rank_Bw_mean,rank_Max_bw}.png)"
    assert_match "$(png_size mpi_trace_task_0101000000_rank_Max_bw.png)" '^1[45].. 1298$'
}

@test "the original's summary counts each pair once, and has room for ranks that only receive" {
    local summary=mpi_trace_task_0101000000.log
    assert_equal "$(cells $summary)" "4.00 KiB,2.00 KiB"
    assert_equal "$(cells $summary --metric max_BW)" "12.5,3.5"
    assert_equal "$(cells $summary --by host)" "6.00 KiB"
    assert_equal "$(cells $summary --by host --metric TotalCount)" 6
    assert_equal "$(cells $summary --by host --metric Max_msg)" "2.00 KiB"
    assert_equal "$(cells $summary --by host --metric Min_msg)" "0 B"
    assert_equal "$(cells $summary --by host --metric Avg_msg)" "1.00 KiB"
    assert_equal "$(cells $summary --by host --metric Bw_mean)" 5
    # 6,144 bytes in 2 ms.
    assert_equal "$(cells $summary --by host --metric Avg_bw)" 0.0246
    assert_equal "$(cells $summary --by host --metric Elapse)" "2.00 ms"
}

@test "senders are rows, and waiting is in the row of the rank that caused it" {
    ring ring 3 1
    assert_equal "$(cells ring.mpitrace)" "3.91 KiB,1000 B,1000 B,3.91 KiB,3.91 KiB,1000 B"
    # Rank 3 is no neighbour of rank 1, and waits for it in MPI_Allreduce alone.
    ring ring 4 1
    assert_match "$(cells ring.mpitrace --metric Wait)" '^([0-9.]+ [nu]s,){2,3}4.90 ms,4.90 ms,4.90 ms(,[0-9.]+ [nu]s)+$'
    texts cells.svg >labels
    assert_grep '^rank that was waited for$' labels
    assert_grep '^Wait \(seconds, linear scale\)$' labels
}

@test "the logarithmic scale puts values at their logarithm" {
    ring ring 3 1
    "$MPITRACE" heatmap ring.mpitrace --scale log -o log.svg
    "$MPITRACE" heatmap ring.mpitrace --scale linear -o linear.svg
    assert_grep 'bytes, logarithmic scale' log.svg
    # 1,000 lies at 0.25 of 0 to 4,000, and at 0.398 of 400 to 4,000 by logarithms.
    assert_equal "$(grep -c 'rect.*#3b528b' linear.svg) $(grep -c 'rect.*#2a788e' log.svg)" "3 3"
}

@test "4,096 ranks are joined into cells that can be seen, and it says so" {
    ring wide 4096 1
    "$MPITRACE" heatmap wide.mpitrace -o wide.svg
    texts wide.svg >labels
    assert_grep '^Each cell joins 16 × 16 ranks' labels
    assert_grep '^2048$' labels
    (($(wc -l <labels) < 80))
}

@test "names stay text" {
    ring ring 8 3 extras
    "$MPITRACE" heatmap ring.mpitrace --by host -o hosts.svg
    assert_match "$(texts hosts.svg)" '&lt;i&gt;node1'
    "$MPITRACE" heatmap ring.mpitrace --by host -o hosts.png
    png_size hosts.png
}

@test "what cannot be drawn is an error that names the cure, and leaves no file" {
    run -1 "$MPITRACE" heatmap mpi_trace_task_0101000000.log --metric Wait -o a.png
    assert_match "$output" 'give a recording or the per-rank logs'
    run -2 "$MPITRACE" heatmap mpi_trace_task_0101000000.log --metric Speed
    assert_match "$output" 'TotalBytes.*Bw_mean'
    run -2 "$MPITRACE" heatmap mpi_trace_task_0101000000.log -o a.jpg
    run -1 "$MPITRACE" heatmap mpi_trace_task_0101000000.log -o nowhere/a.png
    assert_match "$output" 'cannot write nowhere/a.png: No such file'
    assert_equal "$(ls)" mpi_trace_task_0101000000.log
}

@test "pandas reads the original's summary and ours" {
    need python:pandas
    run -0 "$ROOT/scripts/summary-with-pandas" mpi_trace_task_0101000000.log
    assert_match "$output" '0 +4096 +2048.*alpha +6144'
    ring ring 8 5
    "$MPITRACE" export --format logs ring.mpitrace -o logs
    run -0 "$ROOT/scripts/summary-with-pandas" logs/mpi_trace_task_*.log logs/mpi_trace_?.log
    assert_match "$output" 'node0 +75000 +25000.*MPI_Isend +80.*MPI_Waitall +40'
}
