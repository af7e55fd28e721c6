#!/bin/bash
# Programs written against the first release keep working: scripts, subjects and adapters.
# shellcheck source=tests/release/release.sh
. "$MOECHECK_SOURCE/tests/release/release.sh"

flags_in() {
    grep -oE -- '^ +--[a-z-]+' | tr -d ' ' | sort -u
}

check_commands_and_flags() {
    for source in "$old_source"/harness/commands/*.c; do
        local command
        command=$(basename "$source" .c)
        expect 0 moecheck "$command" --help
        same "$(comm -23 <(released "$command" --help | flags_in) <(flags_in <"$scratch/output.txt"))" ""
    done
    (($(released run --help | flags_in | wc -l) > 20)) || fail "the flags were not found"
}

check_columns_are_only_added() {
    for program in released moecheck; do
        expect 0 "$program" run --subject "$mock" --case "$small" --out "$program-base"
        MOCK_ALL=zero expect 1 "$program" run --subject "$mock" --case "$small" --baseline "$program-base" --out "$program"
        expect 0 "$program" report "$program" --out "$program/report"
        expect 0 "$program" plan --case model=gpt-oss-20b --arch gfx942 --out "$program/plan"
    done
    for file in released/*.csv released/*/*.csv; do
        local header
        header=$(head -n 1 "$file" | tr -d '\r')
        same "$(head -c "${#header}" "moecheck/${file#*/}")" "$header"
    done
}

# The release's own scripts are programs that rely on its flags, exit statuses and columns.
check_its_scripts() {
    for script in run_status judge; do
        MOECHECK_SOURCE=$old_source expect 0 bash "$old_source/tests/e2e/${script}_test.sh"
    done
}

check_its_side_of_the_protocol() {
    local cases=(--case "$shape,bias=1,ep=2" --case "hidden=64,tp=2,data=normal,reduce=int6")
    expect 0 moecheck run --subject "$old_build/moecheck-kernels-host quick-reduce" "${cases[@]}"
    expect 0 released run --subject "$MOECHECK_BUILD/moecheck-kernels-host quick-reduce" "${cases[@]}"
}

check_its_header_and_library() {
    local example=$old_source/examples/subject/plain_moe.c run=(moecheck run --case "$small,weights=bf16" --subject)
    expect 0 cc "$example" -I "$old_source/kernels/subject/include" -L "$old_build/kernels/subject" \
        -lmoecheck-subject -lm -o built-then
    expect 0 cc -Wall -Wextra -Werror "$example" -I "$MOECHECK_SOURCE/kernels/subject/include" \
        -L "$MOECHECK_BUILD/kernels/subject" -lmoecheck-subject -lm -o built-now
    expect 0 "${run[@]}" "LD_LIBRARY_PATH='$old_build/kernels/subject' ./built-then"
    expect 0 "${run[@]}" "LD_LIBRARY_PATH='$MOECHECK_BUILD/kernels/subject' ./built-then"
    expect 0 "${run[@]}" "LD_LIBRARY_PATH='$MOECHECK_BUILD/kernels/subject' ./built-now"
}

run_checks "$@"
