# shellcheck shell=bash
# Completion for moecheck. Commands and flags are read from --help, and names from `moecheck list`.

_moecheck_names() {
    "$1" list "$2" 2>/dev/null | cut -d ' ' -f 1
}

# _moecheck_choices PROGRAM WORD PREVIOUS: prints nothing where a file is wanted.
_moecheck_choices() {
    local program=$1 command=${COMP_WORDS[1]}
    if ((COMP_CWORD > 1)) && [[ $2 == -* ]]; then
        "$program" help "$command" 2>/dev/null | sed -n 's/^  \(--[a-z-]\+\).*/\1/p'
        return
    fi
    case $COMP_CWORD:$3 in
    1:* | 2:help) "$program" --help | sed -n 's/^  \([a-z]\+\) .*/\1/p' ;;
    2:list) "$program" help list | sed -n '1{s/.* //; s/|/ /g; p}' ;;
    2:layout) _moecheck_names "$program" layouts ;;
    *:--emulate) "$program" help run | grep -o 'gfx[0-9]\+' | sort -u ;;
    *:--kernel | *:--device | *:--suite | *:--fault | *:--backend) _moecheck_names "$program" "${3#--}s" ;;
    esac
}

_moecheck() {
    mapfile -t COMPREPLY < <(compgen -W "$(_moecheck_choices "$@")" -- "$2")
}

complete -o default -F _moecheck moecheck
