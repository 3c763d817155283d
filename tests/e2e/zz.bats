#!/usr/bin/env bats
# The prolog and epilog under a real Slurm.
# shellcheck disable=SC2153  # prepare sets PROGRAM

load helpers
load cluster

@test "a job that asks is traced on all its nodes from its start, and its recordings merge" {
    local script
    prepare openmpi4 ring 1
    start_cluster
    echo "TRACE_DIR=$WORK/traces" >defaults
    for script in prolog epilog; do
        printf '#!/bin/sh\nMPITRACE_DEFAULTS=%s exec %s\n' "$WORK/defaults" "$ROOT/scripts/slurm/$script" >$script
        chmod 755 $script
    done
    SLURM_SETTINGS="Prolog=$WORK/prolog"$'\n'"Epilog=$WORK/epilog" start_slurm
    start job "${LOGIN[@]}" "${OVER_TCP[@]}" srun --mpi=pmix --comment=mpitrace --nodes 3 --ntasks-per-node 2 "$PROGRAM" 25
    WAIT_TIMEOUT=15 finish "$PID" || { ps -eLo pid,tid,stat,wchan:20,etimes,args | grep -v "\["; tail traces/1/*/tracer.messages cluster/slurm*.err; false; }
    wait_for queue_is_empty
    no_loader_on "${HOSTS[@]}"
    run -0 "${LOGIN[@]}" mpitrace-bpf merge traces/1/* -o job
    assert_match "$output" "joined 6 of 6 ranks from 3 hosts"
    assert_equal "$(pairs job/mpi_trace_task_*.log)" "$(ring_pairs 6 25)"
    assert_equal "$("$MPITRACE" report --json job | jq -c '[.matching.matched, .matching.by_time]')" "[150,0]"
}
