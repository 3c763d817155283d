#!/bin/bash
# tracing.sh [PART...]: what tracing costs. The kinds of run alternate, RUNS times. Needs root and idle cores.
set -eu
# shellcheck source=tests/mpi.bash
source "$(dirname "$0")/../mpi.bash"
tracer=$ROOT/build/mpitrace-bpf
library=$(realpath "$(mpi_library_file openmpi4)")
runs=${RUNS:-7}
mpirun=(timeout -k 5 300 mpirun.openmpi --allow-run-as-root --mca pml ob1 --mca btl 'self,vader')
((EUID == 0)) || { echo "the benchmark attaches probes: run it with sudo" >&2 && exit 1; }
work=$(mktemp -d /dev/shm/mpitrace-bench.XXXXXX)
trap 'kill $(jobs -p) 2>/dev/null || true; rm -rf "$work"' EXIT
cd "$work"
export MPITRACE_BPF_CACHE=$work/cache

now() { echo "$EPOCHREALTIME"; }
calc() { awk "BEGIN { printf \"${2:-%.3f}\", $1 }"; }
note() { echo "$2" >>"$work/series.$1"; }
best() { sort -g "$work/series.$1" | head -n 1; }
median() { sort -g "$work/series.$1" | awk '{ at[NR] = $1 } END { print (at[int((NR + 1) / 2)] + at[int(NR / 2) + 1]) / 2 }'; }
await() {
    local deadline=$((SECONDS + 120))
    until "$@" 2>/dev/null; do
        ((SECONDS < deadline)) || { echo "timed out: $*" && cat ./*.err && exit 1; } >&2
        sleep 0.01
    done
}
has() { command -v "$1" >/dev/null || { echo "  ($1 is not installed, and left out)" >&2 && false; }; }

# hold RANKS COMMAND...: starts a job of tests/programs, and returns when its ranks stand at the first gate.
hold() {
    local rank
    rm -rf start.* end.* out
    GATE=$work "${mpirun[@]}" --oversubscribe -n "$@" >job.out 2>job.err </dev/null &
    job=$! pids=''
    for ((rank = 0; rank < $1; rank++)); do
        await test -s "start.$rank"
        pids+=${pids:+,}$(<"start.$rank")
    done
}

# watch COMMAND...: starts a tracer, and returns when it says that it is ready. Sets ready_s.
watch() {
    local line begin=$EPOCHREALTIME
    rm -f said && mkfifo said
    "$@" >tracer.out 2>said &
    watcher=$!
    exec 3<said
    while read -r line <&3 && [[ $line != *ready* ]]; do echo "$line" >>tracer.err; done
    ready_s=$(calc "$EPOCHREALTIME - $begin")
    [[ $line == *ready* ]] || { cat tracer.err >&2 && exit 1; }
    cat <&3 >tracer.err &
    listener=$!
}

unwatch() {
    kill -TERM "$watcher" 2>/dev/null || true
    wait "$watcher" "$listener" || true
}

release() { touch start.open end.open && wait "$job"; }
closing() { tr -d , <tracer.err | sed -n "s/.* \([0-9]*\) $1.*/\1/p" | tail -n 1; }

timed_calls() {
    local kind=$1 program=$2 name ns
    case $kind in
    eztrace) hold 1 eztrace -t openmpi -o "$work/out" "$program" ;;
    *endbr) hold 1 env LD_LIBRARY_PATH="$work/endbr" "$program" ;;
    *) hold 1 "$program" ;;
    esac
    case $kind in
    floor) watch "$ROOT/build/bench/floor" "$library" "$pids" ;;
    mpitrace*) watch "$tracer" attach --pid "$pids" -o out ;;
    summary-only) watch "$tracer" attach --pid "$pids" -o out --summary-only ;;
    bpftrace) watch bpftrace_on "$pids" ;;
    esac
    release
    [[ $kind == untraced* || $kind == eztrace ]] || unwatch
    while read -r name ns; do [[ $ns != [0-9]* ]] || note "$kind.$name" "$ns"; done <job.out
}

