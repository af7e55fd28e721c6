#!/bin/bash
# A checkpoint through judge, ref and run.
# shellcheck source=tests/support/shell.sh
source "$MOECHECK_SOURCE/tests/support/shell.sh"
python3 "$MOECHECK_SOURCE/tests/support/tiny_mixtral.py"

judge() {
    expect "$1" moecheck judge --checkpoint mixtral --layer 0 --input "${@:2}"
}

judge 0 right --out passed
printed "pass: 0 of 384 elements"
same "$(column passed/results.csv verdict)" pass
judge 2 right --out passed
judge 0 unrouted
printed "0 of 384 elements"

# More precision than bf16 is no fault, unless the recipe says otherwise.
judge 0 unrounded
printed "recipe exact"
judge 1 unrounded --recipe gemm1=f32,glu=bf16

judge 1 swapped
judge 1 not-finite
printed "fail (nan)"
judge 1 one-element --out failed
printed "1 of 384 elements"
same "$(column failed/mismatches.csv token),$(column failed/mismatches.csv column)" 5,63
expect 1 moecheck compare passed failed

judge 0 tp-rank-1 --tp 2 --rank 1
judge 1 tp-rank-1 --tp 2 --rank 0
judge 0 ep-rank-1 --ep 2 --rank 1
judge 1 right --ep 2 --rank 1
judge 0 rank-2 --tp 2 --ep 2 --rank 2 --out one-rank
contains one-rank/results.csv "tp=2,ep=2,rank=2"
judge 2 tp-rank-1 --tp 2
judge 2 tp-rank-1 --rank 1
printed "give ranks 0 to 0"

judge 3 only-padding
expect 3 moecheck judge --checkpoint damaged --layer 0 --input right
printed "not finite"
judge 2 right --activations fp8_static
printed "no input_scale"
judge 2 short
printed "short: tensor 'y' is BF16 [5,64]; expected real numbers [6,64]"
judge 2 no-output
printed "no tensor 'y'"

# A server that quantises although the checkpoint does not call for it fails, and is told so.
expect 0 moecheck ref --checkpoint mixtral --layer 0 --input no-output --activations mxfp8 --out quantised
judge 1 quantised
printed "computes with mxfp8 activations"
printed "pass --activations"
judge 0 quantised --activations mxfp8

expect 0 moecheck run --device host --checkpoint mixtral --layer 0 --case tokens=5,tp=2,data=normal --out run
same "$(column run/results.csv verdict | tr '\n' ' ')" "pass pass "
expect 0 moecheck run --device host --case "$(column run/results.csv spec | tail -n 1)" --out replay
