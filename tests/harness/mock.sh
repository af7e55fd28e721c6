# shellcheck shell=bash disable=SC2034 # the variables are for the scripts that source this
# A small case, and a subject that misbehaves as the case's opt.mock says.
# shellcheck source=tests/support/shell.sh
. "$MOECHECK_SOURCE/tests/support/shell.sh"
PATH=$MOECHECK_BUILD/tests:$PATH
export OMP_WAIT_POLICY=passive # spinning threads would starve the tests that run alongside
shape=hidden=64,intermediate=32,experts=3,top_k=2
small=$shape,tokens=4,data=normal
mock="mock-subject 'moecheck-kernels-host w4a16'"

# values FOLDER COLUMN: on one line.
values() {
    column "$1/results.csv" "$2" | paste -sd ' '
}

# eventually COMMAND...
eventually() {
    for _ in {1..1200}; do
        if "$@"; then return; fi
        sleep 0.05
    done
    fail "never true: $*"
}

has_ended() {
    ! grep -qs '^State:[[:space:]]*[^Z[:space:]]' "/proc/$1/status"
}

# The hung subject and its child are gone.
no_process_is_left() {
    local subject child
    read -r subject child <pids
    eventually has_ended "$subject"
    eventually has_ended "$child"
    rm pids
}
