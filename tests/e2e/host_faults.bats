#!/usr/bin/env bats
# Hosts that cannot be reached, die or are cut off, and a leader that is interrupted or killed.
load helpers
load cluster

setup() {
    common_setup
    start_cluster
}

# trace_ring OPTION...: returns with six traced ranks that have made five rounds, and stand at the gate "end".
trace_ring() {
    GATE=$WORK cluster_job openmpi4 ring
    start_cluster_job 5
    await_gate start 6
    lead attach "$NAME" --hosts 'n[1-3]' --gather -o /var/tmp/out "$@"
    open_gate start
    await_gate end 6
    assert_equal "$(probed_ranks n1 n2 n3)" 6
    OUT=$(disk login /var/tmp/out)
}

# left_clean HOST...: no loader and no probe is there, and the logs are whole.
left_clean() {
    local host
    wait_for no_loader_on "$@"
    assert_equal "$(probed_ranks "$@")" 0
    for host; do
        assert_equal "$(cat "$(disk "$host" /var/tmp/out)"/mpi_trace_?.log | grep -c MPI_Send)" 10
    done
}

job_ends_well() {
    open_gate end
    finish "$JOB"
    assert_equal "$(grep -c ': 5 rounds' job.out)" 6
}

# n3's messages to rank 0 are counted by their receiver, and those inside n3 by nobody.
n3_is_named_and_the_rest_kept() {
    kill -INT "$TRACER"
    finish "$TRACER" 1
    assert_grep '1 of 3 hosts failed: n3$' tracer.err
    assert_grep 'no host reported rank 4-5' tracer.err
    diff <(ring_pairs 6 5 | grep -v '^n3 4' | sed 's/n3/unknown/') <(pairs "$OUT"/mpi_trace_task_*.log)
    assert_equal "$(cd "$OUT" && echo mpi_trace_?.log)" "$(echo mpi_trace_{0..3}.log)"
    left_clean n1 n2
}

@test "Ctrl-C gives whole files, and leaves no loader and no probe" {
    trace_ring
    kill -INT -- "-$TRACER"
    finish "$TRACER"
    no_loader_on n1 n2 n3
    left_clean n1 n2 n3
    diff <(ring_pairs 6 5) <(pairs "$OUT"/mpi_trace_task_*.log)
    job_ends_well
}

@test "a second Ctrl-C gives up on a host that does not answer" {
    trace_ring --host-timeout 10m
    on login ip link set to-n3 down
    kill -INT "$TRACER"
    wait_for test -e "$OUT/mpi_trace_1.log" -a -e "$OUT/mpi_trace_3.log"
    sleep 1 # sooner, it would count as the same one
    n3_is_named_and_the_rest_kept
}

@test "a leader that is killed leaves no loader and no probe" {
    trace_ring --host-timeout 10m
    disown
    kill -KILL "$TRACER"
    left_clean n1 n2 n3
    job_ends_well
}

@test "a host that is cut off is named, stops its loader by itself, and the others' results are kept" {
    trace_ring --host-timeout 5
    on login ip link set to-n3 down
    wait_for grep -q 'error: n3: lost: no answer for 5 s' tracer.err
    left_clean n3
    assert_equal "$(probed_ranks n1 n2)" 4
    n3_is_named_and_the_rest_kept
    on login ip link set to-n3 up
    job_ends_well
}

@test "a host that dies is named, and the others' results are kept" {
    trace_ring
    # mpirun would end the other ranks, and race with the checks.
    kill -STOP "$(pids_of "$JOB" mpirun.openmpi)"
    kill -KILL "${HOST_PID[n3]}"
    wait_for grep -q 'error: n3: lost' tracer.err
    n3_is_named_and_the_rest_kept
}

