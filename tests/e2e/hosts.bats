#!/usr/bin/env bats
# attach, run, top and stuck on many hosts, through ssh.
load helpers
load cluster

setup() {
    common_setup
    start_cluster
}

@test "the summary lands on rank 0's host and here, and the logs stay on their hosts" {
    cluster_job openmpi4 ring
    lead attach "$NAME" --hosts 'n[1-3]'
    start_cluster_job 25
    finish "$JOB"
    finish "$TRACER"
    cat tracer.err >&3
    diff <(ring_pairs 6 25) <(pairs mpi_trace_task_*.log)
    cmp mpi_trace_task_*.log "$(disk n1 /var/log)"/mpi_trace_task_*.log
}
