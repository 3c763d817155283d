#!/usr/bin/env bats
# What an administrator installs, used outside the checkout.
# shellcheck disable=SC2153  # prepare sets PROGRAM and NAME

load helpers

# A make of its own, whatever make runs the tests.
own_make() { env -u MAKEFLAGS -u MAKELEVEL make -s -j"$(nproc)" "$@"; }

setup_file() {
    own_make -C "$ROOT" install PREFIX="$BATS_FILE_TMPDIR/prefix" >&2
}

setup() {
    common_setup
    PREFIX=$BATS_FILE_TMPDIR/prefix
}

# The prolog's tracer is nobody's child, so only the epilog ends it.
teardown() {
    [[ -z ${SLURM_ID-} ]] || slurm epilog "$SLURM_ID"
    common_teardown
}

# traces_and_reports COMMAND [COMMAND FOR THE REPORT]
traces_and_reports() {
    prepare openmpi4 ring 2
    MPITRACE=$1 trace_job "$PROGRAM"
    assert_equal "$("${2:-$1}" report --json out | jq -c '[.pairs[] | [.src, .dst]], (.sites[0].file | sub(".*/"; ""))')" \
        $'[[0,1],[1,0]]\n"ring.c"'
}

@test "a clone builds, installs into DESTDIR, traces, and uninstalls without a rest" {
    need git root openmpi4 "$ROOT/.git"
    git -c safe.directory='*' clone -q "file://$ROOT" clone
    own_make -C clone install CFLAGS=-O0 DESTDIR="$WORK/a stage" PREFIX=/opt/tracer
    assert_grep '^MPITRACE=/opt/tracer/bin/mpitrace-bpf$' "a stage/opt/tracer/libexec/mpitrace-bpf/slurm-prolog"
    rm -r clone/build
    ln -s "a stage/opt/tracer/bin/mpitrace-bpf" link
    traces_and_reports "$WORK/link"
    own_make -C clone uninstall DESTDIR="$WORK/a stage" PREFIX=/opt/tracer
    assert_equal "$(find "a stage" ! -type d)" ""
}

@test "the package is clean under lintian, and its command works, also as one file" {
    need lintian dpkg-shlibdeps
    own_make -C "$ROOT" deb
    local version package
    version=$("$MPITRACE" --version)
    package=$ROOT/build/${version/ /_}_$(dpkg --print-architecture).deb
    lintian --allow-root --fail-on error,warning "$package"
    dpkg-deb -x "$package" root
    root/usr/bin/mpitrace-bpf report --help >/dev/null
    mkdir node
    cp root/usr/bin/mpitrace-bpf node
    assert_equal "$(readelf -d node/mpitrace-bpf | awk '/NEEDED/ && !/\[(libc|libm|ld-linux[-a-z0-9]*)\.so/')" ""
    traces_and_reports "$WORK/node/mpitrace-bpf" root/usr/bin/mpitrace-bpf
    run -1 node/mpitrace-bpf report out
    assert_match "$output" "needs mpitrace-bpf-tool"
}

commands() { sed -nE 's/^(NODE|TOOL)_COMMAND\(([a-z]+),.*/\2/p' "$ROOT/userspace/cmd/commands.def"; }

@test "the man page has every command and option, and each help has examples" {
    need man
    local command option
    MANWIDTH=200 LC_ALL=C.UTF-8 man --warnings -l "$PREFIX/share/man/man1/mpitrace-bpf.1" >page 2>warnings
    assert_equal "$(<warnings)" ""
    for command in $(commands); do
        "$MPITRACE" "$command" --help >help
        assert_grep '^Examples?:' help
        sed -n "/^   $command\$/,/^ *Example/p" page >section
        while read -r option; do
            [[ $option == --help || $option == --usage ]] || assert_grep "$option" section
        done < <(grep -oE '^ {2}(-., | {4})--[a-z0-9-]+' help | sed 's/.* //')
        assert_grep "mpitrace-bpf $command" section
    done
}

completed() {
    COMP_WORDS=("$PREFIX/bin/mpitrace-bpf" "$@") COMP_CWORD=$#
    _mpitrace_bpf || true
    echo "${COMPREPLY[*]}"
}

