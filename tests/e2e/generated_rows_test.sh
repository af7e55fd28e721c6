#!/bin/bash
# The gate's generated rows, in their small form: options, declined values, baselines, jobs and shards.
# shellcheck source=tests/harness/mock.sh
. "$MOECHECK_SOURCE/tests/harness/mock.sh"

gate=(moecheck run --subject "$mock" --suite gate-emulated --weights mxfp4 --activations bf16)
quick=("${gate[@]}" --pin "hidden=64,intermediate=32,experts=8,N=9")

# rows FOLDER: all that was found, in any order.
rows() {
    python3 -c 'import csv, sys
for row in csv.DictReader(open(sys.argv[1])): print({**row, "seconds": 0})' "$1/results.csv" | sort
}

# Every pair is covered, but for those of a declined value.
covers_the_rest() {
    local covered all declined
    read -r covered all declined < <(sed -En 's/.* ([0-9]+) of ([0-9]+) pairs .* with ([0-9]+) pairs.*/\1 \2 \3/p' "$scratch/output.txt")
    same $((all - covered - declined)) "$1"
}

check_a_bug_that_needs_two_values_is_found_and_described() {
    MOCK_ALL=louder MOCK_WHEN="ep=2 bias=0" expect 1 "${gate[@]}"
    printed "wrong values: fails only with ep=2 and no bias"
    covers_the_rest 0
}

check_options_are_factors() {
    local -x MOCK_OPTIONS="mock=fine mock=louder"
    MOCK_WHEN=bias=1 expect 1 "${quick[@]}"
    printed "fails only with opt.mock=louder and a bias"
    expect 0 "${quick[@]}" --pin opt.mock=fine --out pinned
    same "$(column pinned/results.csv spec | grep -vc opt.mock=fine)" 5
    MOCK_OPTIONS="mock" expect 3 "${quick[@]}"
    printed "mock's hello: option 'mock'"
    expect 2 "${gate[@]}" --pin bais=1
    printed "did you mean 'bias'"
    expect 2 moecheck run --pin bias=1
}

check_a_declined_value_costs_only_its_own_pairs() {
    MOCK_DECLINE=bias=1 expect 0 "${quick[@]}" --out less
    printed "bias=1; glu=geglu_tanh"
    covers_the_rest 0
    MOCK_DECLINE="bias=1 ep=2" expect 0 "${quick[@]}"
    covers_the_rest 1
    MOCK_DECLINE=beta=0 expect 3 "${quick[@]}"
    covers_the_rest 0
    MOCK_DECLINE=bias=1 MOCK_DECLINES_CALLS=1 expect 0 "${quick[@]}" --out late
    same "$(rows late | grep "'pass'")" "$(rows less | grep "'pass'")"

    expect 0 "${quick[@]}" --baseline less --out more
    MOCK_DECLINE=bias=1 expect 1 "${quick[@]}" --baseline more
    printed "now unsupported: not today"
    MOCK_DECLINE=weight_at=glu expect 1 "${quick[@]}" --baseline less
}

check_jobs_and_shards_give_the_same_rows() {
    local -x MOCK_DECLINE="bias=1 ep=2" MOCK_OPTIONS=mock=fine
    expect 0 "${quick[@]}" --out one
    expect 0 "${quick[@]}" --jobs 3 --out three
    same "$(rows three)" "$(rows one)"
    for shard in 1 2; do
        expect 0 "${quick[@]}" --shard "$shard/2" --jobs 2 --out "shards/$shard"
    done
    same "$( (rows shards/1 && rows shards/2) | sort)" "$(rows one)"
    expect 0 moecheck run --subject "echo \"job \$MOECHECK_JOB\" >>jobs.txt; $mock" --jobs 2 --case "$shape,seed=1|2|3|4"
    same "$(sort jobs.txt | paste -sd ,)" "job ,job 1"
    MOCK_EXIT=5 expect 1 "${quick[@]}" --jobs 2
}

check_resuming() {
    local -x MOCK_DECLINE=bias=1
    expect 0 "${quick[@]}" --out whole
    cp -r whole part
    sed -i '21,$d' part/results.csv
    sed -i 's/^status,complete/status,incomplete/' part/env.csv
    expect 0 "${quick[@]}" --out part --resume
    same "$(rows part)" "$(rows whole)"
    MOCK_ALL=zero MOCK_WHEN=ep=2 expect 2 "${quick[@]}" --out whole --resume
    printed "mock has changed since"
}

check_padding_rows_may_be_asked_to_be_zero() {
    expect 1 moecheck run --kernel w4a16 --device host --case "$small,nan_rows=1,nan_rows_zeroed=1"
    printed "gives nan in padding row 12, whose routing weights are 0"
    MOCK_ALL=no-nan expect 0 moecheck run --subject "$mock" --case "$small,nan_rows=1,nan_rows_zeroed=1"
}

run_checks "$@"
