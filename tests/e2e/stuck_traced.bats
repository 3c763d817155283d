#!/usr/bin/env bats
# stuck with a tracer attached before the hang, and --stuck-after.

load helpers
load hangs

setup() {
    common_setup
    need jq
}

# traced_hang LIBRARY KIND [OPTION...]: the tracer has the job from its start.
traced_hang() {
    prepare "$1" hangs 4
    start_tracer attach "$NAME" -o out "${@:3}"
    start_hang "$2"
    open_gate hang
}

# late_hang LIBRARY KIND [OPTION...]: the tracer comes after MPI_Init, but before the hang.
late_hang() {
    prepare "$1" hangs 4
    start_hang "$2"
    start_tracer attach "$NAME" -o out "${@:3}"
    open_gate hang
}

# Untraced, the MPICH family hides the peers of requests and the members of communicators.
knows_peers() {
    traced_hang "$1" hidden
    look_when '.deadlock == [0, 2]'
    check '[.ranks[] | [.call, .peer, .tag]] ==
           [["MPI_Wait", 2, 30], ["MPI_Barrier", null, null], ["MPI_Wait", 0, 32], ["MPI_Barrier", null, null]]'
    check '.ranks[0].comm.members == "0,2"'
    check ".ranks[0].site | endswith(\"/hangs.c:$(line_of hidden)\")"
}

@test "a tracer gives peers, tags and members on openmpi4" { knows_peers openmpi4; }
@test "a tracer gives peers, tags and members on openmpi5" { knows_peers openmpi5; }
@test "a tracer gives peers, tags and members on mpich4" { knows_peers mpich4; }
@test "a tracer gives peers, tags and members on mpich5" { knows_peers mpich5; }
@test "a tracer gives peers, tags and members on intelmpi" { knows_peers intelmpi; }
@test "a tracer gives peers, tags and members on abi" { knows_peers abi; }

@test "a tracer that only counts gives the peers of blocking calls" {
    late_hang intelmpi ring --summary-only
    look_when '[.ranks[].peer] == [1, 2, 3, 0]'
    check ".ranks[0].site | endswith(\"/hangs.c:$(line_of receive)\")"
}

@test "a tracer that has gone leaves its return probes on the stacks, and the lines are still found" {
    late_hang mpich5 recv_cycle
    look_when '.deadlock == [0, 1]'
    stop_tracer
    look_when '.deadlock == [0, 1]'
    check ".ranks[0].site | endswith(\"/hangs.c:$(line_of receive)\")"
    check '.ranks[2].symbol == "recv_cycle"'
}

@test "--stuck-after prints the verdict once, and the trace goes on" {
    late_hang mpich5 waitall --stuck-after 0.5
    wait_for grep -q '^Deadlock: ranks 0-3' tracer.out
    assert_grep "^ +3 in MPI_Waitall from rank 0 with tag 9 on MPI_COMM_WORLD, at hangs.c:" tracer.out
    WINDOW=1 look
    stop_tracer
    assert_equal "$(grep -c "^$NAME, 4 ranks" tracer.out)" 1
    assert_grep 'has been in one MPI call for' tracer.err
}

@test "--stuck-after tells of a hang that began before the tracer came" {
    hang openmpi4 recv_cycle
    look_when "$(blocked 4)"
    start_tracer attach "$NAME" -o out --stuck-after 0.5
    wait_for grep -q '^Deadlock: ranks 0-1' tracer.out
}

@test "--stuck-after tells of ranks that poll for ever, and does not call that progress" {
    late_hang openmpi4 polling --stuck-after 0.5
    wait_for grep -q '^No rank is blocked' tracer.out
    assert_grep 'ranks poll and no message was seen to move' tracer.out
}

@test "--stuck-after tells of a hang without return probes too" {
    traced_hang openmpi4 ring --stuck-after 0.5 --entry-only
    wait_for grep -q '^Deadlock: ranks 0-3' tracer.out
}

@test "no alarm from --stuck-after: a slow rank is named, and the job then ends well" {
    traced_hang openmpi4 slow_operation --stuck-after 0.5
    wait_for grep -q '^No wait cycle' tracer.out
    open_gate slow
    finish "$JOB"
    finish "$TRACER"
    refute_grep 'Deadlock' tracer.out
}

@test "no alarm from --stuck-after: a job that exchanges messages" {
    late_hang openmpi4 exchange --stuck-after 2 --duration 3
    look
    check '.deadlock == []'
    finish "$TRACER"
    refute_grep . tracer.out
}

@test "no alarm with a tracer: MPI_Waitany with one request left to hope for" {
    traced_hang mpich5 slow_waitany
    look_when "$(blocked 3)"
    check '.verdict == "waiting" and [.ranks[0].awaited[].peer] == [1, 3]'
}

@test "no alarm with a tracer: MPI_Waitall whose receive from a waiting rank is over" {
    traced_hang mpich5 slow_waitall
    look_when "$(blocked 3)"
    check '.verdict == "waiting"'
}

@test "no alarm with a tracer: long transfers" {
    traced_hang mpich5 long_recv
    look_when "$(blocked 4)"
    check '.deadlock == []'
}

@test "--stuck-after refuses what is no time" {
    run -2 "$MPITRACE" attach name --stuck-after soon
    assert_match "$output" 'stuck-after takes a time'
}
