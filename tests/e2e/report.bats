#!/usr/bin/env bats
# report on traced jobs, against what the programs planted and measured themselves.
# shellcheck disable=SC2016  # the variables are jq's
load report

# blames FUNCTION KIND WAITERS: the planted rank and line come first, with the time that WAITERS ranks lost.
blames() {
    local rank line seconds
    read -r _ rank line seconds < <(grep '^planted' tracer.out)
    assert_field '.culprits[0] | [.rank, .function, .line, (.file | sub(".*/"; ""))]' "[$rank,\"$1\",$line,\"planted.c\"]"
    assert_near '.culprits[0].caused_wait_s' "$3 * $seconds"
    assert_near ".all.${2}_s" "$3 * $seconds"
    assert_near ".critical_path[0] | select(.rank == $rank and .line == $line) | .before_s" "$seconds"
    assert_field '[.unmatched_messages, .lost_events]' '[0,0]'
    assert_match "$(sed -n 3p report.txt)" "^\* Rank $rank made the others wait .* arrives late at $1, planted.c:$line\."
}

@test "a slow rank is blamed, and the POP figures follow from its work" {
    play openmpi4 4 slow_rank 3 500
    blames MPI_Allreduce collective 3
    assert_near .efficiency.load_balance 0.25
    assert_near .efficiency.communication 1
    assert_true '.efficiency | (.load_balance * .communication - .parallel | fabs) < 1e-6'
    assert_true 'all(.ranks[]; (.mpi_s + .app_s - .total_s | fabs) < 1e-6)'
    assert_field '.functions[0] | [.name, .calls, .bytes, .sizes]' '["MPI_Allreduce",12,192,[{"min_bytes":8,"count":12}]]'
    assert_field '.communicators | map([.name, .size, .calls])' '[["MPI_COMM_WORLD",4,16]]'
}

@test "a delay passed along a chain is blamed on where it began" {
    play openmpi4 4 chain 3 500
    blames MPI_Send late_sender 3
    assert_near '.culprits[0].passed_on_s' "2 / 3 * $(field '.culprits[0].caused_wait_s')"
    assert_field '.findings | length' 1
    assert_field '.pairs | map([.src, .dst, .count, .bytes])' '[[0,1,3,24],[1,2,3,24],[2,3,3,24]]'
    assert_true '.slow_links == [] and all(.pairs[]; .latency_s < 0.1)'
}

@test "a late root" {
    play openmpi4 3 late_root 3 500
    blames MPI_Bcast late_root 2
}

@test "a late receiver" {
    play openmpi4 2 late_receiver 3 500
    blames MPI_Recv late_receiver 1
}

@test "a late sender to a reduction" {
    play openmpi4 2 early_reduce 3 500
    blames MPI_Reduce early_reduce 1
}

@test "Waitall waits as long as its latest sender, and wildcards get their sources and sizes" {
    play openmpi4 3 waitall 3 500
    blames MPI_Send late_sender 1
    assert_field '.functions[] | select(.name == "MPI_Irecv") | .bytes' 324
}

@test "on MPICH: a barrier" {
    play mpich4 2 barrier 3 500
    blames MPI_Barrier barrier 1
}

@test "on MPICH: a late receiver" {
    play mpich4 2 late_receiver 3 500
    blames MPI_Recv late_receiver 1
}

@test "a balanced job gets no finding" {
    play openmpi4 4 balanced 4 500
    assert_field .findings '[]'
    assert_grep '^No rank or link stands out' report.txt
    assert_near .efficiency.parallel 1
}

@test "misuse is listed with its lines" {
    play openmpi4 2 misuse 1
    assert_field '.misuse | map("\(.kind) \(.count) \(.line)") | sort[]' \
        "communicator_never_freed 2 $(line_of '/* never freed')
message_never_received 1 $(line_of '/* never received')
request_never_completed 1 $(line_of '/* never completed')"
    assert_field .unmatched_messages 1
}

