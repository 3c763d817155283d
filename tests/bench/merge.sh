#!/bin/bash
# merge.sh [HOSTS RANKS_PER_HOST STEPS]: merges the recordings of a simulated job, and checks the summary.
set -eu -o pipefail
hosts=${1:-1000} ranks=${2:-64} steps=${3:-50}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/hosts"
build/bench/simulate "$work/hosts" "$hosts" "$ranks" "$steps"
echo "$hosts hosts, $((hosts * ranks)) ranks, $((hosts * ranks * steps * 6)) calls, every message between hosts," \
    "$(du -sm "$work/hosts" | cut -f1) MB of recordings"
ulimit -n 1024
/usr/bin/time -f '%e %M %U %S' -o "$work/time" build/mpitrace-bpf merge "$work/hosts" -o "$work/job" >/dev/null
awk -v pairs=$((2 * hosts * ranks)) -v steps="$steps" 'NR > 1 && $7 == steps { good++ }
    END { if (good != pairs || NR != pairs + 1) { print "the summary is wrong"; exit 1 } }' "$work"/job/mpi_trace_task_*.log
awk '{ printf "merged with 1,024 descriptors in %.1f s (target: 60; %.1f s of CPU) and %.0f MB (target: 4096)\n", $1, $3 + $4, $2 / 1024 }' "$work/time"
