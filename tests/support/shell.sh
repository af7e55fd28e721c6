# shellcheck shell=bash
# Sourced by every end-to-end script: moecheck on the PATH, a scratch folder as the working directory, assertions.
set -euo pipefail
export PATH="$MOECHECK_BUILD:$PATH"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

fail() {
    echo "FAILED at ${BASH_SOURCE[-1]##*/}:${BASH_LINENO[-2]} (${FUNCNAME[*]:1}): $*" >&2
    exit 1
}

skip() {
    echo "skipped: $*"
    exit 77
}

# expect STATUS COMMAND...: runs the command and leaves what it printed in output.txt.
expect() {
    local wanted=$1 status=0
    shift
    "$@" >"$scratch/output.txt" 2>&1 || status=$?
    [[ $status == "$wanted" ]] || fail "status $status, not $wanted, from: $*"$'\n'"$(cat "$scratch/output.txt")"
}

# contains FILE TEXT
contains() {
    grep -qF -- "$2" "$1" || fail "no '$2' in $1:"$'\n'"$(head -c 4000 "$1")"
}

# printed TEXT: the last command given to `expect` printed it.
printed() {
    contains "$scratch/output.txt" "$1"
}

# column FILE NAME: one CSV column, a value a line.
column() {
    python3 -c 'import csv, sys
for row in csv.DictReader(open(sys.argv[1], newline="")): print(row[sys.argv[2]])' "$1" "$2"
}

# same GOT WANTED
same() {
    [[ $1 == "$2" ]] || fail "got '$1', wanted '$2'"
}

# run_checks [NAME...]: runs each function check_NAME, or only those named, each in a folder of its own.
run_checks() {
    local check checks=("${@/#/check_}")
    (($#)) || mapfile -t checks < <(compgen -A function check_)
    for check in "${checks[@]}"; do
        mkdir "$scratch/$check"
        cd "$scratch/$check"
        "$check"
    done
}
