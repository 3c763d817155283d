#!/usr/bin/env bats
# --sample, --zone, --frame, --locks, --allocs, marks and memory, against what tests/programs/between.cpp does.
# shellcheck disable=SC2016  # the conditions are awk's

load helpers
load ../pictures/pictures

# record "MODE..." OPTION...
record() {
    local modes
    read -ra modes <<<"$1"
    prepare "${LIBRARY:-openmpi4}" between "${RANKS:-2}" -O2
    trace_job "${@:2}" -- "$PROGRAM" "${modes[@]}"
    dump
}

dump() { "$ROOT/build/tests/probes/dump" out/*.mpitrace >events; }

# select_events CONDITION ACTION: awk over the events, with their fields by name.
select_events() {
    awk -F'\t' "{ kind = \$1; rank = \$2; thread = \$3; state = \$4; ns = \$5; value = \$6; handle = \$7; name = \$8 } $1 $2" events
}

count() { select_events "$1" '{ n++ } END { print n + 0 }'; }
assert_count() { assert_equal "$1: $(count "$1")" "$1: $2"; }

# assert_between LEAST MOST CONDITION
assert_between() {
    local n
    n=$(count "$3")
    ((n >= $1 && n <= $2)) || fail "$n events, not $1 to $2: $3"
}

# check_zones RANK...
check_zones() {
    local rank
    for rank; do
        assert_count "rank == $rank && kind == \"zone\" && state == \"ended\"" $((20 + 47 + 5 + 1000))
        assert_count "rank == $rank && kind == \"frame\" && name == \"app::Solver::step\"" 20
        assert_count "rank == $rank && name == \"app::inner\" && value == 1 && ns >= 1e6" 40
        assert_count "rank == $rank && name == \"app::inner\" && value == 0 && thread == \"side <b>\"" 7
        assert_equal "$(select_events "rank == $rank && name == \"app::recurse\"" '{ printf "%s", value }')" 43210
        assert_equal "$(select_events "rank == $rank && kind == \"mark\"" '{ printf "%s", value }')" 01010101010101010101
        # Each step's zone is longer than its two sleeps, and shorter than the time that the program took around it.
        paste <(select_events "rank == $rank && kind == \"zone\" && name ~ /step/" '{ print ns }') \
            <(grep "^step $rank " tracer.out) >steps
        assert_equal "$(awk '$1 >= 2e6 && $1 <= $5' steps | wc -l)" 20
    done
}

@test "zones nest, recurse and run on named threads; frames and marks are kept" {
    record zones --zone 'app::*' --frame Solver::step
    check_zones 0 1
}

@test "exceptions, longjmp and tail calls pass zones unharmed, and get no false time" {
    RANKS=1 record exits --zone thrower --zone jumper --zone tail
    assert_grep '^caught 5$' tracer.out
    assert_count 'name == "app::thrower" && state == "ended"' 5
    assert_count 'name == "app::thrower" && state == "untimed"' 5
    assert_count 'name == "app::jumper" && state == "untimed"' 1
    assert_count 'name == "app::tail" && value == 0' 200
    assert_between 100 200 'name == "app::tail" && state == "ended"'
    assert_count 'name == "app::tail" && state == "ended" && ns < 5e6' 0
    assert_grep 'counted but have no time' tracer.err
}

@test "a zone in a library that is loaded later; names that give no zone are told" {
    RANKS=1 record plugin --zone zlibVersion --zone no_such_function --zone strlen
    assert_count 'kind == "zone" && name == "zlibVersion" && state == "ended"' 9
    assert_grep "matched --zone 'no_such_function'" tracer.err
    assert_grep 'strlen in .* is not timed' tracer.err
    refute_grep zlibVersion tracer.err
}

@test "a pattern that matches too much is refused, file by file" {
    RANKS=1 record none --zone '[a-z_]*' --ranks 0
    assert_grep 'More than 1000 functions of .*libc.so.* narrow the pattern' tracer.err
}

@test "attach to a running job, and detach inside a zone" {
    prepare openmpi4 between 1 -O2
    GATE=$WORK start_job "$PROGRAM" wait
    await_gate start 1
    start_tracer attach "$NAME" -o out --zone waiting
    open_gate start
    await_gate inside 1
    stop_tracer
    open_gate inside
    finish "$JOB"
    dump
    assert_count 'name == "app::waiting" && state == "running" && ns > 0' 1
}

@test "zones that the ring has no room for are counted as lost" {
    prepare openmpi4 between 1 -O2
    GATE=$WORK start_job "$PROGRAM" flood
    await_gate start 1
    start_tracer attach "$NAME" -o out --zone empty
    kill -STOP "$TRACER"
    open_gate start
    await_gate flooded 1
    kill -CONT "$TRACER"
    open_gate flooded
    finish "$JOB"
    finish "$TRACER"
    dump
    assert_count 'kind == "lost" && value > 0' 1
    assert_equal "$(select_events '' '{ n += kind == "lost" ? value : kind == "zone" } END { print n }')" 500000
    assert_grep 'were lost' tracer.err
}

@test "samples follow CPU time, with whole stacks and no frame pointers" {
    record samples --sample=500
    # A sample stands for 2 ms. The program spends 400, 200, 200 and 200 ms, and sleeps for 300.
    assert_between 150 220 'rank == 0 && name ~ /large_frame;burn;/'
    assert_between 120 220 'rank == 0 && name ~ /;main;samples;large_frame;burn;/'
    assert_between 75 115 'rank == 0 && name ~ /^_start;.*;main;samples;growing_frame;burn;/'
    assert_between 50 115 'rank == 0 && name ~ /;main;samples;read_clock;[_a-z]*clock_gettime;./'
    assert_between 75 115 'rank == 0 && name ~ /;in_thread;burn;/'
    assert_between 0 10 'name ~ /samples;usleep/'
    assert_between 75 230 'name ~ /;main;samples;reduce;P?MPI_Allreduce;.*slow_sum;burn;/'
    assert_count 'name ~ /slow_sum/ && name !~ /;main;/' 0
    assert_count 'kind == "sample" && value != 2e6' 0
}

@test "samples that fall into the probes keep their stacks" {
    prepare openmpi4 ring 1
    trace_job --sample=1000 --no-logs -- "$PROGRAM" 50000
    dump
    assert_between 50 1000000 'name ~ /;main;(MPI_(Send|Irecv|Wait);)?$/'
    assert_between 0 $(($(count 'kind == "sample"') / 20)) 'kind == "sample" && name !~ /^_start;|;_dl_start;|start_thread/'
}

@test "only contended mutexes are recorded, with their waits and callers" {
    local rank mutex
    record locks --locks
    for rank in 0 1; do
        mutex=$(awk -v rank=$rank '$1 == "mutex" && $2 == rank { print $3 }' tracer.out)
        assert_count "rank == $rank && kind == \"lock\" && name ~ /;take;\$/" 5
        assert_count "rank == $rank && kind == \"lock\" && handle == $mutex && ns >= 15e6" 5
    done
}

# check_allocs RANKS
check_allocs() {
    local bytes
    for bytes in 1000 200000 30 640 70 5; do
        assert_count "kind == \"alloc\" && name ~ /churn;/ && value == $bytes" $((100 * $1))
        assert_count "kind == \"free\" && name ~ /churn;/ && value == $bytes" $((100 * $1))
    done
    assert_count 'name ~ /churn;/' $((1200 * $1))
    assert_count 'kind == "alloc" && name ~ /;main;allocs;leak;$/ && value == 1001' $((100 * $1))
    assert_count 'kind == "free" && name ~ /leak;/' 0
    assert_count 'kind == "lost" && value > 0' 0
    # The first thing that main does, in a library that is loaded after MPI's.
    assert_count 'kind == "alloc" && name ~ /;main;$/ && value == 4321' "$1"
    assert_count 'kind == "alloc" && name ~ /MPI_(Init|Finalize)/' 0
}

@test "allocations of every kind, their frees, and a leak" {
    record allocs --allocs
    check_allocs 2
}

@test "zones and allocations on MPICH, with perf-event probes" {
    # The kernel takes such probes off one by one, slowly, so the MPI functions that it does not call get none.
    local unused
    unused=$(sed -nE '/INIT|FINALIZE|Pcontrol/d; s/^FUNCTION\([0-9]+, (\w+).*/MPI_\1/p' "$ROOT/userspace/mpi/functions.def" | paste -sd,)
    MPITRACE_BPF_PROBES=perf LIBRARY=mpich4 RANKS=1 record "zones allocs" --zone 'app::*' --frame Solver::step --allocs \
        --ignore "$unused"
    check_zones 0
    check_allocs 1
}

