#!/bin/bash
# A subject that misbehaves costs one row, with the right cause, and the run goes on.
# shellcheck source=tests/harness/mock.sh
. "$MOECHECK_SOURCE/tests/harness/mock.sh"

expect 1 moecheck run --subject "$mock" --out mischief \
    --case "$small,opt.mock=crash|a|garbage|b|wrong-shape|c|reshape|d|escapes|flood|wrong-value|e"
same "$(values mischief verdict)" "fail pass fail pass fail pass fail pass fail pass fail pass"
same "$(values mischief cause | xargs)" "crash protocol protocol reshape error mismatch"
printed "killed by signal 9"
printed "is invalid for input of size 8294400"
printed "y[0][3] = 32768"
if grep -rl $'\033' output.txt mischief; then fail "an escape got through"; fi
contains mischief/subject.log "warming up"
contains mischief/subject.log "the log is full"
(($(stat -c %s mischief/subject.log) < 17000000)) || fail "the log is unbounded"
contains mischief/env.csv "complete"

# The printed command replays the failure.
expect 1 sh -c "$(grep '^  moecheck run.*wrong-value' output.txt) --out replay"
same "$(values replay cause) $(values replay spec)" "mismatch $(column mischief/results.csv spec | grep wrong-value)"

expect 1 moecheck run --subject "$mock" --case "$small,opt.mock=hang|a" --timeout 30 --start-timeout 3 --out hang
same "$(values hang cause),$(values hang verdict)" "timeout ,fail pass"
printed "--start-timeout 3"
no_process_is_left

# One that never starts has no verdict, and does not use up the folder or stop the others.
expect 3 moecheck run --subject 'echo "No module named aiter" >&2; exit 1' --case "$small" --out absent
printed "No module named aiter"
expect 3 moecheck run --subject 'exit 1' --subject "$mock" --case "$small" --out absent
same "$(values absent verdict)" pass
contains absent/env.csv incomplete
expect 1 moecheck run --subject "mkdir once && exec $mock" --case "$small,opt.mock=crash|a" --out once-only
printed "did not start again"
same "$(values once-only cause)" crash

expect 2 moecheck run --subject "$mock" --subject "env $mock" --case "$small"
printed "could not be told apart"

# A wrapper goes before a command or a built-in kernel.
expect 0 moecheck run --subject "$mock" --wrap 'env MOCK_NAME=wrapped' --case "$small" --out wrapped
same "$(values wrapped kernel)" wrapped
expect 0 moecheck run --kernel w4a16 --device host --wrap 'touch used; exec' --case "$small"
test -e used

# Binding the reference's threads does not confine moecheck, or its subject, to one CPU.
for binding in OMP_PROC_BIND=true OMP_PLACES=threads; do
    expect 0 env "$binding" moecheck run --subject "grep Cpus_allowed_list /proc/self/status >cpus; exec $mock" \
        --case "$small" --out "bound-$binding"
    same "$(cat cpus)" "$(grep Cpus_allowed_list /proc/self/status)"
done
