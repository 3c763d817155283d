# What the tests of pictures and exports share. generate.c describes the simulated job.
# shellcheck shell=bash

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
