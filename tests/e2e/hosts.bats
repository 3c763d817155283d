#!/usr/bin/env bats
# attach, run, top and stuck on many hosts, through ssh.
load exact
load hangs
load cluster

setup() {
    common_setup
    start_cluster
}

# lead_to_end STATUS ARGUMENT...
lead_to_end() {
    start tracer "${LOGIN[@]}" mpitrace-bpf "${@:2}"
    finish "$PID" "$1"
}

# gather_here: makes out/ the login node's own folder /var/tmp/out.
gather_here() { ln -s "$(disk login /var/tmp/out)" out; }

@test "the summary lands on rank 0's host and here, logs stay on their hosts, and an unused host stops too" {
    JOB_HOSTS="n1 n2" cluster_job openmpi4 ring
    lead attach "$NAME" --hosts 'n[1-3]'
    start_cluster_job 25
    finish "$JOB"
    finish "$TRACER"
    no_alarm
    assert_grep ": 4 of 4 ranks on 2 hosts, 300 calls, 0 lost" tracer.err
    diff <(ring_pairs 4 25) <(pairs mpi_trace_task_*.log)
    cmp mpi_trace_task_*.log "$(disk n1 /var/log)"/mpi_trace_task_*.log
    assert_equal "$(stat -c %u mpi_trace_task_*.log "$(disk n1 /var/log)"/mpi_trace_task_*.log | xargs)" "$ALICE $ALICE"
    assert_equal "$(find "$(disk n2 /var/log/)" "$(disk n3 /var/log/)" "$(disk login /var/tmp/)" -mindepth 1)" ""
    assert_match "$(LC_ALL=C ls -A "$(disk n2 /dev/shm)")" $'^mpi_trace_[0-9]{10}_n2.mpitrace\nmpi_trace_2.log\nmpi_trace_3.log$'
    assert_equal "$(find . -maxdepth 1 -name 'mpi_trace_?.log' -o -name '*.mpitrace')" ""
    no_loader_on n1 n2 n3
}

@test "LAMMPS over TCP on three hosts equals Open MPI's monitoring, and the gathered files are one input" {
    need lmp "$MELT" jq
    PML=ob1,monitoring cluster_job openmpi4 ring
    sed 's/^run.*/run 20/' "$MELT" >in.melt
    lead_to_end 0 run --hostfile hostfile --gather -o /var/tmp/out -- "${MPIRUN[@]}" "${MONITOR[@]}" \
        lmp -in in.melt -log none -screen none
    gather_here
    equals_monitoring 12
    cmp out/mpi_trace_5.log "$(disk n3 /var/tmp/out/mpi_trace_5.log)"
    "$MPITRACE" report --json out/ >report.json
    check '[.ranks[].host] == ["n1", "n1", "n2", "n2", "n3", "n3"] and .unmatched_messages == 0' report.json
    "$MPITRACE" merge out/ -o merged
    diff <(pairs merged/mpi_trace_task_*.log) <(pairs out/mpi_trace_task_*.log)
}

@test "rows and summary are exact across hosts that share the folder, with one origin" {
    cluster_job openmpi4 traffic
    lead_to_end 0 run --hosts n1,n2,n3 --gather -o out -- "${MPIRUN[@]}" "$PROGRAM" point-to-point ignored-statuses collectives
    no_alarm
    check_rows out 6 --hosts n1 n1 n2 n2 n3 n3
    assert_equal "$(find out -mindepth 1 | wc -l)" 10
}

