#!/bin/bash
# What the first release stored opens whole, and its baselines gate a new run of the same command.
# shellcheck source=tests/release/release.sh
. "$MOECHECK_SOURCE/tests/release/release.sh"

# still_gates OLD_STATUS ARGUMENT...: every row pairs, and none has got worse.
still_gates() {
    rm -rf old new
    expect "$1" released run "${@:2}" --out old
    expect 0 moecheck run "${@:2}" --baseline old --out new
    same "$(column new/compare.csv base_verdict | grep -c .)" "$(column old/results.csv verdict | wc -l)"
    same "$(paste <(column new/results.csv verdict) <(column new/results.csv optional) | sed -n 's/\t0$//p' | sort)" \
        "$(column old/results.csv verdict | sort)"
}

check_the_gate_suite() {
    still_gates 0 --kernel w4a16 --device host --suite gate --weights mxfp4 --activations bf16
}

check_rows_whose_calls_proved_nothing() {
    still_gates 0 --kernel w4a16 --device host --case "$small,calls=0" \
        --case 'hidden=64,intermediate=32,experts=128,top_k=4,ep=8,tokens=1,calls=none|10'
    contains new/compare.csv "as an earlier release misread it"
}

check_other_formats_and_the_all_reduce() {
    still_gates 0 --device host --case "$shape,tokens=3,activations=fp8_static|mxfp8|mxfp4" \
        --case "$small,weights=fp8_block,activations=fp8_block" --case "hidden=64,tp=2,data=normal,reduce=int6"
}

check_failures_and_known_failures() {
    MOCK_a=wrong-value MOCK_b=indivisible still_gates 1 --subject "$mock" --case "$small,opt.mock=a|b|c|decline" \
        --allow-unsupported
    expect 0 released run --subject "$mock" --case "$small,opt.mock=a|b|c" --out right
    printf 'kernel,case,cause,reason,ticket\nmock,opt.mock=a,mismatch,soon,17\nmock,*,error,later,18\n' >known.csv
    for program in released moecheck; do
        expect 0 "$program" compare right old --known-failures known.csv
        printed "2 known failures"
    done
    expect 0 moecheck compare right new --known-failures known.csv
    expect 0 moecheck compare old new --known-failures "$old_source/examples/known-failures.csv"
    expect 0 moecheck report old --out report
    same "$(column report/test.csv message)" "$(column old/results.csv message)"
}

check_shards_and_resuming() {
    local run=(run --subject "$mock" --case "$small,seed=1|2|3|4")
    expect 0 released "${run[@]}" --shard 1/2 --out shards/1
    expect 0 released "${run[@]}" --shard 2/2 --out shards/2
    expect 0 moecheck "${run[@]}" --baseline shards
    sed -i '$d' shards/2/results.csv
    sed -i 's/^status,complete/status,incomplete/' shards/2/env.csv
    expect 0 moecheck "${run[@]}" --shard 2/2 --out shards/2 --resume
    expect 0 moecheck "${run[@]}" --baseline shards
    printed "4 unchanged"
}

check_what_its_folders_leave_unsaid() {
    expect 0 released run --subject "$mock" --case "$small" --out base
    expect 3 released run --subject "$mock" --case "$small" --case "$small,opt.mock=decline" --out unsupported
    expect 0 moecheck compare base unsupported
    expect 3 released run --subject "$mock" --case "$small" --case "$small,expect_dispatch=tile" --out undispatched
    expect 3 moecheck compare base undispatched
    printed "missed its expect_dispatch"
    MOCK_ALL=decline expect 0 released run --subject "$mock" --kernel w4a16 --device host --case "$small" --out idle
    cp -r idle again
    expect 3 moecheck compare idle again
}

# A subject that declines everything shows how each case was read, without the cost of judging it.
check_case_files_and_plans() {
    local files=()
    for suite in smoke incidents limits; do
        files+=(--cases "$old_source/cases/suites/$suite.csv")
    done
    expect 3 released run --subject odd-reducer "${files[@]}" --weights 'mxfp4|mxfp8|fp8_block|bf16' --out old
    expect 3 moecheck run --subject odd-reducer "${files[@]}" --weights 'mxfp4|mxfp8|fp8_block|bf16' --out new
    same "$(column new/results.csv spec)" "$(column old/results.csv spec)"
    expect 0 released plan --case 'model=gpt-oss-20b,tp=1|8' --arch gfx942 --out old-plan
    expect 0 moecheck plan --case 'model=gpt-oss-20b,tp=1|8' --arch gfx942 --out new-plan
    expect 0 moecheck compare old-plan new-plan
}

run_checks "$@"
