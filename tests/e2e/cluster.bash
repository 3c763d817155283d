# A cluster for one test: the login node "login" and the hosts n1, n2 and n3. Each host has network, UTS, PID and
# mount namespaces, an sshd, and its own /dev/shm, /run, /var/log and /var/tmp. WORK is shared, as a home would be.
# Their network is a bridge inside login's namespace, and leads nowhere else.
# shellcheck shell=bash disable=SC2034  # the variables are for the tests

declare -gA HOST_PID
HOSTS=(n1 n2 n3)
# alice may start the agent through sudo, and bob may not.
ALICE=61001
BOB=61002
OVER_TCP=("OMPI_MCA_btl=self,tcp" OMPI_MCA_btl_tcp_if_include=eth0 OMPI_MCA_pml=ob1 OMPI_MCA_osc=^ucx
    OMPI_MCA_mpi_yield_when_idle=1 PMIX_MCA_gds=hash)

write_cluster_files() {
    local user
    mkdir -p "$CLUSTER"/{etc,bin,home/{alice,bob,root}}
    cp "$MPITRACE" "$CLUSTER/bin/mpitrace-bpf"
    ssh-keygen -q -t ed25519 -N '' -f "$CLUSTER/key"
    (
        cd "$CLUSTER/etc" || exit
        printf '%s\n' "root:x:0:0::$CLUSTER/home/root:/bin/sh" "alice:x:$ALICE:$ALICE::$CLUSTER/home/alice:/bin/bash" \
            "bob:x:$BOB:$BOB::$CLUSTER/home/bob:/bin/sh" >passwd
        grep -v '^root:' /etc/passwd >>passwd
        printf '%s:*:19000::::::\n' root alice bob >shadow
        printf '%s\n' "alice:x:$ALICE:" "bob:x:$BOB:" | cat /etc/group - >group
        printf '%s: files\n' passwd group shadow hosts >nsswitch.conf
        printf '%s\n' '127.0.0.1 localhost' '10.77.0.100 login' '10.77.0.1 n1 first' '10.77.0.'{'2 n2','3 n3','4 n4'} >hosts
        printf '%s\n' 'Defaults env_reset, use_pty, secure_path=/usr/local/bin:/usr/bin:/bin' 'root ALL=(ALL) ALL' \
            'alice ALL=(root) NOPASSWD: /usr/local/bin/mpitrace-bpf agent' >sudoers
        chmod 440 sudoers
    )
    printf '%s\n' 'IdentityFile ~/key' 'UserKnownHostsFile /dev/null' "GlobalKnownHostsFile $CLUSTER/known_hosts" \
        'KexAlgorithms curve25519-sha256' >"$CLUSTER/ssh_config"
    echo "* $(<"$CLUSTER/key.pub")" >"$CLUSTER/known_hosts"
    printf '%s\n' "HostKey $CLUSTER/key" "AuthorizedKeysFile $CLUSTER/key.pub" 'StrictModes no' 'UsePAM no' \
        'PasswordAuthentication no' 'KbdInteractiveAuthentication no' 'PidFile none' 'LogLevel ERROR' \
        'SetEnv TMPDIR=/var/tmp' >"$CLUSTER/sshd_config"
    # Login scripts do print things.
    echo 'printf Welcome' >"$CLUSTER/home/alice/.bashrc"
    for user in root:0 "alice:$ALICE" "bob:$BOB"; do
        cp "$CLUSTER/key" "$CLUSTER/home/${user%:*}/"
        chown -R "${user#*:}" "$CLUSTER/home/${user%:*}"
    done
}

# boot NAME: the first process of a host. bash reaps the orphans.
boot() {
    local path
    set -e
    hostname "$1"
    ip link set lo up
    for path in /dev/shm /run /var/log /var/tmp; do mount -t tmpfs none "$path"; done
    chmod 755 /run /var/log
    for path in "$CLUSTER"/etc/*; do mount --bind "$path" "/etc/${path##*/}"; done
    mount --bind "$CLUSTER/ssh_config" /etc/ssh/ssh_config
    mount --bind "$CLUSTER/bin" /usr/local/bin
    mkdir -m 755 /run/sshd
    [[ $1 == login ]] || /usr/sbin/sshd -f "$CLUSTER/sshd_config" -E "$CLUSTER/$1.sshd"
    touch "$CLUSTER/$1.up"
    sleep 900 &
    wait
}

