#!/usr/bin/env bats
# A tracer run by root among the jobs of two ordinary users.
load helpers

ANN=61001 BOB=61002

# job_of UID RANKS [VARIABLE=VALUE...] COMMAND...: starts it as that user, and sets PID.
job_of() {
    mpi_launcher "${LIBRARY:-openmpi4}" "$2"
    start "job$1" setpriv --reuid "$1" --regid "$1" --clear-groups env HOME="$WORK/shared" TMPDIR="$WORK/shared" \
        "${MPIRUN[@]}" env "${@:3}"
}

as() { setpriv --reuid "$1" --regid "$1" --clear-groups "${@:2}"; }

setup() {
    common_setup
    need root setpriv
    mkdir -m 1777 shared
    # Without the sticky bit, the kernel's own protection of links is out of play.
    mkdir -m 777 out
    echo precious >victim
}

# The tracer's default folders are stand-ins here, in a mount namespace of its own.
start_with_own_defaults() {
    mkdir -m 1777 shm log
    # shellcheck disable=SC2016
    start tracer unshare -m sh -c 'mount --bind shm /dev/shm && mount --bind log /var/log && exec "$@"' - \
        "$MPITRACE" "$@"
    TRACER=$PID
    await_ready "$TRACER" tracer.err
}

@test "nothing is written through a planted link, FIFO or file" {
    prepare openmpi4 steady 2
    local planter second
    for planter in "$BOB" "$ANN"; do
        rm -rf out/* && echo precious >out/hard && ln out/hard out/mpi_trace_2.log
        as "$planter" ln -s "$WORK/victim" out/mpi_trace_0.log
        as "$planter" mkfifo out/mpi_trace_1.log
        chown "$planter" out/hard
        for ((second = EPOCHSECONDS; second < EPOCHSECONDS + 40; second++)); do
            printf '%(%m%d%H%M%S)T\n' "$second"
        done | sed "s/.*/mpi_trace_task_&.log\nmpi_trace_&_$HOSTNAME.mpitrace\nmpi_trace_job_&/" |
            (cd out && as "$planter" xargs -n 1 ln -s "$WORK/victim")
        start_tracer attach "$NAME" -o out
        job_of "$ANN" 3 "$PROGRAM"
        finish "$PID"
        finish "$TRACER"
        assert_equal "$(cat victim out/hard | xargs)" "precious precious"
        assert_equal "$(stat -c %u victim)" 0
        assert_equal "$(find out -type f -name 'mpi_trace_[0-2].log' -uid "$ANN" -exec cat {} + | grep -c Allreduce)" 30
        [[ $planter == "$ANN" ]] || [[ -L out/mpi_trace_0.log && -p out/mpi_trace_1.log ]]
    done
}

@test "-o does not lead through another user's link" {
    mkdir private
    as "$BOB" ln -s "$WORK/private" out/link
    run -1 "$MPITRACE" run -o out/link/trace -- true
    assert_match "$output" "another user's link"
    assert_equal "$(ls private)" ""
}

@test "two users' jobs get files of their own, and a job's LOG_DIR has only its owner's rights" {
    prepare openmpi4 steady 2
    install -d -o "$ANN" -m 700 anns
    as "$BOB" ln -s "$WORK/anns" shared/link
    start_with_own_defaults attach "$NAME" --follow
    job_of "$ANN" 2 MPITRACER_LOG_DIR="$WORK/anns/trace" "$PROGRAM" 5
    local ann=$PID folder
    wait_for test -e anns/trace/mpi_trace_0.log
    for folder in "$WORK/anns" "$WORK/new" "$WORK/shared/link"; do
        job_of "$BOB" 1 MPITRACER_LOG_DIR="$folder" MPITRACER_LOG_PREFIX=../victim "$PROGRAM" 7
        finish "$PID"
    done
    finish "$ann"
    stop_tracer
    assert_equal "$(grep -c "cannot write to its MPITRACER_LOG_DIR" tracer.err)" 3
    [[ ! -e new && $(ls anns) == trace ]]
    assert_equal "$(find anns -printf '%U\n' | sort -u)" "$ANN"
    assert_equal "$(find shm -type f -printf '%U\n' | uniq -c | xargs)" "6 $BOB"
    assert_equal "$(cat anns/trace/mpi_trace_[01].log | grep -c Allreduce)" 10
    assert_equal "$(stat -c '%u %a' log/* | sort | uniq -c | xargs)" "1 $ANN 640 3 $BOB 640"
}