@test "all of it reaches the report, the timeline, Perfetto and folded stacks" {
    need jq xmllint
    need_perfetto
    RANKS=1 record "zones locks allocs burn" --zone app::inner --frame Solver::step --locks --allocs --sample=500
    assert_equal "$("$MPITRACE" report --json out | jq -c '[(.zones[0], .frames[0] | .name, .count), [.marks[].count],
        (.locks[] | select(.symbol == "take").count), (.allocs[] | select(.symbol == "leak").live_bytes),
        (.samples[] | select(.symbol == "burn").exclusive > 50), ([.counters[].name] | sort)]')" \
        '["app::inner",47,"app::Solver::step",20,[10,10],5,100100,true,["live heap bytes","resident memory"]]'
    "$MPITRACE" render out -o out.svg
    texts out.svg >labels
    for label in zones iterations locks samples marks; do assert_grep "$label" labels; done
    "$MPITRACE" export --format perfetto out -o trace
    assert_equal "$(perfetto trace \
        "select category, count(*) from slice where category in ('zone', 'frame', 'mark') group by 1" \
        "select count(*) from slice where category = 'lock' and extract_arg(arg_set_id, 'debug.stack') glob 'take*'" \
        "select count(*) > 50 from slice where category = 'sample' and name = 'burn'" \
        "select name from counter_track where name glob '* [lr]*' order by 1")" \
        "$(lines "frame 19" "mark 20" "zone 47" 5 1 "rank 0 live heap bytes" "rank 0 resident memory")"
    "$MPITRACE" export --format folded out -o folded
    assert_equal "$(awk '/;main;.*burn [0-9]+$/ { n += $NF } END { print n }' folded)" \
        "$(count 'kind == "sample" && name ~ /;main;.*burn;$/')"
}