# enter HOST: sets ENTER, so that "${ENTER[@]}" COMMAND... runs there as root, in WORK.
enter() {
    ENTER=(nsenter --target "${HOST_PID[$1]}" --net --uts --mount --wdns="$WORK")
    [[ $1 == login ]] || ENTER+=(--pid)
}

# on HOST COMMAND...
on() { enter "$1" && "${ENTER[@]}" "${@:2}"; }

# daemon HOST COMMAND...: its messages go to cluster/COMMAND-HOST.err.
daemon() {
    enter "$1"
    start "cluster/$2-$1" "${ENTER[@]}" env "SLURM_CONF=$CLUSTER/slurm.conf" "${@:2}"
    disown
}

# log_in USER [NAME=VALUE...]: sets LOGIN, so that "${LOGIN[@]}" COMMAND... is run by USER on the login node.
log_in() {
    enter login
    LOGIN=("${ENTER[@]}" setpriv --reuid "$1" --regid "$1" --clear-groups env -i "HOME=$CLUSTER/home/$1"
        PATH=/usr/local/bin:/usr/bin:/bin TMPDIR=/var/tmp "SLURM_CONF=$CLUSTER/slurm.conf" "${@:2}")
}

start_cluster() {
    local host first
    need root ip /usr/sbin/sshd ssh sudo
    PATH=$PATH:/usr/sbin
    CLUSTER=$WORK/cluster
    chmod 1777 "$WORK"
    write_cluster_files
    first=(env -i "PATH=/usr/sbin:/usr/bin:/sbin:/bin" "CLUSTER=$CLUSTER" bash -c "$(declare -f boot); boot \$0")
    start login unshare --net --uts --mount "${first[@]}" login
    HOST_PID[login]=$PID
    disown
    for host in "${HOSTS[@]}"; do
        start "$host" unshare --net --uts --mount --pid --fork --mount-proc "${first[@]}" "$host"
        HOST_PID[$host]=$PID
        disown
    done
    wait_for test -e "$CLUSTER/login.up"
    on login ip -batch - <<<$'link add switch type bridge\naddr add 10.77.0.100/24 dev switch\nlink set switch up'
    for host in "${HOSTS[@]}"; do
        wait_for test -e "$CLUSTER/$host.up"
        HOST_PID[$host]=$(descendants "${HOST_PID[$host]}" | sed -n 1p)
        on login ip link add "to-$host" up master switch type veth peer name eth0 netns "${HOST_PID[$host]}"
        on "$host" ip -batch - <<<"addr add 10.77.0.${host#n}/24 dev eth0"$'\nlink set eth0 up'
    done
    log_in alice
}

# cluster_job LIBRARY PROGRAM: like prepare, for two ranks on each of JOB_HOSTS (all unless set), over TCP.
cluster_job() {
    local hosts=${JOB_HOSTS:-n1 n2 n3} launcher
    prepare "$1" "$2" 1
    read -ra hosts <<<"$hosts"
    case $1 in
    openmpi*)
        launcher=$TEST_PREFIX/openmpi5/bin/mpirun
        [[ $1 == openmpi5 ]] || launcher=mpirun.openmpi
        printf '%s slots=2\n' "${hosts[@]}" >hostfile
        MPIRUN=("$launcher" --hostfile hostfile --bind-to none --mca mpi_yield_when_idle 1 --mca btl "self,tcp"
            --mca btl_tcp_if_include eth0 --mca pml "${PML:-ob1}" --mca osc ^ucx)
        [[ -z ${GATE-} ]] || MPIRUN+=(-x "GATE=$GATE")
        ;;
    mpich5) # over TCP, MPICH 4.0 mostly hangs in MPI_Finalize, also untraced
        printf '%s:2\n' "${hosts[@]}" >hostfile
        MPIRUN=("$TEST_PREFIX/mpich5/bin/mpiexec.hydra" -f hostfile -genv MPIR_CVAR_CH4_NETMOD ofi -genv FI_PROVIDER tcp
            ${GATE:+-genv GATE "$GATE"})
        ;;
    esac
    MPIRUN=(timeout -k 5 120 "${MPIRUN[@]}")
}