# strange_program [ARGUMENT...]: sets PROGRAM and NAME for a stand-in MPI, built with those arguments.
strange_program() {
    gcc -O1 -shared -fPIC -DLIBRARY -Wl,-soname,libmpi.so.1 -o libmpi.so.1 "$ROOT/tests/programs/strange_mpi.c" "$@"
    gcc -o strange "$ROOT/tests/programs/strange_mpi.c" ./libmpi.so.1 -Wl,-rpath,"$WORK"
    unique_copy strange
}

@test "a library's constructor in a helper has no privilege, no BPF descriptor and a time limit" {
    strange_program -DTARGET="\"$WORK/shared/written\"" "$ROOT/tests/programs/nosy_library.c"
    start_tracer attach "$NAME" -o out --verbose
    start job setpriv --reuid "$ANN" --regid "$ANN" --clear-groups env PMI_RANK=0 PMI_SIZE=1 "$PROGRAM"
    finish "$PID"
    finish "$TRACER"
    assert_grep MPI_Barrier out/mpi_trace_0.log
    assert_grep "^nosy Uid:(\s$ANN){4}$" tracer.err
    assert_grep "^nosy Gid:(\s$ANN){4}$" tracer.err
    assert_grep '^nosy Groups:\s*$' tracer.err
    assert_grep '^nosy NoNewPrivs:\s1' tracer.err
    assert_equal "$(awk '$2 ~ /^Cap(Inh|Prm|Eff|Amb)/ { print $3 }' tracer.err | sort -u)" 0000000000000000
    assert_grep '^nosy descriptor /dev/null' tracer.err
    refute_grep '^nosy descriptor .*(anon_inode|bpf|/out|/proc)' tracer.err
    assert_grep '^nosy cannot write' tracer.err
    assert_grep '^nosy cannot make a user namespace' tracer.err
    assert_grep '^nosy finds /proc/sys read-only' tracer.err
    [[ ! -e shared/written ]]
    assert_equal "$(pgrep -u "$ANN" -r RSDTt)" ""
}

