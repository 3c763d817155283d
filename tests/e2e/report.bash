# What the tests of report, diff and export share.
# shellcheck shell=bash

load helpers

# report ARGUMENT...: writes report.json, and report.txt with its paragraphs on one line each.
report() {
    "$MPITRACE" report --json "$@" >report.json 2>report.err
    "$MPITRACE" report "$@" 2>/dev/null | sed -z 's/\n  \+\([^ -]\)/ \1/g' >report.txt
}

field() { jq -cr "$1" report.json; }
assert_field() { assert_equal "$1: $(field "$1")" "$1: $2"; }
assert_true() { jq -e "$1" report.json >/dev/null || fail "not true: $1" "$(head -n 12 report.txt)"; }
assert_note() { assert_match "$(field '.notes[]')" "$1"; }

# assert_near FILTER NUMBER: within 10%.
assert_near() {
    local got
    got=$(field "$1")
    jq -en "($got - ($2)) | fabs <= 0.1 * ($2)" >/dev/null || fail "$1 is $got, not within 10% of $2"
}

# line_of TEXT: the line of planted.c that has it.
line_of() { grep -nF -- "$1" "$ROOT/tests/programs/planted.c" | cut -d: -f1; }

# play LIBRARY RANKS [OPTION... --] SCENE [ROUNDS [MS]]: traces planted.c into out, and reports on it.
play() {
    local options=()
    need jq
    prepare "$1" planted "$2"
    shift 2
    while [[ " $* " == *' -- '* ]]; do options+=("$1") && shift; done
    trace_job "${options[@]}" "$PROGRAM" "$@"
    report out
}