bpftrace_on() {
    local entries returns
    entries=$(printf "uprobe:$library:PMPI_%s," Send Recv Test Waitall)
    returns=${entries//uprobe/uretprobe}
    exec bpftrace -p "$1" -e "${entries%,} { @t[tid] = nsecs; }
        ${returns%,} { printf(\"%d %d\n\", tid, nsecs - @t[tid]); }
        interval:ms:100 /!@said/ { @said = 1; system(\"echo ready >&2\"); }" --unsafe
}

part_calls() {
    local program kinds=(untraced floor mpitrace summary-only untraced-endbr mpitrace-endbr) run kind name base
    program=$(mpi_program openmpi4 timed_calls -Wl,--enable-new-dtags)
    mkdir endbr && "$ROOT/tests/bench/with_endbr.py" "$library" endbr/libmpi.so.40 PMPI_Recv
    ! has bpftrace || kinds+=(bpftrace)
    ! has eztrace || kinds+=(eztrace)
    for ((run = 0; run < runs; run++)); do
        for kind in "${kinds[@]}"; do timed_calls "$kind" "$program"; done
    done
    echo "ns added to a call, best / median, and as a multiple of the floor (targets: 1.3; Test, Waitall, endbr64 1.4)"
    floor_ns() { calc "($($1 floor.Send) - $($1 untraced.Send) + $($1 floor.Recv) - $($1 untraced.Recv)) / 2"; }
    for kind in "${kinds[@]}"; do
        for name in Send Recv Recv-no-status Test Waitall; do
            base=untraced
            case $kind.$name in
            mpitrace-endbr.Recv) base=untraced-endbr ;;
            untraced* | *endbr* | floor.Test | floor.Waitall) continue ;;
            esac
            printf '  %-15s %-15s' "$kind" "$name"
            added() { calc "($($1 "$kind.$name") - $($1 "$base.$name")) / $2" "$3"; }
            echo "$(added best 1 %6.0f) /$(added median 1 %6.0f) ns" \
                "$(added best "$(floor_ns best)" %6.2f) /$(added median "$(floor_ns median)" %6.2f)"
        done
    done
}

# application LABEL "KIND..." COMMAND...: the job's time from mpirun's start to its end, on 2 ranks.
application() {
    local label=$1 ways=$2 name=b$SRANDOM run kind begin wrapper
    cp "$(command -v "$3")" "$name"
    for ((run = 0; run < runs; run++)); do
        for kind in $ways; do
            rm -rf out hpccoutf.txt
            wrapper=()
            case $kind in
            mpitrace) watch "$tracer" attach "$name" -o out ;;
            exact-polls | summary-only) watch "$tracer" attach "$name" -o out "--$kind" ;;
            eztrace) wrapper=(eztrace -t openmpi -o "$work/out") ;;
            esac
            begin=$(now)
            "${mpirun[@]}" -n 2 "${wrapper[@]}" "./$name" "${@:4}" >job.out 2>job.err </dev/null
            note "$label.$kind" "$(calc "$(now) - $begin")"
            [[ $kind == untraced || $kind == eztrace ]] || unwatch
            [[ $kind != mpitrace ]] ||
                size="$(calc "$(cat out/*.mpitrace | wc -c) / $(closing calls)" %.1f) bytes a call (target 12), $(closing calls) calls, $(closing lost) lost
  the tracer's own $(grep -o 'estimated slowdown: [0-9.]*%' tracer.err)"
        done
    done
    for kind in $ways; do
        printf '  %-13s %6.2f /%6.2f s  %s /%s\n' "$kind" "$(best "$label.$kind")" "$(median "$label.$kind")" \
            "$(calc "$(best "$label.$kind") / $(best "$label.untraced")")" \
            "$(calc "$(median "$label.$kind") / $(median "$label.untraced")" %6.3f)"
    done
    echo "  recording: $size"
}

part_lammps() {
    local steps
    has lmp || return 0
    for steps in 1000 10000; do
        echo "LAMMPS melt, $steps steps, best / median (target 1.03)"
        sed "s/^run.*/run $steps/" /usr/share/lammps/examples/melt/in.melt >in.melt
        application "lammps$steps" "untraced mpitrace $(! has eztrace || echo eztrace)" lmp -in in.melt -log none -screen none
    done
}

part_hpcc() {
    has hpcc || return 0
    echo "hpcc, best / median (target 1.25, and faster than EZTrace)"
    sed 's/^[0-9]* *Ps/1 Ps/; s/^[0-9]* *Qs/2 Qs/' /usr/share/doc/hpcc/examples/_hpccinf.txt >hpccinf.txt
    application hpcc "untraced mpitrace ${HPCC_KINDS-exact-polls $(! has eztrace || echo eztrace)}" hpcc
}

cpu_s() { awk '{ printf "%.4f", $1 / 1e9 }' "/proc/$watcher/schedstat"; }

part_pingpong() {
    local calls before used memory
    echo "ping-pong on 2 ranks (targets: none lost; 2 million rows a CPU second; 64 MB, and no growth)"
    for calls in 200000 2000000; do
        hold 2 "$(mpi_program openmpi4 pingpong)" "$calls"
        watch "$tracer" attach --pid "$pids" -o out
        before=$(cpu_s)
        touch start.open
        await test -s end.0
        sleep 1
        used=$(calc "$(cpu_s) - $before")
        memory=$(awk '/^[0-9a-f]+-/ { ring = /bpf-map/ } /^Rss:/ && !ring { kb += $2 } END { print kb / 1024 }' \
            "/proc/$watcher/smaps")
        release
        unwatch
        echo "  $calls calls each: $(closing lost) lost, $(calc "$(closing calls) / $used / 1e6" %.2f) million rows" \
            "a CPU second, $(calc "$memory" %.1f) MB"
    done
}

part_attach() {
    local ranks run begin kind kernel_kb
    echo "attach and detach, best / median (targets on few ranks: known library 0.2 s, new 2.5 s, detach 0.3 s)"
    for ranks in 2 8 64; do
        hold "$ranks" "$(mpi_program openmpi4 timed_calls)"
        for ((run = 0; run < runs; run++)); do
            for kind in new known; do
                [[ $kind == known ]] || rm -rf cache
                watch "$tracer" attach --pid "$pids" -o "out/$run$kind"
                note "$kind.$ranks" "$ready_s"
                begin=$(now)
                unwatch
                note "detach.$ranks" "$(calc "$(now) - $begin")"
            done
        done
        watch "$tracer" attach --pid "$pids" -o out/calls
        touch start.open
        await test -s end.0
        kernel_kb=$(awk '/^map_type:\t27/ { ring = 1 } /^max_entries/ && ring { kb += $2 / 1024; ring = 0 } END { print kb }' \
            "/proc/$watcher"/fdinfo/*)
        printf '  %2d ranks:' "$ranks"
        for kind in known new detach; do printf ' %s %.2f /%5.2f s,' "$kind" "$(best "$kind.$ranks")" "$(median "$kind.$ranks")"; done
        awk -v rings="$kernel_kb" '/^[0-9a-f]+-/ { ring = /bpf-map/ } /^Rss:/ && !ring { kb += $2 }
            END { printf " loader %.0f MB, rings %.0f MB,", kb / 1024, rings / 1024 }' "/proc/$watcher/smaps"
        release
        unwatch
        printf ' a Send %s ns,' "$(awk '$1 == "Send" { print $2 }' job.out)"
        hold "$ranks" "$(mpi_program openmpi4 timed_calls)"
        watch "$ROOT/build/bench/floor" "$library" "$pids"
        release
        unwatch
        echo " at the floor $(awk '$1 == "Send" { print $2 }' job.out) ns"
    done
}

(($#)) || set -- calls lammps hpcc pingpong attach
for part; do "part_$part"; done