@test "a loader that is killed is named" {
    trace_ring
    kill -KILL "$(pids_of "$(pgrep -P "$(processes_on n3 sudo)")" mpitrace-bpf | sed -n 1p)"
    wait_for grep -q 'error: n3: its loader died (Killed)' tracer.err
    n3_is_named_and_the_rest_kept
    job_ends_well
}

@test "hosts that cannot be reached are named with the cause, and the others are traced" {
    JOB_HOSTS=n1 cluster_job openmpi4 ring
    on login ip route add unreachable 10.77.0.4
    on login ip link set to-n3 down
    lead attach "$NAME" --hosts n1,bob@n2,n3,n4,n5 --host-timeout 5 -o out
    assert_grep 'ready on 1 of 5 hosts' tracer.err
    assert_grep 'error: bob@n2: cannot start there: sudo: a password is required.*without a password' tracer.err
    assert_grep 'error: n3: cannot start there: .*(no answer for 5 s|No route to host)' tracer.err
    assert_grep 'error: n4: cannot start there: .*No route to host' tracer.err
    assert_grep 'error: n5: cannot start there: .*Could not resolve' tracer.err
    start_cluster_job 3
    finish "$JOB"
    finish "$TRACER" 1
    diff <(ring_pairs 2 3) <(pairs out/mpi_trace_task_*.log)
}

@test "run starts nothing when no host is ready" {
    run -1 "${LOGIN[@]}" mpitrace-bpf run --hosts n1 --remote-program /opt/absent -- touch started
    assert_match "$output" 'n1: cannot start there: /opt/absent was not found.*--remote-program'
    run -1 "${LOGIN[@]}" mpitrace-bpf run --hosts n1 -o /proc/out -- touch started
    assert_match "$output" 'cannot write to the folder /proc/out on this host'
    [[ ! -e started ]]
}

@test "under sudo, ssh runs as the caller, and the hostfile is read as the caller" {
    log_in root "SUDO_UID=$BOB" "SUDO_GID=$BOB"
    printf '#!/bin/sh\nid -u >uid\n' >not-ssh
    chmod +x not-ssh
    run -1 "${LOGIN[@]}" mpitrace-bpf stuck x --hosts n1 --ssh ./not-ssh
    assert_equal "$(<uid)" "$BOB"
    (umask 077 && echo n1 >private)
    run -2 "${LOGIN[@]}" mpitrace-bpf stuck x --hostfile private
    assert_match "$output" 'private: Permission denied'
}

@test "bad options are usage errors, and reach no host" {
    local line
    while IFS='|' read -r line message; do
        read -ra words <<<"$line"
        run -2 "${LOGIN[@]}" mpitrace-bpf "${words[@]}"
        assert_match "$output" "$message"
    done <<'END'
attach x --hosts=-v|not a host name
attach x --hosts n[3-1]|not a range
attach x --hosts ,|names no host
attach x --hostfile absent|absent: No such file
attach x --gather|need --hosts
attach --pid 1 --hosts n1|in place of --pid
attach x --hosts n1 --ignore MPI_Nothing|MPITRACER_IGNORE
attach x --hosts n1 --host-timeout 0|--host-timeout takes
top --slurm-job x|takes a job's id
top --slurm-job 1 --hosts n1|leave out --hosts
top --slurm-job 1 --env A=b|leave out --env
END
}

@test "more hosts than connect at once all answer, with a soft limit of 64 descriptors" {
    # Each is only a host name of its own, in n1.
    # shellcheck disable=SC2016
    printf '%s\n' '#!/bin/bash' 'while [[ $1 == -* ]]; do shift; done' \
        'exec unshare --uts sh -c "hostname $1; ${*:2}"' >many-ssh
    chmod +x many-ssh
    run -1 on n1 prlimit --nofile=64: /usr/local/bin/mpitrace-bpf stuck absent --hosts 'h[001-150]' --ssh ./many-ssh
    assert_equal "$output" "mpitrace-bpf: error: found no such MPI process on 150 hosts; name the ranks' program, not their launcher"
    no_loader_on n1
}
