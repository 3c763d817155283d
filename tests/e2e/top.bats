#!/usr/bin/env bats
# top, on the job "paced" of tests/programs/hangs.c.

load helpers
load hangs

setup() {
    common_setup
    need jq
}

teardown() {
    [[ ! -S $WORK/tmux ]] || terminal kill-server || true
    common_teardown
}

terminal() { tmux -S "$WORK/tmux" -f /dev/null "$@"; }

# frames FILTER: whether jq finds it true of the list of all frames so far.
frames() { jq -se "$1" top.out >/dev/null 2>&1; }

await_frames() { wait_for frames "$1" || fail "last frame: $(tail -n 1 top.out)"; }

# watch_paced LIBRARY: returns when all its messages have been counted.
watch_paced() {
    prepare "$1" hangs 4
    start_hang paced
    start top "$MPITRACE" top "$NAME" --json --interval 0.2
    await_frames '.[-1].jobs[0].ranks | length == 4 and all(.calls_per_s == 0)'
    open_gate hang
    await_gate slow 1
    await_frames '.[-1].jobs[0].ranks[1].age_s > 0.5'
    kill -TERM "$PID"
    finish "$PID"
    jq -s . top.out >frames.json
}

# total PATH: prints the sum of a rate over all frames.
total() { jq "[.[] | .interval_s * (.jobs[0] | $1)] | add | round" frames.json; }

adds_up() {
    watch_paced "$1"
    assert_equal "$(total '.ranks[0].sent_per_s') $(total '.ranks[1].received_per_s')" '800000 800000'
    assert_equal "$(total '.functions[] | select(.name == "MPI_Send").calls_per_s')" 200
    assert_equal "$(total '.pairs[] | select(.src == 0 and .dst == 1).messages_per_s')" 200
    assert_equal "$(total '.pairs[].bytes_per_s')" 800000
    check '.[-1].jobs[0].ranks | map([.call, .peer]) == [[null, null], ["MPI_Recv", 0], ["MPI_Recv", 3], [null, null]]' frames.json
    # Rank 3 has made no call, so for all that top knows it is inside an older one.
    check '.[-1].jobs[0].ranks | .[0].mpi_percent == 0 and .[3].mpi_percent == null and .[2].age_s > 1.4' frames.json
    check '[.[].jobs[0].ranks[2].mpi_percent | numbers] | sort | .[length / 2 | floor] > 90' frames.json
}

@test "the rates add up to what the job sent, on Open MPI" { adds_up openmpi4; }
@test "the rates add up to what the job sent, on MPICH" { adds_up mpich5; }

@test "polls that find nothing are time in MPI, or the share is marked as too low" {
    hang openmpi4 polling
    start top "$MPITRACE" top "$NAME" --json --interval 0.3
    await_frames 'length > 4'
    frames 'any(.[].jobs[0].functions[]; .name == "(failed polls)" and .calls_per_s > 0)
            or any(.[].jobs[0].ranks[]; .partial)'
    frames '[.[2:][].jobs[0].ranks[] | .partial or .mpi_percent > 20] | map(select(.)) | length > 6'
}

@test "without a terminal it prints blocks, writes no files, and ends with its reader" {
    hang openmpi4 exchange
    mkdir logs
    MPITRACER_LOG_DIR=$WORK/logs "$MPITRACE" top "$NAME" --count 2 --interval 0.3 >top.out
    assert_equal "$(grep -c '^mpitrace-bpf top ' top.out) $(grep -c "^$NAME: 4 of 4 ranks, Open MPI" top.out)" '2 2'
    assert_grep '^MPI_Recv .* [0-3]->[0-3] ' top.out
    refute_grep $'\e' top.out
    assert_equal "$(ls logs)" ''
    timeout 60 "$MPITRACE" top "$NAME" --interval 0.2 | head -n 1
    assert_equal "${PIPESTATUS[0]}" 0
}

@test "it takes up jobs that start later, keeps them apart, and outlives them" {
    need root
    start top "$MPITRACE" top --env "GATE=$WORK" --json --interval 0.2
    top=$PID
    await_frames '.[-1].jobs == []'
    prepare openmpi4 hangs 2
    GATE=$WORK start first "${MPIRUN[@]}" "$PROGRAM" none
    first=$NAME
    prepare mpich5 hangs 3
    GATE=$WORK start_job "$PROGRAM" none
    await_frames ".[-1].jobs | map([(.ranks | length), .name]) | sort == [[2, \"$first\"], [3, \"$NAME\"]]"
    open_gate hang
    finish "$JOB"
    await_frames '.[-1].jobs == []'
    kill -INT "$top"
    finish "$top"
}

@test "a rank that was inside MPI_Init when top came is shown, though it makes no call" {
    prepare openmpi4 hangs 2
    start_held_in_init "$PROGRAM" none
    start top "$MPITRACE" top "$NAME" --json --interval 0.2
    await_frames 'length > 0'
    touch go
    await_frames '.[-1].jobs | map([.ranks[].rank]) == [[0, 1]]'
}

shows() { terminal capture-pane -p >screen && grep -Eq -- "$1" screen; }
await_screen() { WAIT_TIMEOUT=30 wait_for shows "$1" || fail "$(<screen)"; }
has_order() { shows RANK && [[ $(awk '/^ +[0-3] +[0-9]+ / { printf $1 }' screen) =~ ^$1$ ]]; }
await_order() { WAIT_TIMEOUT=30 wait_for has_order "$1" || fail "$(<screen)"; }

@test "in a terminal: sorting, help, pause, scrolling and quitting" {
    need tmux
    prepare openmpi4 hangs 4
    start_hang paced
    terminal new-session -d -x 80 -y 24 \
        "stty -g >before; '$MPITRACE' top $NAME --interval 0.2; echo \"status \$?\"; stty -g >after; echo over; sleep 60"
    await_screen "^$NAME: 4 of 4 ranks"
    open_gate hang
    await_gate slow 1
    await_screen "^ +2 +[0-9]+ +(100|9[0-9])\.[0-9] .* [0-9.]+ s +3 MPI_Recv$"
    await_screen '^ +1 .* [0-9.]+ s +0 MPI_Recv$'
    await_order 0123
    terminal send-keys r
    await_order 3210
    terminal send-keys a
    await_order 2103
    terminal send-keys m
    await_order '(12|21)03'
    terminal send-keys h
    await_screen 'sort by rank, MPI%'
    terminal send-keys q Space
    await_screen PAUSED
    cp screen paused
    sleep 0.6
    shows PAUSED
    diff paused screen
    terminal send-keys Space r
    terminal resize-window -x 50 -y 5
    await_screen 'sorted by rank  more'
    terminal send-keys End
    await_order 23
    terminal resize-window -x 80 -y 24
    terminal send-keys q
    await_screen '^over'
    assert_grep '^status 0' screen
    refute_grep RANK screen
    diff before after
}

@test "bad input names its cause" {
    for arguments in '--interval 0' '--count 0' '--sort name' '--pid x' '--env x' 'two names'; do
        # shellcheck disable=SC2086  # the words are to be split
        run -2 "$MPITRACE" top $arguments
    done
    need root
    run -1 "$MPITRACE" top --pid 2147483647
    assert_match "$output" 'there is no process 2147483647'
}
