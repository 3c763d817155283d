#!/usr/bin/env bats
# Pictures and exports of traced jobs, against what the programs do.
load helpers
load ../pictures/pictures

MELT=/usr/share/lammps/examples/melt/in.melt

setup() {
    common_setup
    unset BROWSER DISPLAY WAYLAND_DISPLAY
    need xmllint
}

# labels OPTION...: renders out/, and writes the picture's words to the file labels.
labels() {
    "$MPITRACE" render out "$@" -o picture.svg
    texts picture.svg >labels
}

@test "LAMMPS: both exports hold the messages that Open MPI's monitoring counted, and each force evaluation" {
    need root openmpi4 lmp "$MELT" otf2-print
    need_perfetto
    OMPI_MCA_pml=ob1,monitoring mpi_launcher openmpi4 2
    sed 's/^run.*/run 30/' "$MELT" >in.melt
    trace_job --zone PairLJCut::compute -- --mca pml_monitoring_enable 2 --mca pml_monitoring_enable_output 3 \
        --mca pml_monitoring_filename mon lmp -in in.melt -log none -screen none
    local monitored
    monitored=$(awk '$1 == "E" { bytes += $4; count += $6 } END { print count, bytes }' mon.*.prof)
    assert_match "$monitored" '^[0-9]{3} [0-9]{7}$'
    "$MPITRACE" export --format otf2 out -o archive
    "$MPITRACE" export --format perfetto out -o trace
    otf2 archive
    for record in 'MPI_I?SEND' 'MPI_I?RECV'; do
        assert_equal "$(grep -E "^$record " events | grep -o 'Length: [0-9]*' | awk '{ sum += $2 } END { print NR, sum }')" "$monitored"
    done
    assert_equal "$(perfetto trace "$CALLS" "$FAULTS" \
        "select count(*), sum(extract_arg(a.arg_set_id, 'debug.sent_bytes')) $FLOWS" \
        "select name, count(*) from slice where category = 'zone'")" \
        "$(otf2_calls && lines 0 "$monitored" "LAMMPS_NS::PairLJCut::compute $((2 * 31))")"
}

@test "zones, iterations, marks, thread names and memory reach the page, the picture and Perfetto" {
    need_perfetto
    prepare openmpi4 between 2 -O2
    trace_job --zone 'app::*' --frame Solver::step -- "$PROGRAM" zones
    "$MPITRACE" export --format perfetto out -o trace
    assert_equal "$(perfetto trace "$FAULTS" \
        "select name, depth, count(*) from slice where category in ('zone', 'frame', 'mark') and name != 'app::recurse' group by 1, 2" \
        "select group_concat(depth, '') from (select depth from slice where name = 'app::recurse' order by track_id, ts)" \
        "select count(*) from slice s join track t on t.id = track_id where t.name like 'rank 1 zones, side <b> %'" \
        "select count(*) from counter_track where name like '% resident memory'")" \
        "$(lines 0 "app::Solver::step 0 40" "app::empty 0 2000" "app::inner 0 14" "app::inner 1 80" "iteration 0 38" \
            "mark 0 0 20" "mark 1 0 20" 0123401234 7 2)"
    labels
    assert_equal "$(grep -c '^side &lt;b&gt; zones$' labels)" 2
    "$MPITRACE" show out
    in_browser zones out.html
}

@test "the flame graph and Perfetto hold each sample that the report counts" {
    need jq
    need_perfetto
    prepare openmpi4 between 1 -O2
    trace_job --sample -- "$PROGRAM" samples
    local samples
    samples=$("$MPITRACE" report --json out | jq '.samples[] | select(.symbol == "large_frame") | .inclusive')
    ((samples >= 20))
    "$MPITRACE" show out
    in_browser flame out.html large_frame "$samples"
    "$MPITRACE" export --format perfetto out -o trace
    assert_equal "$(perfetto trace "select count(*) from slice where extract_arg(arg_set_id, 'debug.stack') like '%large_frame%'")" "$samples"
}

@test "each thread that calls MPI has a lane with a label of its own" {
    prepare openmpi4 threads 2
    trace_job "$PROGRAM"
    labels --ranks 1
    assert_equal "$(grep -E '^thread [0-9]+$' labels | sort -u | wc -l)" 9
}

@test "calls that never returned say so" {
    prepare openmpi4 hangs 4
    GATE=$WORK start_job "$PROGRAM" recv_cycle
    await_gate hang 4
    start_tracer attach "$NAME" -o out --duration 2
    open_gate hang
    finish "$TRACER"
    labels
    assert_equal "$(grep -c '^MPI_Recv (had not returned)$' labels)" 2
}

@test "a trace without calls has no timeline, and one without durations or with calls left out says so" {
    prepare openmpi4 ring 2
    trace_job --summary-only -- "$PROGRAM" 500
    run -1 "$MPITRACE" render out
    assert_match "$output" 'without --summary-only'
    assert_equal "$(cells out)" "31.2 KiB,31.2 KiB"
    "$MPITRACE" show out
    in_browser says out.html '3,000 calls.*no timeline'

    rm -r out
    trace_job --entry-only -- "$PROGRAM" 5000
    labels
    assert_grep '^application or MPI \(durations unknown\)$' labels
    assert_grep '^send$|^receive$|^completion$' labels
    run -0 "$MPITRACE" export --format otf2 out -o archive
    assert_match "$output" 'durations are unknown'
    "$MPITRACE" show out
    in_browser untimed out.html

    rm -r out
    trace_job --ignore MPI_Wait -- "$PROGRAM"
    labels
    assert_grep '^application or calls left out$' labels
    "$MPITRACE" heatmap out -o map.svg
    assert_grep 'Incomplete: calls were left out' map.svg
}

@test "show --live follows a running tracer to its end" {
    prepare openmpi4 ring 2
    GATE=$WORK start_job "$PROGRAM" 100
    await_gate start 2
    start_tracer attach "$NAME" -o out
    wait_for "$MPITRACE" report out >/dev/null 2>&1
    start server "$MPITRACE" show --live out
    wait_for test -s server.out
    in_browser follows "$(<server.out)" "$WORK" 600
}
