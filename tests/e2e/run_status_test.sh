#!/bin/bash
# Exit statuses, and which kernels are given which cases.
# shellcheck source=tests/harness/mock.sh
. "$MOECHECK_SOURCE/tests/harness/mock.sh"

expect 0 moecheck run --device host --case "$small,activations=bf16|mxfp4"
same "$(values moecheck-runs/* kernel),$(values moecheck-runs/* verdict)" "w4a16 w4a16-ck-layout w4a4,pass pass pass"
expect 0 moecheck run --device host --case "$small,activations=bf16|mxfp4" --case "$small,activations=mxfp4" \
    --activations MXFP4 --label MI355X --seed 7 --out narrowed
same "$(values narrowed kernel) $(values narrowed label)" "w4a4 MI355X"
contains narrowed/results.csv seed=7

# Unsupported cases cost the verdict unless that is allowed, or another subject takes them.
declined=(--subject "$mock" --case "$small,opt.mock=a|decline")
expect 3 moecheck run "${declined[@]}"
printed "not today"
expect 0 moecheck run "${declined[@]}" --allow-unsupported
expect 0 moecheck run "${declined[@]}" --kernel w4a16 --device host
expect 3 moecheck run --subject "$mock" --case "$small,opt.mock=decline" --allow-unsupported
printed "nothing was judged"
expect 1 moecheck run "${declined[@]}" --case "$small,opt.mock=crash"

# One conclusive data family is enough.
expect 3 moecheck run --subject "$mock" --case "$small,opt.mock=vague"
printed "inconclusive in every data family"
expect 0 moecheck run --subject "$mock" --case "$shape,data=normal|lattice" --recipe bits=14 --out families
same "$(values families verdict)" "inconclusive pass"
expect 3 moecheck run --kernel w4a16 --device host --case "$small,expect_dispatch=no-such-tile"
printed "missed its expect_dispatch"

# expectations STATUS CAUSE [ARGUMENT...]: a case that is tied to w4a16 and expects the cause.
expectations() {
    printf 'hidden,intermediate,experts,top_k,data,seed,kernel,expect\n64,32,3,2,normal,1,w4a16,%s\n' "$2" >expect.csv
    expect "$1" moecheck run --cases expect.csv "${@:3}"
}
expectations 0 mismatch --kernel w4a16 --fault gate-up-swap
printed "1 of 1 broken variants caught"
expectations 1 nan --kernel w4a16 --fault gate-up-swap
printed "expected nan, but got mismatch"
expectations 1 mismatch --device host
printed MISSED
expectations 1 pass --kernel w4a16 --fault gate-up-swap
expectations 0 pass --device host --out tied
same "$(values tied kernel)" w4a16
expectations 3 mismatch --subject "$mock"
printed "Left out: 1 row"
expectations 2 mismach
printed "did you mean 'mismatch'"

# Against a baseline only a regression fails.
both=(--case "$small,opt.mock=a|wrong-value")
expect 1 moecheck run --subject "$mock" "${both[@]}" --out base
expect 0 moecheck run --subject "$mock" "${both[@]}" --baseline base --out same
test -s same/junit.xml
expect 1 moecheck run --subject "$mock" "${both[@]}" --case "$small,opt.mock=crash" --baseline base
expect 1 moecheck run --subject "$mock" --case "$small,opt.mock=wrong-value" --baseline base
expect 2 moecheck run --subject "$mock" "${both[@]}" --baseline nowhere --out unmade
test ! -e unmade

# Fuzzing keeps to the formats that a subject takes, and finds a fault.
expect 0 moecheck run --subject "$mock" --fuzz 1 --weights mxfp4 --activations 'bf16|mxfp4' --out fuzzed
same "$(column fuzzed/results.csv activations | sort -u)" bf16
expect 1 moecheck run --kernel w4a16 --fault gate-up-swap --fuzz 0.5
expect 2 moecheck run --fuzz 1 --shard 1/2
