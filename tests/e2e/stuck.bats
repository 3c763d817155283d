#!/usr/bin/env bats
# stuck, on jobs that no tracer has seen.

load helpers
load hangs

setup() {
    common_setup
    need jq
}

# deadlocks LIBRARY KIND CYCLE
deadlocks() {
    hang "$1" "$2"
    look_when "($(blocked 4)) and .verdict != \"waiting\""
    check ".deadlock == $3"
    assert_grep '^Deadlock: ' stuck.txt
}

# is_healthy LIBRARY KIND FILTER: no look may raise an alarm, up to the one that shows the state in FILTER.
is_healthy() {
    local deadline=$((SECONDS + 30))
    hang "$1" "$2"
    until look && check '.deadlock == [] and .mismatched_tags == [] and all(.collectives[]; .mismatched | not)' ||
        return; jq -e "$3" stuck.json >/dev/null; do
        ((SECONDS < deadline)) || check "$3" || return
    done
    refute_grep '[Dd]eadlock|ismatched' stuck.txt
}

names_blocked_calls() {
    hang "$1" variety
    look_when "$(blocked 4)"
    check '[.ranks[].call] == ["MPI_Recv", "MPI_Ssend", "MPI_Waitall", "MPI_Allreduce"]'
    check ".ranks[1].site | endswith(\"/hangs.c:$(line_of variety)\")"
    check '[.ranks[0, 1] | [.peer, .tag]] == [[2, 21], [3, 22]]'
    check '.ranks[3].comm == {name: "MPI_COMM_WORLD", members: "0-3"}'
}

@test "names the blocked calls, their lines, peers and tags on openmpi4" { names_blocked_calls openmpi4; }
@test "names the blocked calls, their lines, peers and tags on openmpi5" { names_blocked_calls openmpi5; }
@test "names the blocked calls, their lines, peers and tags on mpich4" { names_blocked_calls mpich4; }
@test "names the blocked calls, their lines, peers and tags on mpich5" { names_blocked_calls mpich5; }
@test "names the blocked calls, their lines, peers and tags on intelmpi" { names_blocked_calls intelmpi; }
@test "names the blocked calls, their lines, peers and tags on abi" { names_blocked_calls abi; }

@test "two ranks that receive from each other, with the default window and the keys of the interface" {
    deadlocks openmpi4 recv_cycle '[0, 1]'
    "$MPITRACE" stuck --json "$NAME" >stuck.json
    check '.deadlock == [0, 1]'
    check '[.ranks[] | [.rank, .call, .peer, .tag]] ==
           [[0, "MPI_Recv", 1, 40], [1, "MPI_Recv", 0, 41], [2, "MPI_Barrier", null, null], [3, "MPI_Barrier", null, null]]'
    assert_grep "^ +0 in MPI_Recv from rank 1 with tag 40 on MPI_COMM_WORLD, at hangs.c:$(line_of receive) in receive$" stuck.txt
    assert_grep '^ +2-3 in MPI_Barrier' stuck.txt
    assert_grep '^Ranks 2-3 wait behind' stuck.txt
}

@test "a cycle of receives on MPICH, where the peers come from the calls' arguments" {
    deadlocks mpich4 recv_cycle '[0, 1]'
}

@test "a ring of sends" {
    deadlocks mpich5 send_cycle '[0, 1, 2, 3]'
    check '[.ranks[].peer] == [1, 2, 3, 0]'
}

@test "a ring of MPI_Waitall" {
    deadlocks openmpi5 waitall '[0, 1, 2, 3]'
    check '[.ranks[] | [.peer, .tag]] == [[1, 9], [2, 9], [3, 9], [0, 9]]'
}

@test "mismatched tags" {
    deadlocks openmpi4 tags '[0, 1]'
    assert_grep '^Mismatched tags: rank 1 waits for tag 12, and rank 0 sends it tag 11' stuck.txt
}

@test "mismatched tags in MPI_Sendrecv on MPICH" {
    deadlocks mpich5 sendrecv '[0, 1, 2, 3]'
    assert_grep '^Mismatched tags: rank 1 waits for tag 2, and rank 0 sends it tag 1' stuck.txt
}

@test "a rank that never entered a collective" {
    deadlocks openmpi4 skipped_collective '[0, 2]'
    assert_grep '^ +0-1,3 in MPI_Allreduce' stuck.txt
    assert_grep 'MPI_Allreduce on MPI_COMM_WORLD, which rank 2 has never entered' stuck.txt
    check '.collectives == [{call: "MPI_Allreduce", inside: [0, 1, 3], absent: [2], mismatched: false}]'
}

@test "mismatched collectives" {
    deadlocks openmpi4 mismatch '[0, 1, 2, 3]'
    assert_grep '^Mismatched collectives. Ranks 0-2 are in MPI_Barrier' stuck.txt
}

@test "different roots" {
    hang mpich5 roots
    look_when "($(blocked 4)) and .collectives[0].mismatched"
    check '[.ranks[].root] == [1, 2, 3, 0]'
    assert_grep 'MPI_Bcast on MPI_COMM_WORLD with different roots' stuck.txt
}

@test "wildcards that nobody is left to serve" {
    deadlocks openmpi4 wildcards '[0, 1, 2, 3]'
    check 'all(.ranks[]; .peer == null and .tag == null and .awaited[0].any_source)'
}

@test "peers in a split communicator are world ranks" {
    deadlocks openmpi4 split '[0, 2]'
    check '[.ranks[0, 2] | [.peer, .comm.members]] == [[2, "0,2"], [0, "0,2"]]'
}

@test "a cycle of probes" {
    deadlocks openmpi4 probe '[0, 1, 2, 3]'
    check '[.ranks[].peer] == [1, 0, 3, 2]'
}

