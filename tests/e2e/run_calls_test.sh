#!/bin/bash
# Calls that prove nothing: a right kernel passes each of these cases, and a wrong one does not.
# shellcheck source=tests/harness/mock.sh
. "$MOECHECK_SOURCE/tests/harness/mock.sh"

# none_passes MISCHIEF CASE
none_passes() {
    rm -rf right wrong
    expect 0 moecheck run --subject "$mock" --case "$2" --out right
    MOCK_ALL=$1 moecheck run --subject "$mock" --case "$2" --out wrong >/dev/null && fail "$1 passes $2"
    same "$(column wrong/results.csv verdict | grep -c pass)" 0
}

check_a_repeated_size_gets_other_inputs() {
    for mischief in stale-output stale-routing; do
        none_passes "$mischief" "$shape,tokens=1|4,routing=uniform|single|edges,data=normal|lattice"
        none_passes "$mischief" "$small,calls=5+9+5,repeats=1"
    done
    contains wrong/results.csv "but another call of the same size passes"
}

check_an_idle_rank_is_given_tokens() {
    none_passes zero hidden=64,intermediate=32,experts=256,top_k=8,ep=32,tokens=1,calls=none
    MOCK_TOKENS=1 none_passes zero hidden=64,intermediate=32,experts=128,top_k=4,ep=8,tokens=1
    none_passes zero hidden=64,intermediate=32,experts=16,top_k=1,ep=4,routing=single,calls=none,repeats=1
}

check_each_size_must_be_conclusive() {
    MOCK_TOKENS=1 none_passes vague-zero "$shape,tokens=1,calls=64,data=normal"
    contains wrong/results.csv "no call of 1 token could have failed"
}

check_a_recipe_cannot_erase_the_layer() {
    local w4a4=(--subject "mock-subject 'moecheck-kernels-host w4a4'" --recipe scale_floor=1000000)
    MOCK_ALL=zero expect 3 moecheck run "${w4a4[@]}" --case "$small,activations=mxfp4"
    # With a bias the erased layer's output is not zero, and this kernel returns just that.
    expect 3 moecheck run --kernel w4a4 --fault k-tail-dropped:gemm=2:tile=4096 --recipe scale_floor=1000000 \
        --case "$small,activations=mxfp4,bias=1"
}

check_a_call_may_be_empty() {
    expect 0 moecheck run --device host --case "$small,calls=0|3+0" --case hidden=64,data=normal,calls=0,tp=2,reduce=int8 --out right
    contains right/results.csv "calls=0,"
    MOCK_TOKENS=0 MOCK_ALL=crash expect 1 moecheck run --subject "$mock" --case "$small,calls=0"
    printed "Call 0 (0 tokens)"
}

check_shrink_saves_the_call_that_failed() {
    MOCK_ALL=stale-output expect 0 moecheck shrink --subject "$mock" --case "$small" --out shrunk
    expect 0 python3 shrunk/reproduce.py
    printed "call-1.safetensors: 1 tokens, 32 of 32 elements outside"
}

run_checks "$@"
