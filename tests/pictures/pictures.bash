# What the tests of pictures and exports share. generate.c describes the simulated job.
# shellcheck shell=bash disable=SC2034  # the variables are for the tests

# ring NAME RANKS STEPS [plain|extras|noisy]: writes NAME.mpitrace.
ring() { "$ROOT/build/pictures/generate" "$1.mpitrace" "${@:2}"; }

# in_browser CHECK PAGE [ARGUMENT...]
in_browser() {
    need chromium node node:playwright-core
    node "$ROOT/tests/pictures/page_checks.js" "$@"
}

# perfetto TRACE SQL...: prints what Perfetto's own trace processor answers.
perfetto() {
    node "$ROOT/tests/pictures/perfetto_query.js" "${PERFETTO_BUNDLE%/*}" "$@" 2>perfetto.err | tr '\t' ' '
}

need_perfetto() {
    local folder=${MPITRACE_TEST_PREFIX:-/opt/mpitrace-test}/perfetto
    need node "$folder"
    PERFETTO_BUNDLE=$(find "$folder" -name engine_bundle.js | head -n 1)
}

# texts SVG: prints its labels, one to a line. It fails unless the file is well-formed.
texts() { xmllint --huge --xpath '//*[local-name()="text"]/text()' "$1"; }

# png_size FILE
png_size() {
    [[ $(head -c 4 "$1" | tail -c 3) == PNG ]] || fail "$1 is no PNG" || return
    od -An -j16 -N8 -tu4 --endian=big "$1" | xargs
}

# lines WORD...: prints each on a line.
lines() { printf '%s\n' "$@"; }

CALLS="select name, count(*), sum(dur) from slice where category = 'mpi' group by 1 order by 1"
FAULTS="select count(*) from stats where value > 0 and severity != 'info'"
FLOWS="from flow join slice a on a.id = slice_out join slice b on b.id = slice_in"

# otf2 FOLDER: checks the archive, and writes its records to events and its definitions to definitions.
otf2() {
    otf2-print --warnings-as-errors "$1/traces.otf2" >events 2>otf2.err
    otf2-print --warnings-as-errors -G "$1/traces.otf2" >definitions 2>>otf2.err
    assert_equal "$(<otf2.err)" ""
}

otf2_calls() {
    awk '$1 == "ENTER" { at[$2] = $3 } $1 == "LEAVE" { gsub(/"/, "", $5); n[$5]++; t[$5] += $3 - at[$2] }
         END { for (name in n) printf "%s %d %.0f\n", name, n[name], t[name] }' events | LC_ALL=C sort
}

otf2_records() { awk '/^(MPI|NON)_/ { print $1 }' events | LC_ALL=C sort | uniq -c | xargs; }

# cells OPTION...: prints the values that are written in the cells, row by row, with commas between them.
cells() {
    "$MPITRACE" heatmap "$@" -o cells.svg
    texts cells.svg | sed -n '3,/^\(0\|node0\|alpha\)$/p' | sed '$d' | paste -sd,
}
