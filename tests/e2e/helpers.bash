# What every end-to-end test loads. docs/testing.md shows how it is used.
# shellcheck shell=bash disable=SC2034  # the variables are for the tests

bats_require_minimum_version 1.5.0
# shellcheck source=tests/mpi.bash
source "$(dirname "${BASH_SOURCE[0]}")/../mpi.bash"

MPITRACE=${MPITRACE:-$ROOT/build/mpitrace-bpf}
: "${BATS_TEST_TIMEOUT:=300}"
: "${WAIT_TIMEOUT:=60}"

# A test runs in WORK, an empty folder that other users can enter too. A file that has its own setup or
# teardown calls these two from them.
common_setup() {
    WORK=$(mktemp -d "${TMPDIR:-/tmp}/mpitrace-test.XXXXXX")
    chmod 755 "$WORK"
    cd "$WORK" || return
    STARTED=()
    # A job that is killed leaves its shared memory behind.
    mkdir -m 1777 .shared
    export OMPI_MCA_btl_vader_backing_directory=$WORK/.shared OMPI_MCA_btl_sm_backing_directory=$WORK/.shared
    unset SUDO_UID SUDO_GID SUDO_USER "${!MPITRACER_@}"
}

common_teardown() {
    local entry file
    for entry in "${STARTED[@]}"; do
        end_tree "${entry%:*}" "${entry#*:}"
    done
    for file in "$WORK"/*.err; do
        [[ -n ${BATS_TEST_COMPLETED-} || ! -s $file ]] || { echo "--- ${file##*/}" && tail -n 25 "$file"; }
    done
    cd / || return
    if [[ -n ${KEEP-} ]]; then echo "# kept $WORK" >&3; else rm -rf "$WORK"; fi
}

setup() { common_setup; }
teardown() { common_teardown; }

fail() {
    printf '%s\n' "$@" >&2
    return 1
}

# need DEPENDENCY...: skips the test, or fails it in CI, unless each one is there. A dependency is "root",
# an MPI library, python:MODULE, node:MODULE, an absolute path or a command.
need() {
    local dependency
    for dependency; do
        have "$dependency" && continue
        [[ -z ${CI-} ]] || fail "missing in CI: $dependency" || return
        skip "needs $dependency"
    done
}