@test "a rank that is held for its libraries runs on when the tracer is killed" {
    need root openmpi4 lmp
    unique_copy "$(command -v lmp)"
    mpi_launcher openmpi4 1
    start_tracer attach "$NAME" -o out --allocs --zone PairLJCut::compute
    start job "${MPI_ENV[@]}" sh -c 'sleep 1; exec "$0" -log none -in /dev/null' "$PROGRAM"
    # libopen-pal comes after libmpi, and LAMMPS has so many libraries that the search in them takes a while.
    timeout 60 python3 -c 'import os, sys
rank, tracer = sys.argv[1:]
while "libopen-pal" not in open(f"/proc/{rank}/maps").read() or "State:\tt" not in open(f"/proc/{rank}/status").read():
    pass
os.kill(int(tracer), 9)' "$PID" "$TRACER"
    finish "$PID"
    assert_grep 'Total wall time' job.out
}

@test "resident memory is recorded without being asked for" {
    RANKS=1 record grow --no-logs
    assert_between 1 20 'name == "resident memory" && value > 1e6 && value < 100e6'
    assert_between 1 20 'name == "resident memory" && value > 200 * 2^20 && value < 300 * 2^20'
}

@test "LAMMPS melt: the force routine leads the samples, and its zone counts the force evaluations" {
    need root openmpi4 lmp jq /usr/share/lammps/examples/melt/in.melt
    unique_copy "$(command -v lmp)"
    mpi_launcher openmpi4 1
    trace_job --sample=500 --zone PairLJCut::compute -- "$PROGRAM" -log none -in /usr/share/lammps/examples/melt/in.melt
    dump
    assert_grep 'for 250 steps' tracer.out
    # One for each step, and one to set up.
    assert_equal "$("$MPITRACE" report --json out | jq -c '[.samples[0].symbol, .zones[0].name, .zones[0].count]')" \
        '["LAMMPS_NS::PairLJCut::compute","LAMMPS_NS::PairLJCut::compute",251]'
    assert_between 200 251 'kind == "zone" && state == "ended"' # it ends in a tail call
    assert_count 'kind == "sample" && name ~ /PairLJCut::compute;$/ && name !~ /Input::file;.*Verlet::/' 0
}

@test "bad values of these options are usage errors" {
    local option
    for option in --sample=0 --sample=fast --sample=10001 --zone= --frame=; do
        run -2 "$MPITRACE" attach nothing "$option"
        assert_match "$output" "${option%=*} (takes|needs)"
    done
    run -2 "$MPITRACE" attach nothing --sample --summary-only
    assert_match "$output" "cannot go with --sample"
}