start_cluster_job() {
    start job "${LOGIN[@]}" "${MPIRUN[@]}" nice -n 10 "$PROGRAM" "$@"
    JOB=$PID
}

# lead ARGUMENT...: like start_tracer, on the login node.
lead() {
    start tracer "${LOGIN[@]}" mpitrace-bpf "$@"
    TRACER=$PID
    await_ready "$TRACER" tracer.err
}

# disk HOST PATH: prints where that host's PATH is seen from here.
disk() { echo "/proc/${HOST_PID[$1]}/root$2"; }

# processes_on HOST NAME: prints the ids, as they are here, of the host's processes of that name.
processes_on() {
    local pid
    for pid in $(pgrep --ns "${HOST_PID[$1]}" --nslist pid -x "$2"); do ended "$pid" || echo "$pid"; done
}

no_loader_on() {
    local host
    for host; do [[ -z $(processes_on "$host" mpitrace-bpf) ]] || return; done
}

# pairs FILE: prints a summary's hosts, ranks, counts and bytes.
pairs() { awk 'NR > 1 { print $1, $2, $3, $4, $7, $8 }' "$1"; }

# ring_pairs RANKS ROUNDS: prints the same for tests/programs/ring.c, with two ranks on each host.
ring_pairs() {
    local rank next
    for ((rank = 0; rank < $1; rank++)); do
        next=$(((rank + 1) % $1))
        echo "n$((rank / 2 + 1)) $rank n$((next / 2 + 1)) $next $2 $(($2 * 64))"
    done
}

# start_slurm: munged on every node, slurmctld on login, and slurmd on the hosts. SLURM_SETTINGS adds lines.
start_slurm() {
    local host
    need /usr/sbin/slurmctld /usr/sbin/slurmd /usr/sbin/munged srun
    (umask 077 && head -c 128 /dev/urandom >"$CLUSTER/munge.key")
    cat >"$CLUSTER/slurm.conf" <<END
ClusterName=test
SlurmctldHost=login
SlurmUser=root
StateSaveLocation=/var/tmp/state
SlurmdSpoolDir=/var/tmp/spool
TmpFS=/var/tmp
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
SlurmdParameters=config_overrides
MailProg=/bin/true
ReturnToService=2
${SLURM_SETTINGS-}
NodeName=n[1-3] CPUs=4 RealMemory=1000
PartitionName=all Nodes=ALL Default=YES
END
    for host in login "${HOSTS[@]}"; do
        mkdir -m 755 "$(disk "$host" /run/munge)"
        daemon "$host" munged --foreground --force --key-file "$CLUSTER/munge.key" --seed-file /var/tmp/seed
        wait_for test -S "$(disk "$host" /run/munge/munge.socket.2)"
    done
    daemon login slurmctld -D
    wait_for grep -qs 'Running as primary' "$CLUSTER/slurmctld-login.err"
    for host in "${HOSTS[@]}"; do
        daemon "$host" slurmd -D
    done
    wait_for nodes_are_idle
}

nodes_are_idle() { [[ $("${LOGIN[@]}" sinfo --noheader --format '%D %t') == "3 idle" ]]; }
queue_is_empty() { [[ -z $("${LOGIN[@]}" squeue --noheader) ]]; }

# probes_in PID: prints how many bytes of the process's MPI library differ from its file.
probes_in() {
    local range offset path
    read -r range _ offset _ _ path < <(grep -m 1 ' r-xp .*/libmpi\.so' "/proc/$1/maps")
    { cmp -l -i "$((0x${range%-*})):$((0x$offset))" -n "$((0x${range#*-} - 0x${range%-*}))" "/proc/$1/mem" "$path" || true; } | wc -l
}

# probed_ranks HOST...: prints how many of the prepared program's processes there have probes.
probed_ranks() {
    local host pid count=0
    for host; do
        for pid in $(processes_on "$host" "$NAME"); do (($(probes_in "$pid") == 0)) || count=$((count + 1)); done
    done
    echo "$count"
}
