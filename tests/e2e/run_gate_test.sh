#!/bin/bash
# Ways in which a gate could forget what went wrong, or pass what it had not compared.
# shellcheck source=tests/harness/mock.sh
. "$MOECHECK_SOURCE/tests/harness/mock.sh"

pair=(--subject "$mock" --case "$small,opt.mock=a|b")

# gate STATUS BASELINE ARGUMENT...: `run --baseline`, `compare`, JUnit and Markdown all give the status.
gate() {
    local status=$1 baseline=$2 listed=()
    shift 2
    [[ ! -e known.csv ]] || listed=(--known-failures known.csv)
    rm -rf new gate
    expect "$status" moecheck run "$@" --baseline "$baseline" "${listed[@]}" --out new
    expect "$status" moecheck compare "$baseline" new "${listed[@]}" --out gate
    cmp new/junit.xml gate/junit.xml
    case $status in
    0) contains gate/junit.xml 'failures="0" errors="0"' && contains gate/compare.md "No regression" ;;
    1) contains gate/junit.xml '<failure' && contains gate/compare.md "Regressed" ;;
    3) contains gate/junit.xml '<error' && contains gate/compare.md "No verdict" ;;
    esac
}

check_a_named_subject_must_be_judged() {
    local both=(--subject "$mock" --kernel w4a16 --device host)
    MOCK_ALL=decline expect 3 moecheck run "${both[@]}" --case "$small" --allow-unsupported --out base
    printed "mock on test was judged on no case"
    MOCK_ALL=decline gate 3 base "${both[@]}" --case "$small"
    # A shard may hold nothing for a subject, if another does.
    for shard in 1 2; do
        local sharded=("${both[@]}" --case "$small,opt.mock=a|b" --shard "$shard/2")
        MOCK_a=decline expect 0 moecheck run "${sharded[@]}"
        MOCK_ALL=decline expect 3 moecheck run "${sharded[@]}"
    done
}

check_a_failure_may_not_get_worse() {
    MOCK_a=wrong-value expect 1 moecheck run "${pair[@]}" --out base
    MOCK_a=wrong-value gate 0 base "${pair[@]}"
    MOCK_a=crash gate 1 base "${pair[@]}"
    printed "the cause changed from 'mismatch' to 'crash'"
    MOCK_a=zero gate 1 base "${pair[@]}"
    printed "the wrong elements grew from 3 to"
    MOCK_a=louder expect 1 moecheck run "${pair[@]}" --out loud
    MOCK_a=zero gate 1 loud "${pair[@]}"
    printed "the RMS error grew from 25"
    printf 'kernel,case,cause,reason\nmock,*,mismatch,soon\n' >known.csv
    MOCK_a=wrong-value gate 0 base "${pair[@]}"
    MOCK_a=crash gate 1 base "${pair[@]}"
    MOCK_a=zero gate 1 base "${pair[@]}"
}

check_a_baseline_that_crashed_excuses_nothing() {
    MOCK_ALL=crash expect 1 moecheck run "${pair[@]}" --out base
    MOCK_ALL=zero gate 1 base "${pair[@]}"
    MOCK_ALL=crash gate 3 base "${pair[@]}"
    gate 0 base "${pair[@]}"
}

check_compare_sees_a_missed_expectation() {
    local expecting=(--kernel w4a16 --device host --case "$small,kernel=w4a16,expect=mismatch")
    expect 0 moecheck run "${expecting[@]}" --fault gate-up-swap --out base
    gate 0 base "${expecting[@]}" --fault gate-up-swap
    gate 1 base "${expecting[@]}"
}

check_compare_sees_a_missed_dispatch() {
    expect 0 moecheck run "${pair[@]}" --out base
    gate 3 base "${pair[@]}" --case "$small,expect_dispatch=no-such-tile"
    printed "missed its expect_dispatch"
}

check_compare_sees_an_unsupported_case() {
    expect 0 moecheck run "${pair[@]}" --out base
    gate 3 base "${pair[@]}" --case "$small,opt.mock=decline"
    expect 0 moecheck report new --out report
    contains report/summary.md "no subject supports some of the cases"
    gate 0 base "${pair[@]}" --case "$small,opt.mock=decline" --allow-unsupported
}

check_a_run_is_not_its_own_baseline() {
    expect 0 moecheck run "${pair[@]}" --out runs/main
    MOCK_a=zero expect 1 moecheck run "${pair[@]}" --out runs/pr
    expect 3 moecheck compare runs runs/pr
    printed "a run cannot be its own"
    ln -s runs/pr link
    expect 3 moecheck compare runs/pr/results.csv link
    MOCK_a=zero expect 3 moecheck run "${pair[@]}" --out runs/pr --resume --baseline runs/pr
}

check_an_earlier_try_is_no_baseline() {
    expect 0 moecheck run "${pair[@]}" --out runs/main
    for try in runs/1 runs/deeper/2 elsewhere; do
        MOCK_a=zero expect 1 moecheck run "${pair[@]}" --baseline runs --out "$try"
        expect 1 moecheck compare runs "$try"
    done
    expect 0 moecheck run "${pair[@]}" --baseline runs --out runs/3
    expect 0 moecheck compare runs/deeper elsewhere
    MOCK_a=zero expect 1 moecheck run "${pair[@]}" --baseline runs/main --out runs/4
    MOCK_a=zero expect 3 moecheck run "${pair[@]}" --baseline runs --out runs/5
}