@test "a host that comes late to a shared folder takes the others' logs for its job's" {
    printf '%s\n' '#!/bin/sh' "case \"\$*\" in *' n2 '*) until [ -e out/mpi_trace_1.log ]; do sleep 0.1; done; esac" \
        'exec ssh "$@"' >late-ssh
    chmod +x late-ssh
    GATE=$WORK JOB_HOSTS="n1 n2" cluster_job openmpi4 ring
    start_cluster_job 4
    await_gate start 4
    start tracer "${LOGIN[@]}" mpitrace-bpf attach "$NAME" --hosts n1,n2 --ssh ./late-ssh -o out
    wait_for grep -q 'n1: tracing' tracer.err
    open_gate start
    await_ready "$PID" tracer.err
    open_gate end
    finish "$PID"
    assert_equal "$(cd out && echo mpi_trace_?.log)" "$(echo mpi_trace_{0..3}.log)"
    assert_equal "$(find out -mindepth 1 ! -type f)" ""
}

@test "hosts whose wall clocks are wrong still give times from one origin" {
    gcc -shared -fPIC -o skew.so "$ROOT/tests/programs/wrong_clock.c"
    # shellcheck disable=SC2016  # for the hosts' shell
    printf '%s\n' '#!/bin/sh' 'export CLOCK_AHEAD_S=$(($(hostname | tr -d n) * 40 - 80))' \
        "LD_PRELOAD=$WORK/skew.so exec mpitrace-bpf \$1" >skewed
    chmod +x skewed
    cluster_job openmpi4 ring
    log_in root
    lead attach "$NAME" --hosts n1,n2,n3 --remote-program "$WORK/skewed" -o out
    log_in alice
    start_cluster_job 1
    finish "$JOB"
    finish "$TRACER"
    assert_equal "$(awk 'FNR > 1 && ($3 < 0 || $3 > 30)' out/mpi_trace_?.log)" ""
    assert_equal "$(awk 'FNR > 1 && $5 >= 0 && $5 < 30 { print $2 }' out/mpi_trace_task_*.log | sort -u | xargs)" "0 1 2 3 4 5"
}

# run_takes_its_own LIBRARY
run_takes_its_own() {
    JOB_HOSTS="n1 n2" cluster_job "$1" ring
    mkdir -m 1777 other
    start other "${LOGIN[@]}" ssh n2 env "GATE=$WORK/other" "$PROGRAM"
    WORK=$WORK/other await_gate start 1
    lead_to_end 3 run --hostfile hostfile -o out -- bash -c '"$@" && exit 3' - "${MPIRUN[@]}" "$PROGRAM" 2
    diff <(ring_pairs 4 2) <(pairs out/mpi_trace_task_*.log)
    assert_equal "$(grep -c ': tracing ' tracer.err)" 2
}

@test "run traces its own ranks alone and exits with the command's status, on MPICH" { run_takes_its_own mpich5; }
@test "and on Open MPI 5" { run_takes_its_own openmpi5; }

@test "with --follow each job gets its summary and its folder, and settings reach the hosts as text" {
    local folder=$'/var/tmp/o u\'t;$(touch x)' rounds
    JOB_HOSTS="n1 n2" cluster_job openmpi4 ring
    log_in alice MPITRACER_LOG_PREFIX=mine
    lead attach "$NAME" --hosts n1,n2,first --follow --gather -o "$folder"
    assert_grep '(first|n1) is the same host as (n1|first)' tracer.err
    for rounds in 1 2; do
        start_cluster_job "$rounds"
        finish "$JOB"
    done
    wait_for grep -q 'gathered: .*_job_' tracer.err
    stop_tracer
    diff <(ring_pairs 4 1) <(pairs "$(disk login "$folder")"/mpi_trace_task_*.log)
    diff <(ring_pairs 4 2) <(pairs "$(disk login "$folder")"/mine_job_*/mpi_trace_task_*.log)
    cmp "$(disk n2 "$folder")"/mine_job_*/mine_3.log "$(disk login "$folder")"/mine_job_*/mine_3.log
    assert_equal "$(find . -name x)" ""
}