have() {
    case $1 in
    root) ((EUID == 0)) ;;
    intelmpi) [[ -e $(mpi_library_file "$1") ]] && have mpich4 ;;
    openmpi[45] | mpich[45] | abi) [[ -e $(mpi_library_file "$1") ]] ;;
    python:*) /usr/bin/python3 -c 'import importlib.util as u, sys; sys.exit(not u.find_spec(sys.argv[1]))' "${1#*:}" ;;
    node:*) [[ -d $ROOT/node_modules/${1#*:} ]] ;;
    /*) [[ -e $1 ]] ;;
    *) PATH=$PATH:/usr/sbin command -v "$1" >/dev/null ;;
    esac
}

# unique_copy FILE: sets PROGRAM to a copy of it in WORK, and NAME to its name, which no other process has.
unique_copy() {
    NAME=t$(printf %08x "$SRANDOM")
    PROGRAM=$WORK/$NAME
    cp "$1" "$PROGRAM"
}

# prepare LIBRARY PROGRAM RANKS [COMPILER FLAG...]: sets PROGRAM, NAME and MPIRUN for a job that is to be traced.
prepare() {
    local built
    need root "$1"
    built=$(mpi_program "$1" "$2" "${@:4}")
    unique_copy "$built"
    mpi_launcher "$1" "$3"
}

# wait_for COMMAND...: repeats it until it succeeds, for at most WAIT_TIMEOUT seconds.
wait_for() {
    local deadline=$((SECONDS + WAIT_TIMEOUT))
    until "$@"; do
        ((SECONDS < deadline)) || fail "still false after $WAIT_TIMEOUT s: $*" || return
        sleep 0.03
    done
}

# process_field PID N: sets REPLY to field N of its stat file, counted from the state, which is 0.
process_field() {
    local line fields
    { read -r line <"/proc/$1/stat"; } 2>/dev/null || return
    read -ra fields <<<"${line##*) }"
    REPLY=${fields[$2]}
}

ended() { ! process_field "$1" 0 || [[ $REPLY == Z ]]; }

# start LABEL COMMAND...: runs it in the background with output in LABEL.out and LABEL.err, and sets PID.
# Teardown ends it and all that it started.
start() {
    : >"$WORK/$1.err"
    # A background command would otherwise inherit an ignored SIGINT.
    setsid env --default-signal=INT,QUIT "${@:2}" </dev/null >"$WORK/$1.out" 2>"$WORK/$1.err" 3>&- 4>&- &
    PID=$!
    process_field "$PID" 19 || REPLY=gone
    STARTED+=("$PID:$REPLY")
}

# finish PID [STATUS]: waits for what `start` started, and fails unless it exits with STATUS (0 unless given;
# "any" takes all). Sets EXIT_CODE.
finish() {
    wait_for ended "$1" || return
    EXIT_CODE=0
    wait "$1" || EXIT_CODE=$?
    [[ ${2-} == any ]] || ((EXIT_CODE == ${2:-0})) || fail "process $1 exited with $EXIT_CODE, not ${2:-0}"
}

# descendants PID: prints the ids of its children, theirs and so on.
descendants() {
    local child
    # shellcheck disable=SC2013  # the files hold words, not lines
    for child in $(cat /proc/"$1"/task/*/children 2>/dev/null); do
        echo "$child"
        descendants "$child"
    done
}

# pids_of PID NAME: prints the ids of its descendants that have this name.
pids_of() {
    local pid
    for pid in $(descendants "$1"); do
        [[ $(cat "/proc/$pid/comm" 2>/dev/null) != "$2" ]] || echo "$pid"
    done
}

# end_tree PID START_TIME: kills a session that `start` began, unless its id has gone to another process.
end_tree() {
    local pid pids=()
    ! process_field "$1" 19 || [[ $REPLY == "$2" ]] || return 0
    for pid in $(ps -o pid= -s "$1"); do
        mapfile -t -O "${#pids[@]}" pids < <(echo "$pid" && descendants "$pid")
    done
    ((${#pids[@]} == 0)) || { kill -KILL "${pids[@]}" && wait "$1"; } 2>/dev/null || true
}

# start_job COMMAND...: starts it under MPIRUN, with output in job.out and job.err, and sets JOB.
start_job() {
    start job "${MPIRUN[@]}" "$@"
    JOB=$PID
}

# start_held_in_init COMMAND...: like start_job on Open MPI, with gates. Rank 0 then waits inside MPI_Init for the
# others, which start once there is a file "go".
start_held_in_init() {
    # shellcheck disable=SC2016
    GATE=$WORK start_job sh -c 'until [ "$OMPI_COMM_WORLD_RANK" = 0 ] || [ -e go ]; do sleep 0.1; done; exec "$@"' - "$@"
    wait_for has_begun_init
}

# MPI_Init starts a thread.
has_begun_init() { process_field "$(pids_of "$JOB" "$NAME")" 17 && ((REPLY > 1)); }

# start_tracer ARGUMENT...: starts mpitrace-bpf, sets TRACER, and returns once tracer.err has the ready line.
start_tracer() {
    start tracer "$MPITRACE" "$@"
    TRACER=$PID
    await_ready "$TRACER" tracer.err
}

# await_ready PID FILE
await_ready() {
    wait_for ready_or_ended "$@" || return
    grep -q '^mpitrace-bpf: ready' "$WORK/$2" || fail "the tracer ended before it was ready"
}

ready_or_ended() { grep -q '^mpitrace-bpf: ready' "$WORK/$2" || ended "$1"; }

# stop_tracer: Ctrl-C, after which it must exit with 0.
stop_tracer() {
    kill -INT "$TRACER"
    finish "$TRACER"
}

# trace_job [OPTION... --] COMMAND...: traces it under MPIRUN with `run -o out`, to its end, which must be
# a success. The job's and the tracer's output are in tracer.out and tracer.err.
trace_job() {
    local options=()
    if [[ $1 == -* ]]; then
        while [[ $1 != -- ]]; do options+=("$1") && shift; done
        shift
    fi
    start tracer "$MPITRACE" run -o "$WORK/out" "${options[@]}" -- "${MPIRUN[@]}" "$@"
    WAIT_TIMEOUT=$((${MPI_TIMEOUT:-120} + 30)) finish "$PID"
}

# Assertions. Under bats, `! command` and a failed `[[ ]]` inside `&&` assert nothing, so use these.
assert_equal() { [[ $1 == "$2" ]] || fail "got:      $1" "expected: $2"; }
assert_match() { [[ $1 =~ $2 ]] || fail "got: $1" "expected to match: $2"; }
assert_grep() { grep -Eq -- "$1" "$2" || fail "no line of $2 matches: $1"; }
refute_grep() {
    [[ -r $2 ]] || fail "no file $2" || return
    ! grep -E -- "$1" "$2" >&2 || fail "no line of $2 should match: $1"
}

# await_gate NAME RANKS: waits until that many ranks stand at gate(NAME) of tests/programs/gate.h, and sets
# RANK_PIDS. The job needs GATE=$WORK in its environment. open_gate NAME lets them go on.
await_gate() {
    local rank
    RANK_PIDS=()
    for ((rank = 0; rank < $2; rank++)); do
        wait_for test -s "$WORK/$1.$rank" || return
        RANK_PIDS+=("$(<"$WORK/$1.$rank")")
    done
}

open_gate() { touch "$WORK/$1.open"; }
