#!/usr/bin/env bats
# --slurm-job, on a Slurm that each test starts.
load helpers
load hangs
load cluster

setup() {
    common_setup
    start_cluster
    start_slurm
}

# srun_job LABEL NODES GATE ARGUMENT...: starts the prepared program with two ranks on each node, and returns with
# them at that gate, which is in the folder LABEL. Sets JOB, and ID to Slurm's id.
srun_job() {
    mkdir -m 1777 "$1"
    start "$1" "${LOGIN[@]}" "GATE=$WORK/$1" "${OVER_TCP[@]}" \
        srun --mpi=pmix --nodelist "n[1-$2]" --ntasks $((2 * $2)) --ntasks-per-node 2 --job-name "$1" \
        nice -n 10 "$PROGRAM" "${@:4}"
    JOB=$PID
    WORK=$WORK/$1 await_gate "$3" $((2 * $2))
    ID=$("${LOGIN[@]}" squeue --noheader --name "$1" --format %A)
}

@test "traces just that job's processes, to the job's end, and leaves nothing" {
    local other
    prepare openmpi4 ring 1
    srun_job other 1 start 7
    other=$JOB
    srun_job wanted 3 start 25
    lead attach --slurm-job "$ID" --gather -o /var/tmp/out
    assert_equal "$(probed_ranks n1) $(probed_ranks n2 n3)" "2 4"
    # Slurm ends the job's steps with the job, and the results must come all the same.
    kill -STOP "$TRACER"
    touch {wanted,other}/{start,end}.open
    finish "$JOB"
    finish "$other"
    kill -CONT "$TRACER"
    finish "$TRACER"
    OUT=$(disk login /var/tmp/out)
    diff <(ring_pairs 6 25) <(pairs "$OUT"/mpi_trace_task_*.log)
    cmp "$OUT"/mpi_trace_task_*.log "$(disk n1 /var/tmp/out)"/mpi_trace_task_*.log
    assert_equal "$(cat "$OUT"/mpi_trace_?.log | grep -c MPI_Send)" 150
    wait_for queue_is_empty
    no_loader_on n1 n2 n3

    run -1 "${LOGIN[@]}" mpitrace-bpf attach --slurm-job "$ID"
    assert_match "$output" "Slurm job $ID is COMPLETED"
    run -1 "${LOGIN[@]}" mpitrace-bpf attach --slurm-job 999
    assert_match "$output" 'Invalid job id'
}

@test "top and stuck see a whole job, a killed leader leaves nothing, and root reaches a user's job" {
    need jq
    prepare openmpi4 hangs 1
    srun_job hung 2 hang ring
    touch hung/hang.open
    "${LOGIN[@]}" mpitrace-bpf top --slurm-job "$ID" --json --count 1 --interval 0.2 >top.json
    check '[.jobs[].ranks[].host] == ["n1", "n1", "n2", "n2"]' top.json

    lead attach --slurm-job "$ID" -o /var/tmp/out
    assert_equal "$(probed_ranks n1 n2)" 4
    disown
    kill -KILL "$TRACER"
    wait_for no_loader_on n1 n2
    assert_equal "$(probed_ranks n1 n2)" 0

    "${LOGIN[@]}" mpitrace-bpf stuck --slurm-job "$ID" --json --window 0.3 >stuck.json
    check '.deadlock == [0, 1, 2, 3]'
    log_in root
    "${LOGIN[@]}" mpitrace-bpf stuck --slurm-job "$ID" --json --window 0.3 >stuck.json 2>root.err
    check '.deadlock == [0, 1, 2, 3]'
    assert_grep 'reached through ssh' root.err
}

@test "run in a batch script traces the job's steps from their start" {
    prepare openmpi4 ring 1
    start batch "${LOGIN[@]}" "${OVER_TCP[@]}" sbatch --wait --nodes 2 --ntasks-per-node 2 --output tracer.err --wrap \
        "mpitrace-bpf run --slurm-job \$SLURM_JOB_ID -o out -- srun --mpi=pmix $PROGRAM 9"
    finish "$PID"
    diff <(ring_pairs 4 9) <(pairs out/mpi_trace_task_*.log)
}
