#!/bin/bash
# Help, lists, completion, colour, and the messages for a bad command line.
# shellcheck source=tests/harness/mock.sh
. "$MOECHECK_SOURCE/tests/harness/mock.sh"

expect 0 moecheck --version
printed "moecheck $(sed -n 's/^project(moecheck VERSION \([0-9.]*\).*/\1/p' "$MOECHECK_SOURCE/CMakeLists.txt")"
expect 2 moecheck

# Every command has an example, and a line in the reference.
for source in "$MOECHECK_SOURCE"/harness/commands/*.c; do
    command=$(basename "$source" .c)
    expect 0 moecheck "$command" --help
    sed -n '/^Example:/,$p' output.txt | grep -q "moecheck $command" || fail "$command has no example"
    contains "$MOECHECK_SOURCE/docs/reference.md" "| \`moecheck $command"
done

for list in kernels devices suites models layouts backends faults weights activations glus; do
    expect 0 moecheck list "$list"
    if [[ ! -s output.txt ]] || grep -vE '^[^ ]+ +[^ ]' output.txt; then fail "list $list lacks a name or description"; fi
done

# refused MESSAGE ARGUMENT...
refused() {
    expect 2 moecheck "${@:2}"
    printed "$1"
}
refused "did you mean 'run'" rnu
refused "did you mean --kernel" run --kernle w4a16
refused "did you mean --allow-unsupported" run --allow
refused "did you mean 'w4a16'" run --kernel w4a61
refused "did you mean 'smoke'" run --suite smok
refused "did you mean 'cuda'" run --device cudaa
refused "did you mean 'mxfp4'" run --weights mxpf4
refused "did you mean 'gate-up-swap'" run --kernel w4a16 --fault gate-up-swp
refused "did you mean 'kernels'" list kernel
refused "unexpected argument 'smoke'" run smoke
refused "--out needs a value" run --out --resume
refused "--seed is given twice" run --seed 1 --seed=2
refused "--resume takes no value" run --resume=yes
refused "--resume needs --out" run --resume
refused "above 0" run --timeout 0
refused "from 1 to N" run --shard 0/4
refused "--recipe" run --recipe glu=f16
refused "leave none" run --case "$small" --weights bf16
refused "--wrap is empty" run --kernel torch --wrap ''
refused "only to built-in kernels" run --kernel torch --device cuda
refused "--fault needs --kernel" run --fault gate-up-swap
refused "exactly one --cases" run --changed-from old.csv
refused "go together" run --checkpoint model
test ! -e moecheck-runs

# shellcheck source=harness/cli/completion.bash
. "$MOECHECK_SOURCE/harness/cli/completion.bash"
completions() {
    COMP_WORDS=(moecheck "$@") COMP_CWORD=$#
    _moecheck moecheck "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    echo "${COMPREPLY[*]}"
}
same "$(completions ru)" run
same "$(completions run --ca)" "--cases --case"
same "$(completions run --suite smo)" smoke
same "$(completions list ke)" kernels
same "$(completions run --out '')" ""

on_terminal() {
    expect 0 env TERM=xterm "$1" python3 -c 'import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))' \
        moecheck run --subject "$mock" --case "$small" </dev/null
    printed "row 1 of 1"
}
on_terminal NO_COLOR=
printed $'\033[1;32mPASSED'
on_terminal NO_COLOR=1
if grep -q $'\033' output.txt; then fail "colour despite NO_COLOR"; fi
expect 0 moecheck run --subject "$mock" --case "$small"
if grep -q $'[\033\r]' output.txt; then fail "piped output is not plain"; fi
