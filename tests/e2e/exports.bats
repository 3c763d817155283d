#!/usr/bin/env bats
load helpers
load ../pictures/pictures

# The calls of 4 ranks in 20 steps, from generate.c. Of the two Waitall times in a usual step, ranks 0 and 2 take
# 208 and 206 us, and ranks 1 and 3 take 10 us; Allreduce lasts until 339 us. One step is 4,700 us longer.
RING_CALLS="MPI_Allreduce 80 $((20 * (22 + 20 + 24 + 220) * 1000 + 4700000))
MPI_Finalize 4 40000
MPI_Init 4 40000
MPI_Irecv 160 240000
MPI_Isend 160 240000
MPI_Waitall 80 $((20 * (208 + 10 + 206 + 10) * 1000 + 2 * 4700000))"

@test "Perfetto reads back exact calls, flows, tracks, arguments and counters" {
    need_perfetto
    ring ring 4 20
    "$MPITRACE" export --format perfetto ring.mpitrace -o trace
    assert_equal "$(perfetto trace "$CALLS" "$FAULTS" \
        "select a.name, b.name, count(*) $FLOWS group by 1, 2" \
        "select count(*) $FLOWS join track t on t.id = b.track_id where t.name like 'rank ' || extract_arg(a.arg_set_id, 'debug.dst') || ' MPI%'" \
        "select count(*) from slice where category = 'request'" \
        "select distinct p.name, r.name, t.name from process_track t join process p using (upid) join track r on r.id = t.parent_id where t.name like 'rank 2 MPI%'" \
        "select key, display_value from args where arg_set_id = (select arg_set_id from slice where name = 'MPI_Waitall' order by dur desc limit 1) and key like 'debug.%' order by 1" \
        "select sum(extract_arg(arg_set_id, 'debug.sent_bytes')) from slice where name = 'MPI_Isend'" \
        "select max(value), min(value) from counter c join counter_track t on t.id = c.track_id where name = 'rank 0 open requests'" \
        "select round(sum(value) / 100000) from counter c join counter_track t on t.id = c.track_id where name = 'rank 0 sent bytes/s'")" \
        "$(lines "$RING_CALLS" 0 "MPI_Isend MPI_Waitall 160" 160 320 "node0 rank 2 rank 2 MPI, ring 102" \
            "debug.id 64" "debug.source ring.c:24 (exchange)" "debug.wait_kind late sender" "debug.wait_ns 4898000" \
            "debug.waited_for 1" 400000 "4 0" $((20 * 5008)))"
}

@test "Perfetto gets zones, iterations, samples, locks, marks, gaps and memory" {
    need_perfetto
    ring ring 4 20 extras
    "$MPITRACE" export --format perfetto ring.mpitrace -o trace
    assert_equal "$(perfetto trace "$FAULTS" \
        "select category, name, depth, count(*), max(dur) from slice where category not in ('mpi', 'request') group by 1, 2, 3" \
        "select name, max(value) from counter c join counter_track t on t.id = c.track_id where name glob 'rank 3 [lr]*' group by 1" \
        "select distinct extract_arg(arg_set_id, 'debug.comm') from slice where name = 'MPI_Isend'" \
        "select distinct extract_arg(arg_set_id, 'debug.stack') from slice where category = 'lock'")" \
        "$(lines 0 "frame iteration 0 76 5039000" "gap polls muted 0 1 70000" "lock mutex wait 0 80 7000" "mark mark 7 0 4 0" \
            "sample pack 0 80 0" "sample solve<double> 0 240 0" "zone pack 1 80 30000" "zone solve<double> 0 80 4998000" \
            "rank 3 live heap bytes 10240" "rank 3 resident memory 20971520" "</script><b>" "solve<double> < main")"
}

