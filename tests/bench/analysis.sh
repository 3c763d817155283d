#!/bin/bash
# analysis.sh [CALLS]: times `report` on simulated recordings of up to CALLS calls, and checks its verdict.
set -eu -o pipefail
most=${1:-100000000}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# measure LABEL TARGET [OPTION]: the best of $runs, in CPU time. Sets seconds and megabytes.
measure() {
    local run calls
    rm -f "$work/times"
    for ((run = 0; run < runs; run++)); do
        /usr/bin/time -a -f '%U %S %M' -o "$work/times" \
            build/mpitrace-bpf report --json "${@:3}" "$work/job.mpitrace" >"$work/report" 2>/dev/null
    done
    [[ $# == 3 ]] || jq -e ".culprits[0].rank == $ranks / 2 and .unmatched_messages == 0" "$work/report" >/dev/null ||
        { echo "the report is wrong" && exit 1; }
    calls=$(jq .all.calls "$work/report")
    read -r seconds megabytes < <(awk '{ print $1 + $2, int($3 / 1024) }' "$work/times" | sort -g | head -n 1)
    awk "BEGIN { printf \"%5d ranks, %5.1f million calls, %-12s %5.2f million calls a second (target: $2), %4d MB\n\",
        $ranks, $calls / 1e6, \"$1:\", $calls / 1e6 / ($seconds + 1e-9), $megabytes }"
}

# job RANKS CALLS RUNS
job() {
    ranks=$1 runs=$3
    build/bench/stencil "$work/job.mpitrace" "$1" "$2"
    measure profile 5 --profile-only
    measure "wait states" 2
}

job 64 $((most / 10)) 3
job 4096 $((most / 10)) 3
tenth=$seconds
job 4096 "$most" 1
awk "BEGIN { printf \"ten times the calls took %.1f times the time (target: 10), in %d MB (target: 2048)\n\",
    $seconds / ($tenth + 1e-9), $megabytes }"