check_a_comparison_must_pair_something() {
    expect 0 moecheck run "${pair[@]}" --out base
    expect 3 moecheck run "${pair[@]}" --baseline base --shard 1/2 --label MI355X
    printed "no row is in both runs"
    head -n 1 base/results.csv >header.csv
    gate 3 header.csv "${pair[@]}"
    expect 0 moecheck run --subject "$mock" --case "$small,seed=1,opt.mock=c|d" --baseline base --shard 1/2
}

check_a_column_that_narrows_narrows() {
    expect 0 moecheck run "${pair[@]}" --out base
    MOCK_a=zero expect 1 moecheck run "${pair[@]}" --out new
    # listed STATUS COLUMN VALUE
    listed() {
        printf 'kernel,arch,case,reason,%s\nmock,*,*,soon,%s\n' "$2" "$3" >known.csv
        expect "$1" moecheck compare base new --known-failures known.csv
    }
    for column in gfx:gfx942:test device:MI300X:test TP:2:1.0 failure:crash:mismatch 'Hidden Size:2880:32|64' \
        opt.mock:b:a data:lattice:; do
        IFS=: read -r name other own <<<"$column"
        listed 1 "$name" "$other"
        listed 0 "$name" "$own"
    done
    listed 0 ticket MOE-17
    printed "these columns narrow no entry: ticket"
    listed 2 failure "wrong values"
}

check_resume_notices_a_rebuilt_kernel() {
    expect 0 moecheck run "${pair[@]}" --out finished
    MOCK_b=zero expect 2 moecheck run "${pair[@]}" --out finished --resume
    printed "mock has changed since"
    expect 0 moecheck run "${pair[@]}" --out finished --resume
    sed -i 's/^status,complete/status,incomplete/' finished/env.csv
    MOCK_ALL=zero expect 2 moecheck run "${pair[@]}" --out finished --resume
    MOCK_a=wrong-value expect 1 moecheck run "${pair[@]}" --out failing
    MOCK_a=zero expect 2 moecheck run "${pair[@]}" --out failing --resume
}

check_resume_adds_no_row_twice() {
    for _ in 1 2; do
        expect 0 moecheck run "${pair[@]}" --case "$small,unsupported=Int8 is not judged" --allow-unsupported \
            --out run --resume
        same "$(values run verdict)" "pass pass unsupported"
    done
}

check_the_order_of_calls_does_not_bear_on_degradation() {
    for calls in 1+64 64+1; do
        for figures in old:0.002 new:0.004; do
            printf 'kernel,arch,spec,verdict,rms_error,max_error\nk,a,"hidden=64,tokens=64,calls=%s",pass,%s,0.01\n' \
                "$calls" "${figures#*:}" >"${figures%:*}.csv"
        done
        expect 0 moecheck compare old.csv new.csv
    done
}

check_a_failed_divisibility_check_is_a_reshape() {
    MOCK_a=indivisible expect 1 moecheck run "${pair[@]}" --out run
    same "$(values run cause)" "reshape "
}

check_headings_tell_swept_options_apart() {
    MOCK_ALL=zero expect 1 moecheck run "${pair[@]}"
    same "$(grep '^FAIL ' "$scratch/output.txt" | sort -u | wc -l)" 2
}

check_markdown_pings_nobody() {
    expect 0 moecheck run "${pair[@]}" --out base
    expect 1 moecheck run "${pair[@]}" --case "$small,name=ask @octocat,opt.mock=zero" --baseline base --out new
    contains new/compare.md "ask @&#8203;octocat"
}

check_a_bad_exit_status_fails() {
    expect 0 moecheck run "${pair[@]}" --out base
    MOCK_EXIT=66 expect 1 moecheck run "${pair[@]}" --out noisy
    printed "at shutdown, mock on test exited with status 66"
    MOCK_EXIT=66 gate 1 base "${pair[@]}"
    MOCK_EXIT=66 gate 0 noisy "${pair[@]}"
}

check_shards_of_two_versions_do_not_merge() {
    expect 0 moecheck run "${pair[@]}" --out base
    for shard in 1 2; do
        MOCK_VERSION=$shard expect 0 moecheck run "${pair[@]}" --shard "$shard/2" --out "shards/$shard"
    done
    expect 3 moecheck compare base shards
    printed "its env.version is '2', not '1'"
    expect 3 moecheck report shards --out report
    # Two whole runs are a history.
    for shard in 1 2; do
        MOCK_VERSION=$((3 - shard)) expect 0 moecheck run "${pair[@]}" --shard "$shard/2" --out "shards/other-$shard"
    done
    expect 0 moecheck report shards --out report
}

check_an_oversized_file_is_refused_unread() {
    truncate -s 2G huge.csv
    local peak
    peak=$(python3 -c 'import resource, subprocess
subprocess.run(["moecheck", "compare", "huge.csv", "huge.csv"], stderr=open("refusal.txt", "w"))
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)')
    contains refusal.txt "larger than the limit"
    ((peak < 500000)) || fail "it took $peak KiB"
}

run_checks "$@"
