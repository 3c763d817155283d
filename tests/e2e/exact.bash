# What the tests of exact rows share.
# shellcheck shell=bash

load "${BASH_SOURCE[0]%/*}/helpers"

check_rows() { "$ROOT/tests/e2e/check_rows.py" "$@"; }

# Optimising this program takes longer than all its runs.
prepare_traffic() { prepare "$1" traffic "$2" -O0; }

# Whether the probes' cost deserves a warning depends on the machine.
no_alarm() {
    grep -v 'warning: the probes take an estimated' "$WORK/tracer.err" >"$WORK/alarms"
    refute_grep 'warning|error' "$WORK/alarms"
}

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

# Without the tuned algorithms, the sends inside Alltoall count as the application's.
# shellcheck disable=SC2034
MONITOR=(--mca pml_monitoring_enable 2 --mca pml_monitoring_enable_output 3 --mca pml_monitoring_filename mon
    --mca coll_tuned_use_dynamic_rules 1 --mca coll_tuned_alltoall_algorithm 2
    --mca coll_tuned_alltoallv_algorithm 2)
# shellcheck disable=SC2034
MELT=/usr/share/lammps/examples/melt/in.melt

# Both as "source destination bytes messages". A Sendrecv's send is its first row.
equals_monitoring() {
    awk '$1 == "E" { print $2, $3, $4, $6 }' mon.*.prof | sort >monitored
    awk 'FNR == 1 { last = -1 }
        ($2 ~ /^MPI_(I?[SsBbRr]?send|Send)$/ || $2 ~ /Sendrecv/ && $1 != last) && $11 >= 0 {
            bytes[$10 " " $11] += $14; count[$10 " " $11]++ }
        { last = $1 }
        END { for (pair in count) printf "%s %.0f %d\n", pair, bytes[pair], count[pair] }' \
        out/mpi_trace_[0-9]*.log | sort >traced
    (($(wc -l <monitored) >= $1))
    diff monitored traced
    assert_equal "$(awk '$5 == 999' out/mpi_trace_[0-9]*.log | head -n 3)" ""
    no_alarm
}