@test "completion offers commands, options, choices and process names" {
    # shellcheck source=scripts/completion.bash
    source "$PREFIX/share/bash-completion/completions/mpitrace-bpf"
    assert_equal "$(completed re)" "report render"
    assert_equal "$(completed attach --summ)" --summary-only
    assert_equal "$(completed heatmap --by '')" "rank host"
    assert_equal "$(completed export --format = o)" otf2
    assert_equal "$(completed export -o '')" ""
    assert_equal "$(completed run -- mpitrace-absent)" ""
    # shellcheck disable=SC2016  # a name that must stay text
    local name='zq9$(>made)'
    cp /bin/sleep "$name"
    start sleeper "./$name" 60
    wait_for grep -qF "$name" "/proc/$PID/comm"
    assert_equal "$(completed stuck zq9)" "$(printf %q "$name")"
    [[ ! -e made ]]
}

@test "the systemd unit is valid, and its command line traces" {
    need systemd-analyze
    local unit=$PREFIX/lib/systemd/system/mpitrace-bpf@.service line
    run -0 env MANPATH="$PREFIX/share/man" systemd-analyze verify "${unit/@/@lmp}"
    assert_equal "$(grep -F mpitrace <<<"$output")" ""
    prepare openmpi4 ring 2
    line=$(sed -n "s/%[iI]/$NAME/g; s/^ExecStart=//p" "$unit")
    start tracer env TRACE_DIR="$WORK/traces" INVOCATION_ID=1 TRACE_OPTIONS=--no-logs bash -c "exec $line"
    TRACER=$PID
    await_ready "$TRACER" tracer.err
    start_job "$PROGRAM"
    finish "$JOB"
    kill -TERM "$TRACER"
    finish "$TRACER"
    assert_equal "$("$MPITRACE" report --json "traces/$NAME/1" | jq '.pairs | length')" 2
}

# slurm prolog|epilog JOB [COMMENT]: with as little in the environment as slurmd gives.
slurm() {
    env -i MPITRACE_DEFAULTS="$WORK/defaults" SLURM_JOB_ID="$2" SLURM_JOB_COMMENT="${3-}" SLURMD_NODENAME=n1 \
        "$PREFIX/libexec/mpitrace-bpf/slurm-$1" 3>&- 4>&-
}

@test "the prolog traces only a job that asks, from its start, and the epilog leaves no tracer" {
    prepare openmpi4 ring 2
    local id=$SRANDOM tracer
    printf 'TRACE_DIR=%q\nRUN_DIR=%q\n' "$WORK/traces" "$WORK/run" >defaults
    SLURM_ID=$id
    slurm prolog "$id" "not-mpitrace"
    [[ ! -e traces ]]
    slurm prolog "$id" "urgent,mpitrace"
    read -r tracer _ <"run/$id.pid"
    SLURM_JOB_ID=1$id start_job "$PROGRAM"
    finish "$JOB"
    SLURM_JOB_ID=$id start_job "$PROGRAM"
    finish "$JOB"
    slurm epilog "$id"
    ended "$tracer"
    assert_equal "$(find traces -name '*.mpitrace' | wc -l)" 1
    run -0 --separate-stderr "$MPITRACE" report --json "traces/$id/n1"
    # shellcheck disable=SC2154  # run sets it
    assert_equal "$(jq '.pairs | length' <<<"$output")$stderr" 2
}

@test "the prolog traces nothing into a folder that another user can change" {
    need root
    local folder
    mkdir -m 777 open
    install -d -o 61001 theirs
    for folder in open theirs; do
        printf 'TRACE_DIR=%q\nRUN_DIR=%q\nMPITRACE=/absent\n' "$WORK/$folder" "$WORK/run" >defaults
        run -0 slurm prolog 41 mpitrace
        assert_match "$output" 'job 41 is not traced: .* only root can change'
        assert_equal "$(ls "$folder")" ""
    done
}

@test "prolog and epilog succeed when the tracer is missing, and spare a process that took its id" {
    printf 'TRACE_DIR=%q\nRUN_DIR=%q\nMPITRACE=/absent\n' "$WORK/traces" "$WORK/run" >defaults
    slurm prolog 41 mpitrace
    assert_grep /absent traces/41/n1/tracer.messages
    start sleeper sleep 60
    echo "$PID 1" >run/41.pid
    slurm epilog 41
    run -1 ended "$PID"
}
