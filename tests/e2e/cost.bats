#!/usr/bin/env bats
# The ways in which tracing is kept cheap, and what each says of the part that it does not see.
load exact

summary() { awk 'NR > 1 { print $2, $4, $7, $8 }' out/mpi_trace_task_*.log; }
report() { "$MPITRACE" report --json out | jq -r "$1"; }
stated() { awk -v what="$1" '$3 == what { $1 = $3 = ""; print }' "$2" | sort | xargs; }

# rows FUNCTION COLUMN PEER_COLUMN: "rank count bytes" of those rows, by the rank in that column.
rows() {
    awk -v name="$1" -v size="$2" -v by="$3" '$2 == name { count[$by]++; bytes[$by] += $size }
        END { for (rank in count) print rank, count[rank], bytes[rank] }' out/mpi_trace_[01].log | sort | xargs
}

storm() {
    prepare "$1" polling 2
    start_tracer attach "$NAME" -o out
    GATE=$WORK start_job "$PROGRAM" 60
    wait_for grep -q 'lose their probes' tracer.err
    open_gate storm
    finish "$JOB"
    finish "$TRACER"
    assert_equal "$(rows MPI_Isend 14 10)" "$(stated sent job.out)"
    assert_equal "$(rows MPI_Irecv 18 10)" "$(stated sent job.out)"
    assert_equal "$(awk '$5 == 999' out/mpi_trace_[01].log)" ""
    assert_equal "$(summary | cut -d' ' -f1,3,4 | xargs)" "$(stated sent job.out)"
    assert_grep 'polls had no probes' tracer.err
    refute_grep 'never completed' tracer.err
    assert_equal "$(report '.all | .muted_s > 0 and .unseen_s > 0 and .app_s + .mpi_s + .unseen_s <= .total_s + 1e-6')" true
}

bounded_receives() { "$MPITRACE" export --format csv --table calls out -o - | grep -c 'MPI_Irecv.*bounded' || true; }

@test "Open MPI 4: a polling storm takes the poll probes off, and every completion is still seen" { storm openmpi4; }
@test "Open MPI 5: the same" { storm openmpi5; }
@test "MPICH 4: the same, and the times that are only bounds say so" { storm mpich4; (($(bounded_receives) > 0)); }
@test "MPICH 5: the same" { storm mpich5; (($(bounded_receives) > 0)); }
@test "Intel MPI: the same" { storm intelmpi; (($(bounded_receives) > 0)); }
@test "the standard ABI: the same" { storm abi; (($(bounded_receives) > 0)); }

@test "--exact-polls gives a row to each poll that succeeds" {
    prepare openmpi4 polling 2
    trace_job --exact-polls -- "$PROGRAM" 20
    refute_grep 'lose their probes|had no probes' tracer.err
    assert_equal "$(for rank in 0 1; do echo $rank "$(grep -c MPI_Test "out/mpi_trace_$rank.log")"; done | xargs)" \
        "$(stated polls tracer.out)"
}

summary_only() {
    prepare "$1" ring 3
    trace_job --summary-only -- "$PROGRAM" 200 1000
    assert_equal "$(summary | xargs)" "0 1 200 200000 1 2 200 200000 2 0 200 200000"
    assert_equal "$(compgen -G 'out/mpi_trace_[0-9].log')" ""
    assert_equal "$(report '.functions[] | select(.name | test("Send|Irecv")) |
        "\(.calls) \(.bytes) \(.time_s > 0) \(.sizes[] | "\(.min_bytes) \(.count)")"' | xargs)" \
        "600 600000 true 512 600 600 600000 true 512 600"
    assert_grep '1,800 calls, 0 lost' tracer.err
}

@test "--summary-only gives counts, bytes, times and sizes, and no rows" { summary_only openmpi4; }
@test "--summary-only does so on MPICH" { summary_only mpich5; }

@test "--summary-only counts every kind of call as the logs do" {
    prepare_traffic openmpi4 2
    trace_job --exact-polls -- "$PROGRAM"
    summary >from_rows
    rm -r out
    trace_job --exact-polls --summary-only -- "$PROGRAM"
    diff from_rows <(summary)
}

@test "a job that the probes slow down gets a warning while it runs, and an estimate at the end" {
    prepare openmpi4 ring 1
    start_tracer attach "$NAME" -o out --summary-only
    start_job "$PROGRAM" 2000000000
    wait_for grep -q 'probes take an estimated.*--budget' tracer.err
    stop_tracer
    assert_grep 'estimated slowdown: [0-9.]+%' tracer.err
}

@test "--budget traces in windows, and the closing message and the report give the share that was seen" {
    prepare openmpi4 ring 1
    start_job "$PROGRAM" 2000000000
    start_tracer attach "$NAME" -o out --budget 2 --duration 5
    finish "$TRACER"
    seen=$(sed -n 's/.* \([0-9.]*\)% of the time was seen.*/\1/p' tracer.err)
    assert_equal "$(report ".seen_share > 0 and .seen_share < 0.9 and (100 * .seen_share - $seen | fabs) < 1")" true
    assert_equal "$(awk '$2 == "MPI_Send" && $14 != 64' out/mpi_trace_0.log)" ""
    refute_grep 'never completed' tracer.err
}

@test "--ranks traces those ranks alone, and the summary has their messages in both directions" {
    prepare openmpi4 ring 4
    trace_job --ranks 1,2 -- "$PROGRAM" 10 8
    assert_equal "$(echo out/mpi_trace_[0-9].log)" "out/mpi_trace_1.log out/mpi_trace_2.log"
    assert_equal "$(summary | xargs)" "0 1 10 80 1 2 10 80 2 3 10 80"
    assert_grep '2 ranks of 4' tracer.err
}

@test "--no-logs writes the recording alone, which gives the logs later" {
    prepare openmpi4 ring 2
    trace_job --no-logs -- "$PROGRAM" 10 8
    assert_match "$(ls out)" '^[^[:space:]]*\.mpitrace$'
    "$MPITRACE" export --format logs out -o logs
    assert_equal "$(grep -c MPI_Send logs/mpi_trace_1.log)" 10
}

# first_byte PID SYMBOL: of that function of Open MPI 4, as the process has it.
first_byte() {
    local file base address
    file=$(realpath "$(mpi_library_file openmpi4)")
    base=$(awk -v file="$file" '$6 == file { sub(/-.*/, "", $1); print $1; exit }' "/proc/$1/maps")
    address=$(nm -D "$file" | awk -v name="$2" '$3 == name { print $1 }')
    dd if="/proc/$1/mem" bs=1 skip=$((0x$base + 0x$address)) count=1 2>/dev/null | od -An -tx1 | xargs
}

@test "an ignored function has no probe, and after the detach none has" {
    prepare openmpi4 ring 1
    GATE=$WORK start_job "$PROGRAM"
    await_gate start 1
    start_tracer attach "$NAME" -o out --ignore MPI_Send
    assert_equal "$(first_byte "${RANK_PIDS[0]}" PMPI_Send) $(first_byte "${RANK_PIDS[0]}" PMPI_Recv)" "41 cc"
    stop_tracer
    assert_equal "$(first_byte "${RANK_PIDS[0]}" PMPI_Recv)" 41
}