@test "OTF2 reads back exact regions, messages, requests, collectives and communicators" {
    need otf2-print
    ring ring 4 20
    "$MPITRACE" export --format otf2 ring.mpitrace -o archive
    otf2 archive
    assert_equal "$(otf2_calls)" "$RING_CALLS"
    assert_equal "$(otf2_records)" \
        "80 MPI_COLLECTIVE_BEGIN 80 MPI_COLLECTIVE_END 160 MPI_IRECV 160 MPI_IRECV_REQUEST 160 MPI_ISEND 160 MPI_ISEND_COMPLETE"
    assert_equal "$(grep -cE '^MPI_ISEND +3 .*Receiver: 0 .*"MPI_COMM_WORLD".*Tag: 0, Length: 4000' events)" 20
    assert_grep 'ring\.c:24' events
    assert_grep '^SYSTEM_TREE_NODE.*"node0"' definitions
    run -1 "$MPITRACE" export --format otf2 ring.mpitrace -o archive
    assert_match "$output" 'exists already'
}

@test "both read back a part of a job, and a job that outgrows the buffers" {
    need otf2-print
    need_perfetto
    ring ring 8 20
    "$MPITRACE" export --format otf2 ring.mpitrace --ranks 1,2,6 --start 1200us --duration 678us -o part
    "$MPITRACE" export --format perfetto ring.mpitrace --ranks 1,2,6 --start 1200us --duration 678us -o trace
    otf2 part
    assert_match "$(otf2_calls)" 'MPI_Isend 12 18000'
    assert_equal "$(perfetto trace "$CALLS" "$FAULTS")" "$(otf2_calls && echo 0)"
    ring long 2 4000
    "$MPITRACE" export --format otf2 long.mpitrace -o long
    otf2 long
    assert_match "$(otf2_calls)" 'MPI_Isend 16000 24000000'
}

@test "both read back a traced job, from its recording and from its logs" {
    need otf2-print jq
    need_perfetto
    prepare openmpi4 pictured 3
    trace_job "$PROGRAM"
    "$MPITRACE" export --format otf2 out -o archive
    "$MPITRACE" export --format perfetto out -o trace
    otf2 archive
    assert_equal "$(otf2_records)" "30 MPI_COLLECTIVE_BEGIN 30 MPI_COLLECTIVE_END 30 MPI_IRECV 33 MPI_IRECV_REQUEST \
30 MPI_ISEND 30 MPI_ISEND_COMPLETE 30 MPI_RECV 3 MPI_REQUEST_CANCELLED 30 MPI_SEND \
30 NON_BLOCKING_COLLECTIVE_COMPLETE 30 NON_BLOCKING_COLLECTIVE_REQUEST"
    # World rank 2 is rank 0 of the communicator.
    assert_equal "$(grep -cE '^MPI_SEND +2 .*Receiver: 1 .*"</script><b>".*Tag: 1, Length: 40$' events)" 10
    assert_equal "$(grep -cE '^MPI_COLLECTIVE_END .*BCAST.*Root: 0 \(.*<2>\)' events)" 30
    assert_equal "$(perfetto trace "$CALLS" "$FAULTS" "select a.name, b.name, count(*) $FLOWS group by 1, 2")" \
        "$(otf2_calls && lines 0 "MPI_Sendrecv MPI_Sendrecv 30" "MPI_Startall MPI_Waitall 30")"
    assert_equal "$(otf2_calls | awk '$1 == "MPI_Sendrecv" { print $2, $3 }')" \
        "$("$MPITRACE" report --json out | jq -r '.functions[] | select(.name == "MPI_Sendrecv") | "30 \(.time_s * 1e9 | round)"')"

    "$MPITRACE" export --format otf2 out/mpi_trace_?.log -o from_logs
    "$MPITRACE" export --format perfetto out/mpi_trace_?.log -o trace
    otf2 from_logs
    assert_match "$(otf2_calls)" 'MPI_Sendrecv 30 '
    assert_equal "$(perfetto trace "$CALLS" "$FAULTS" "select count(*) from flow")" "$(otf2_calls && lines 0 60)"
}
