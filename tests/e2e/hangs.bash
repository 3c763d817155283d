# What the tests of stuck, --stuck-after and top share.
# shellcheck shell=bash

# start_hang KIND: starts the prepared tests/programs/hangs.c, and returns with its four ranks at the gate.
# Ranks that spin must not starve the command under test, or each other's start.
start_hang() {
    GATE=$WORK start_job nice -n 10 "$PROGRAM" "$1"
    await_gate hang 4
}

# hang LIBRARY KIND: starts it, and lets it hang.
hang() {
    prepare "$1" hangs 4
    start_hang "$2"
    open_gate hang
}

# line_of MARK: prints the number of the line of hangs.c that is marked at:MARK.
line_of() { grep -n "at:$1 " "$ROOT/tests/programs/hangs.c" | cut -d: -f1; }

# check FILTER [FILE]: fails unless jq finds the filter true of stuck.json.
check() { jq -e "$1" "${2:-stuck.json}" >/dev/null || fail "not true: $1" "of: $(<"${2:-stuck.json}")"; }

# look: one look, as stuck.json and stuck.txt.
look() {
    "$MPITRACE" stuck --snapshot --window "${WINDOW:-0.2}" "$NAME" >snapshot.json &&
        "$MPITRACE" stuck --json --from snapshot.json >stuck.json &&
        "$MPITRACE" stuck --from snapshot.json >stuck.txt
}

looks_like() { look && jq -e "$1" stuck.json >/dev/null; }

# look_when FILTER: looks until the ranks have come to where the filter says.
look_when() { WAIT_TIMEOUT=20 wait_for looks_like "$1" || check "$1"; }

# blocked N: a filter for look_when.
blocked() { echo "[.ranks[] | select(.state == \"blocked\")] | length == $1"; }