@test "this host needs no ssh, --summary-only is exact, and --no-logs writes no summary" {
    JOB_HOSTS="n1 n2" cluster_job openmpi4 ring
    enter n1
    local as_alice=("${ENTER[@]}" env -i PATH=/usr/local/bin:/usr/bin:/bin TMPDIR=/var/tmp "SUDO_UID=$ALICE" "SUDO_GID=$ALICE")
    echo 'Match host n1' $'\n' 'ProxyCommand false' >>"$CLUSTER/ssh_config"
    "${as_alice[@]}" mpitrace-bpf run --hosts n1,n2 --summary-only -o out -- "${MPIRUN[@]}" "$PROGRAM" 6
    diff <(ring_pairs 4 6) <(pairs out/mpi_trace_task_*.log)
    assert_equal "$(stat -c %u out out/* | sort -u)" "$ALICE"
    "${as_alice[@]}" mpitrace-bpf run --hosts localhost --no-logs -o bare -- "${MPIRUN[@]}" "$PROGRAM" 1
    assert_match "$(ls bare)" '^mpi_trace_[0-9]+_n1.mpitrace$'
}

@test "stuck finds a cycle that crosses hosts, and top shows the whole job" {
    need jq
    GATE=$WORK JOB_HOSTS="n1 n2" cluster_job openmpi4 hangs
    start_cluster_job ring
    await_gate hang 4
    start top "${LOGIN[@]}" mpitrace-bpf top "$NAME" --hosts 'n[1-3]' --json --interval 0.3
    wait_for top_shows '[.jobs[].ranks[].host] == ["n1", "n1", "n2", "n2"]'
    open_gate hang
    wait_for top_shows '[.jobs[].ranks[] | [.call, .peer]] == [1, 2, 3, 0 | ["MPI_Recv", .]] and .silent_hosts == []'
    on login ip link set to-n2 down
    wait_for top_shows '.silent_hosts == ["n2"] and [.jobs[].ranks[].rank] == [0, 1]'
    on login ip link set to-n2 up
    kill -INT "$PID"
    finish "$PID"
    no_loader_on n1 n2 n3

    "${LOGIN[@]}" mpitrace-bpf stuck "$NAME" --hosts 'n[1-3]' --json --window 0.3 >stuck.json
    check '.deadlock == [0, 1, 2, 3] and [.ranks[].peer] == [1, 2, 3, 0]'
    "${LOGIN[@]}" mpitrace-bpf stuck "$NAME" --hosts n1 --json --window 0.3 >stuck.json
    check '.deadlock == []'

    lead attach "$NAME" --hosts n2 --last 5 --stuck-after 0.5 -o out
    kill -USR1 "$TRACER"
    wait_for grep -q 'n2: the flight recorder wrote.*SIGUSR1' tracer.err
    wait_for grep -q 'n2: .*3 in MPI_Recv from rank 0' tracer.out
    stop_tracer
}

# Were the looks not to overlap, ranks that take turns at computing would seem to wait for each other.
@test "stuck keeps each host's window open until the slowest host has opened its own" {
    need jq
    GATE=$WORK JOB_HOSTS="n1 n2" cluster_job openmpi4 hangs
    start_cluster_job ring
    await_gate hang 4
    printf '%s\n' '#!/bin/sh' 'case "$*" in *" n2 "*)' \
        '    { until [ -e go ]; do sleep 0.05; done; cat; } | ssh "$@" | cat ;;' '*) exec ssh "$@" ;; esac' >slow-ssh
    chmod +x slow-ssh
    start stuck "${LOGIN[@]}" mpitrace-bpf stuck "$NAME" --hosts n1,n2 --ssh ./slow-ssh --json --window 0.1
    wait_for watches_threads n1
    sleep 1
    watches_threads n1
    touch go
    finish "$PID"
    check '.ranks | length == 4' stuck.out
}

# An agent, its worker and the worker's helper.
watches_threads() { (($(descendants "$(processes_on "$1" sudo | sed -n 1p)" | wc -l) >= 3)); }

top_shows() { tail -n 1 top.out | jq -se ".[0] | $1" >/dev/null 2>&1; }
