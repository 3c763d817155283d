# What the tests of exact rows share.
# shellcheck shell=bash

load helpers

check_rows() { "$ROOT/tests/e2e/check_rows.py" "$@"; }

# Optimising this program takes longer than all its runs.
prepare_traffic() { prepare "$1" traffic "$2" -O0; }

no_alarm() { refute_grep 'warning|error' "$WORK/tracer.err"; }

# traced_by MODE RANKS COMMAND...: traces the job into out/ under `run`, under `attach` started `first`, or
# under `attach` started `late`, at the gate "start". Sets CHECK to the arguments of check_rows.
traced_by() {
    local mode=$1 ranks=$2
    shift 2
    rm -rf out expected.* start.*
    # shellcheck disable=SC2034
    CHECK=(out "$ranks")
    case $mode in
    run)
        trace_job "$@"
        return
        ;;
    first)
        start_tracer attach "$NAME" -o out
        start_job "$@"
        ;;
    late)
        GATE=$WORK start_job "$@"
        await_gate start "$ranks"
        start_tracer attach "$NAME" -o out
        open_gate start
        CHECK+=(--late)
        ;;
    esac
    finish "$JOB"
    finish "$TRACER"
}

# exact MODE RANKS COMMAND...: the rows and the summary are what the program stated, and nothing was warned of.
exact() {
    traced_by "$@"
    check_rows "${CHECK[@]}"
    no_alarm
}

# documented LIBRARY TEST: prints that cell of the table in docs/libraries.md.
documented() {
    local column=0
    while [[ ${LIBRARIES[column]} != "$1" ]]; do column=$((column + 1)); done
    awk -F ' *[|] *' -v test="\`$2\`" -v column=$((column + 4)) '$3 == test { print $column }' \
        "$ROOT/docs/libraries.md"
}

# works LIBRARY TEST...: the last line of a test that the table reports.
works() {
    local test
    for test in "${@:2}"; do
        assert_equal "$test: $(documented "$1" "$test")" "$test: yes"
    done
}