@test "after a late attach, messages that were in flight are counted and shift no match" {
    need jq
    prepare openmpi4 planted 2
    GATE=$WORK start_job "$PROGRAM" in_flight 1 100
    await_gate sent 2
    start_tracer attach "$NAME" -o out
    open_gate sent
    finish "$JOB"
    finish "$TRACER"
    report out
    assert_field '[.unmatched_messages, .matching.matched, .culprits[0].rank, .misuse]' '[2,4,0,[]]'
    assert_note 'began while the job was running'
    # Message n has n bytes, and is rank 1's call n - 1 and rank 0's call n - 3.
    assert_equal "$("$MPITRACE" export --format csv --table messages out -o - | tail -n +2 | cut -d, -f5,9,10 | xargs)" \
        "3,0,2 4,1,3 5,2,4 6,3,5"
}

@test "an untraced rank is named, and its delay is not blamed on the rank that passes it on" {
    play openmpi4 3 --ranks 1-2 -- chain 3 200
    assert_field '[.unmatched_messages, .matching.matched, [.ranks[].rank]]' '[3,3,[1,2]]'
    assert_note 'Not traced: rank 0'
    assert_field '.culprits[0] | [.rank, .function]' '[0,null]'
    assert_field '.findings | length' 1
    assert_grep '^\* Rank 0 made the others wait .* It was not traced itself' report.txt
}

@test "time in polls is MPI time" {
    play openmpi4 2 --exact-polls -- polling 3 300
    assert_true '.ranks[0] | .poll_s > .app_s and .mpi_s >= .poll_s and .unseen_s == 0'
    assert_note 'failed polls took'
    assert_grep 'on which polling and unseen time count as work' report.txt
}

@test "while polls have no probes, time is unseen and not application time" {
    play openmpi4 2 storm 1
    assert_true '.ranks[0] | .muted_s > 0 and .unseen_s > 0.9 * .muted_s'
    assert_true '.ranks[0] | (.mpi_s + .app_s + .unseen_s - .total_s | fabs) < 1e-6'
    assert_true '.seen_share < 1 and .efficiency.parallel == null and .pairs[0].count == 1'
    assert_note 'Polls had no probes for'
}

@test "with --budget the report tells the share that was seen" {
    need jq
    prepare openmpi4 ring 2
    trace_job --budget 0.5 -- "$PROGRAM" 30000
    report out
    assert_true '.all.paused_s > 0 and .seen_share < 1 and .pairs[0].count < 30000 and .misuse == []'
    assert_note "Only .*% of the ranks' time was traced"
    "$MPITRACE" export --format csv out -o csv 2>export.err
    assert_grep 'warning: periods with .* no tracing look like application time' export.err
}

@test "--summary-only and --entry-only give counts and bytes, and null for what they cannot know" {
    need jq
    prepare openmpi4 ring 2
    for mode in summary-only entry-only; do
        trace_job "--$mode" -- "$PROGRAM" 50 100
        report out
        assert_field '.functions[] | select(.name == "MPI_Send") | [.calls, .bytes, .sizes]' '[100,10000,[{"min_bytes":64,"count":100}]]'
        assert_field '.pairs | map([.src, .dst, .count, .bytes])' '[[0,1,50,5000],[1,0,50,5000]]'
        assert_field '[.all.wait_s, .unmatched_messages, .culprits]' '[null,null,[]]'
        assert_note "\(--$mode\)"
        rm -r out
    done
    assert_field '[.all.mpi_s, .all.app_s]' '[null,null]'
}

@test "samples tell what the culprit was doing" {
    play openmpi4 2 --sample=500 -- busy_rank
    assert_field '.culprits[0] | [.rank, .doing]' '[1,"crunch"]'
    assert_grep 'Meanwhile it was in crunch' report.txt
    assert_true '(.samples | INDEX(.symbol)) as $s | $s.crunch.exclusive > 10 and $s.main.inclusive >= $s.crunch.inclusive'
    "$MPITRACE" export --format folded out -o folded
    assert_equal "$(awk '/;crunch [0-9]+$/ { n += $NF } END { print n }' folded)" \
        "$(field '.samples[] | select(.symbol == "crunch") | .exclusive')"
}

