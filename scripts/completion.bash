# Bash completion for mpitrace-bpf. Commands, options and their choices come from its --help.
# shellcheck shell=bash

# Takes candidates from standard input. They may be other users' process names, so they never meet
# compgen -W, which would expand them.
_mpitrace_bpf_offer() {
    local word
    while IFS= read -r word; do
        [[ $word != "$1"* ]] || COMPREPLY+=("$(printf %q "$word")")
    done
}

_mpitrace_bpf() {
    local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} command=${COMP_WORDS[1]}
    local program=${COMP_WORDS[0]/#\~/$HOME} help i entry
    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        _mpitrace_bpf_offer "$word" < <(printf '%s\n' --help --version &&
            "$program" --help 2>/dev/null | awk '/^Commands:/ { on = 1; next } !NF { on = 0 } on { print $1 }')
        return
    fi
    for ((i = 2; i < COMP_CWORD; i++)); do
        [[ ${COMP_WORDS[i]} == -- ]] || continue
        [[ $command != run ]] || ((i + 1 < COMP_CWORD)) || _mpitrace_bpf_offer "$word" < <(compgen -c -- "$word")
        return
    done
    # Bash splits --option=value into three words.
    if [[ $word == = ]]; then word=; elif [[ $previous == = ]]; then previous=${COMP_WORDS[COMP_CWORD - 2]}; fi
    help=$(ARGP_HELP_FMT=rmargin=5000,opt-doc-col=80 LC_ALL=C "$program" "$command" --help 2>/dev/null)
    entry=$(awk -v flag="$previous" '/^ +-/ { sub(/^ +/, ""); name = $0; sub(/=.*|  .*/, "", name)
        if (index(", " name ",", ", " flag ",") && substr($0, length(name) + 1, 1) == "=")
            print substr($0, length(name) + 2) }' <<<"$help")
    if [[ ${entry%% *} == *'|'* ]]; then
        _mpitrace_bpf_offer "$word" < <(tr '|' '\n' <<<"${entry%% *}")
    elif [[ $previous == --pid ]]; then
        _mpitrace_bpf_offer "$word" < <(cd /proc && printf '%s\n' [0-9]*)
    elif [[ $entry =~ ^[A-Z]+\ +([[:alnum:]]+(\ \([^\)]*\))?(,\ [[:alnum:]_]+)+(\ or\ [[:alnum:]_]+)) ]]; then
        _mpitrace_bpf_offer "$word" < <(sed -E 's/ \([^)]*\)//; s/, | or /\n/g' <<<"${BASH_REMATCH[1]}")
    elif [[ -n $entry ]]; then
        return # file names, by -o default
    elif [[ $word == -* ]]; then
        _mpitrace_bpf_offer "$word" < <(sed -nE 's/^ +(-., )?(--[a-z][a-z0-9-]*).*/\2/p' <<<"$help")
    elif [[ $command == @(attach|doctor|top|stuck) ]]; then
        _mpitrace_bpf_offer "$word" < <(cat /proc/[0-9]*/comm 2>/dev/null | sort -u)
    fi
}

complete -o default -F _mpitrace_bpf mpitrace-bpf