@test "a receive from a rank that is in MPI_Finalize" {
    deadlocks openmpi4 finalized '[0, 1]'
}

@test "a rank that has died" {
    prepare openmpi4 hangs 4
    MPIRUN+=(--enable-recovery)
    start_hang ring
    kill -KILL "${RANK_PIDS[2]}"
    open_gate hang
    look_when "$(blocked 3)"
    check '.verdict == "dead_rank" and .dead == [2] and .deadlock == [] and .ranks[2].state == "ended"'
    assert_grep '^Rank 2 has died' stuck.txt
}

@test "a stopped rank is no deadlock, and stays stopped" {
    deadlocks openmpi4 ring '[0, 1, 2, 3]'
    kill -STOP "${RANK_PIDS[1]}"
    look_when '.ranks[1].state == "stopped"'
    check '.deadlock == [] and .ranks[1].call == "MPI_Recv"'
    process_field "${RANK_PIDS[1]}" 0
    assert_equal "$REPLY" T
}

@test "no alarm: a slow rank, which is shown where it computes" {
    is_healthy openmpi4 slow_rank "($(blocked 3)) and .ranks[3].symbol == \"compute\""
    check '.ranks[3] | .call == null and .state == "computing"'
    assert_grep "^ +3 computing outside MPI, at hangs.c:$(line_of compute) in compute" stuck.txt
}

@test "no alarm: a wildcard that a slow rank may serve" { is_healthy openmpi4 slow_wildcard "$(blocked 3)"; }
@test "no alarm: MPI_Waitany with one request left to hope for" { is_healthy openmpi4 slow_waitany "$(blocked 3)"; }
@test "no alarm: MPI_Sendrecv that has sent" { is_healthy mpich5 slow_sendrecv "$(blocked 3)"; }
@test "no alarm: a slow reduction operator" { is_healthy openmpi4 slow_operation 'any(.ranks[]; .state == "asleep" and .call)'; }
@test "no alarm: a long send" { is_healthy openmpi4 long_send '.ranks[0] | .call == "MPI_Send" and .state == "blocked"'; }
@test "no alarm: a long receive" { is_healthy mpich5 long_recv "$(blocked 4)"; }

@test "no alarm: threads that send later, and the job then ends well" {
    is_healthy openmpi4 slow_thread "$(blocked 4)"
    assert_grep 'another thread of theirs may still call MPI' stuck.txt
    open_gate slow
    finish "$JOB"
}

@test "a job that exchanges messages is making progress" {
    is_healthy openmpi4 exchange '.verdict == "progress" and any(.ranks[]; .state == "passing")'
    assert_grep 'making progress' stuck.txt
}

@test "the job is left as it was: no system call is interrupted, and no code changed" {
    hang openmpi4 sleeper
    look_when "($(blocked 3)) and .ranks[1].symbol == \"sleeper\""
    check ".ranks[1].site | endswith(\":$(line_of epoll)\")"
    before=$(grep ctxt_switches "/proc/${RANK_PIDS[1]}/status")
    look
    assert_equal "$(grep ctxt_switches "/proc/${RANK_PIDS[1]}/status")" "$before"
    # A breakpoint in code would have made a private copy of its page.
    assert_equal "$(awk '/ r-xp / { code = 1 } /^Anonymous/ { sum += code * $2; code = 0 } END { print sum }' \
        "/proc/${RANK_PIDS[0]}/smaps")" 0
}

@test "Fortran's line is the program's, not the binding's" {
    prepare openmpi4 hang_fortran 2
    start_job nice -n 10 "$PROGRAM"
    wait_for grep -q ready job.out
    look_when '.deadlock == [0, 1]'
    check '.ranks[0] | .call == "MPI_Recv" and .peer == 1 and .tag == 17 and (.site | endswith("hang_fortran.f90:9"))'
}

@test "snapshots of two hosts join; one alone proves nothing and calls nobody dead" {
    deadlocks openmpi4 ring '[0, 1, 2, 3]'
    jq -c '.launched = 2 | .ranks |= .[:2]' snapshot.json >a.json
    jq -c '.launched = 2 | .ranks |= .[2:]' snapshot.json >b.json
    "$MPITRACE" stuck --json --from a.json --from a.json >stuck.json
    check '.deadlock == [] and .dead == [] and .unseen == "2-3"'
    "$MPITRACE" stuck --json --from b.json --from - <a.json >stuck.json
    check '.deadlock == [0, 1, 2, 3]'
    jq -c '.from_ms += 5000 | .until_ms += 5000' b.json | "$MPITRACE" stuck --from a.json --from - >stuck.txt
    assert_grep '^Not proven: .* not taken at the same time' stuck.txt
    jq -c '.name = "a\u001b[2J" | .ranks[0].threads[0].symbol = "b\nDeadlock"' a.json | "$MPITRACE" stuck --from - >stuck.txt
    refute_grep $'\e|^Deadlock' stuck.txt
}

@test "bad input names its cause" {
    run -2 "$MPITRACE" stuck
    run -2 "$MPITRACE" stuck --pid x
    run -2 "$MPITRACE" stuck --window 0 name
    echo '{"snapshot": 1}' >bad.json
    run -1 "$MPITRACE" stuck --from bad.json
    assert_match "$output" 'bad.json is not what'
    need root
    unique_copy /bin/sleep
    run -1 "$MPITRACE" stuck "$NAME"
    assert_match "$output" "no process is called '$NAME'"
    start sleeper "$PROGRAM" 60
    wait_for grep -qx "$NAME" "/proc/$PID/comm"
    run -1 "$MPITRACE" stuck --pid "$PID"
    assert_match "$output" 'MPI library'
}