@test "zones, frames, marks, thread names and counters reach the report" {
    need jq
    prepare openmpi4 between 2 -O2
    trace_job --zone 'app::*' --frame Solver::step -- "$PROGRAM" zones
    report out
    assert_field '.zones | INDEX(.name) | [."app::inner".count, ."app::recurse".count]' '[94,10]'
    assert_true '.zones[] | select(.name == "app::inner") | .min_s <= .mean_s and .mean_s <= .max_s and .total_s >= 0.08'
    assert_field '.frames | map([.name, .count])' '[["app::Solver::step",40]]'
    assert_field '.marks | map([.level, .count]) | sort' '[[0,20],[1,20]]'
    assert_true 'any(.threads[]; .name == "side <b>") and any(.counters[]; .name == "resident memory" and .max > 1e6)'
}

@test "a Fortran program's sites are its own lines, and a stripped program's are offsets" {
    need jq gfortran
    prepare openmpi4 same_fortran 2 -DUSE_F08
    trace_job "$PROGRAM"
    report out
    assert_field '[.sites[].file | sub(".*/"; "")] | unique' '["same_fortran.F90"]'
    assert_field '.sites[] | select(.function == "MPI_Issend") | .line' \
        "$(grep -n MPI_Issend "$ROOT/tests/programs/same_fortran.F90" | cut -d: -f1)"
    rm -r out
    prepare openmpi4 ring 2
    strip "$PROGRAM"
    trace_job "$PROGRAM"
    report out
    assert_grep "MPI_Send +$NAME\+0x[0-9a-f]+" report.txt
    assert_note "No source lines were found for $NAME"
}

@test "diff names what changed, and a folder with two jobs gives the newer" {
    play openmpi4 2 barrier 3 100
    before=$(echo out/*.mpitrace)
    trace_job "$PROGRAM" barrier 4 400
    read -r _ _ _ seconds < <(grep '^planted' tracer.out)
    report out
    assert_near .run_s "$seconds"
    assert_grep 'is the newest trace in its folder' report.err
    "$MPITRACE" diff --json "$before" out >report.json
    assert_field '.functions[0] | [.name, .before_count, .after_count]' '["MPI_Barrier",8,10]'
    assert_near '.ranks[0] | select(.name == "1") | .after_s' "$seconds"
    run -0 "$MPITRACE" diff "$before" out
    assert_match "$output" "The second run is slower.*MPI_Barrier in barrier rose"
    run -0 "$MPITRACE" diff "$before" "$before"
    assert_match "$output" "The run time is about the same"
    run -2 "$MPITRACE" diff out
}

@test "on LAMMPS every message and collective is matched, and all waiting is blamed" {
    local melt=/usr/share/lammps/examples/melt/in.melt
    need root openmpi4 jq lmp "$melt"
    mpi_launcher openmpi4 2
    sed 's/^run.*/run 40/' "$melt" >in.melt
    trace_job lmp -in in.melt -log none -screen none
    report out
    assert_field '[.unmatched_messages, .matching.unmatched_collective_calls, .matching.by_time, .misuse]' '[0,0,0,[]]'
    assert_field .matching.matched "$(cat out/mpi_trace_[01].log | awk '$2 == "MPI_Send" { n++ } $2 == "MPI_Sendrecv" { n += 0.5 } END { print n }')"
    assert_true '(([.culprits[].caused_wait_s] | add) - .all.wait_s | fabs) < 1e-6 and (.all.critical_s / .run_s - 1 | fabs) < 0.1'
    assert_grep 'MPI_Send +.*LAMMPS_NS::CommBrick::forward_comm' report.txt
}