@test "bad ELF files, bad pointers and absurd counts disturb neither the tracer nor another job" {
    prepare openmpi4 steady 2
    local steady=$WORK/shared/$NAME library
    mv "$PROGRAM" "$steady"
    cp "$(mpi_program openmpi4 unruly -w)" "$PROGRAM"
    library=$(mpi_library_file openmpi4)
    head -c 5000 /dev/zero | tr '\0' '\377' >libmpi.so.7
    head -c 70000 "$library" >libmpi.so.8
    # The counts and places of its segments and sections.
    cp "$library" libmpi.so.9
    dd if=libmpi.so.7 of=libmpi.so.9 bs=1 seek=32 count=32 conv=notrunc status=none
    GATE=$WORK/shared job_of "$BOB" 1 "$PROGRAM" map=libmpi.so.{7,8,9} pointers
    local bob=$PID
    wait_for test -s shared/start.0
    start_tracer attach "$NAME" -o out --follow
    job_of "$ANN" 2 "$steady" 200
    touch shared/start.open
    finish "$PID"
    finish "$bob"
    stop_tracer
    assert_equal "$("$MPITRACE" report --json out/*/ | jq -c '[.pairs[].count, .lost_events]')" '[200,200,0]'
    assert_equal "$(awk 'NR > 1 { print $2 }' out/mpi_trace_0.log | sed -n '1p; $p' | xargs)" "MPI_Waitall MPI_Barrier"
    "$MPITRACE" report out/*.mpitrace >shown
}

@test "a rank that claims an absurd number costs the tracer little memory" {
    need /usr/bin/time
    strange_program
    run -0 /usr/bin/time -o peak -f %M "$MPITRACE" run -o out -- env PMI_RANK=4194302 PMI_SIZE=4194303 "$PROGRAM"
    assert_grep MPI_Barrier out/mpi_trace_4194302.log
    (($(<peak) < 250000))
}

@test "under sudo, stuck --from reads with the caller's rights" {
    chmod 600 victim
    SUDO_UID=$ANN SUDO_GID=$ANN run -1 "$MPITRACE" stuck --from victim
    assert_match "$output" 'Permission denied'
}

@test "a rank that becomes a setuid program is traced no further" {
    prepare mpich4 unruly 1 -w
    mkdir setuid
    install -o "$BOB" -m 4755 "$(mpi_program mpich4 ring)" "setuid/$NAME"
    start_tracer attach "$NAME" -o out --follow
    as "$ANN" "$PROGRAM" names "exec=$WORK/setuid/$NAME" >job.out
    assert_grep '10 rounds' job.out
    stop_tracer
    assert_equal "$(find out -name '*.mpitrace' | wc -l)" 1
    assert_equal "$(awk 'NR > 1 { print $2 }' out/mpi_trace_0.log | xargs)" "MPI_Comm_dup MPI_Barrier"
}

@test "a running setuid rank is left alone, with a warning" {
    prepare mpich4 ring 1
    chown "$BOB" "$PROGRAM" && chmod 4755 "$PROGRAM"
    GATE=$WORK/shared LIBRARY=mpich4 job_of "$ANN" 1 "$PROGRAM"
    local job=$PID
    wait_for test -s shared/start.0
    start_tracer attach "$NAME" -o out
    touch shared/{start,end}.open
    finish "$job"
    stop_tracer
    assert_grep "leaving process $(<shared/start.0) alone: it is setuid" tracer.err
    assert_equal "$(ls out)" ""
}

@test "--pid does not take a later process that got the same PID" {
    prepare mpich4 ring 1
    cat >script <<END
set -e
sleep 600 & first=\$!
"$MPITRACE" attach --pid \$first --follow -o out 2>tracer.err & tracer=\$!
until grep -q ready tracer.err; do sleep 0.05; done
kill \$first; wait \$first || true
echo \$((first - 1)) >/proc/sys/kernel/ns_last_pid
"$PROGRAM" & test \$! = \$first
wait \$first
kill -TERM \$tracer; wait \$tracer
END
    start namespace unshare --pid --fork --mount-proc --kill-child bash script
    finish "$PID"
    assert_grep '10 rounds' namespace.out
    assert_equal "$(ls out)" ""
}

@test "message contents are never read" {
    prepare openmpi4 unruly 1 -w
    trace_job "$PROGRAM" secret
    assert_grep MPI_Bcast out/mpi_trace_0.log
    grep -q '^control [1-9]' tracer.out || skip "needs hardware watchpoints"
    assert_grep '^touched 0$' tracer.out
}

@test "names with escape codes, quotes and line ends stay text" {
    prepare openmpi4 unruly 1 -w
    local odd=$'a\e[31m\n"\'$(touch made)' file
    cp "$PROGRAM" "$odd"
    trace_job "./$odd" names
    "$MPITRACE" report out >shown 2>&1
    "$MPITRACE" report --json out | jq -e . >/dev/null
    for file in tracer.err shown out/*.log; do
        refute_grep $'[\e\a]' "$file"
    done
    refute_grep '^["'"']" tracer.err
    assert_grep 'tracing a.x1b\[31m' tracer.err
    [[ ! -e made ]]
}

@test "the capabilities that the manual names are enough" {
    prepare openmpi4 steady 2
    local list
    # shellcheck disable=SC2016
    list=$(sed -n 's/^| `CAP_\([A-Z_]*\)` .*/+\L\1/p' "$ROOT/docs/security.md" | paste -sd,)
    MPITRACE_BPF_CACHE=$WORK/cache start tracer setpriv --bounding-set="-all,$list" "$MPITRACE" attach "$NAME" -o out
    TRACER=$PID
    await_ready "$TRACER" tracer.err
    job_of "$ANN" 2 "$PROGRAM"
    finish "$PID"
    finish "$TRACER"
    refute_grep 'warning|error' tracer.err
    assert_equal "$(stat -c %u out/* | sort -u)" "$ANN"
    assert_equal "$("$MPITRACE" report --json out | jq -c '[.pairs[].count, (.sites[0].file | test("steady.c"))]')" \
        '[10,10,true]'
}
