#!/bin/bash
# The PyTorch adapter passes on the CPU at awkward sizes and routes, and fails when held to a recipe that is not its own.
# shellcheck source=tests/adapters/python.sh
. "$MOECHECK_SOURCE/tests/adapters/python.sh"

small=hidden=288,intermediate=160,experts=4,top_k=3,tokens=7,repeats=1
oss=alpha=1.702,limit=7,beta=1,bias=1
cases=(
    "$small,$oss,activations=bf16|fp8_static|mxfp8|mxfp4"
    "$small,weights=mxfp8,activations=mxfp8,tp=2,ep=2,rank=3,routing=masked"
    "$small,weights=fp8_block,activations=fp8_block,routing=repeated"
    "$small,weights=fp8_channel,activations=fp8_token,glu=geglu,weight_at=glu|gemm1,bias=1"
    "$small,weights=fp8_tensor,activations=fp8_tensor,nan_rows=1,ep=2,weight_at=output|input"
    "$small,weights=bf16,activations=auto,shared=1"
    "$small,dtype=fp16,activations=fp16|mxfp8|auto,weight_at=output|input,nan_rows=1,data=normal|edges"
    "$small,weights=fp8_channel,activations=fp8_token|fp8_tensor,smooth=1,tp=2,rank=1,data=normal|lattice"
)
expect 0 moecheck run --kernel torch "${cases[@]/#/--case=}" --out all
same "$(column all/results.csv verdict | grep -vx inconclusive | sort -u)" pass
same "$(column all/results.csv arch | sort -u)" host
contains all/env.csv torch

expect 1 moecheck run --kernel torch --case "$small,activations=mxfp4,data=normal" --recipe x_rule=floor --out other
same "$(column other/results.csv cause)" mismatch

slow=(moecheck run --kernel "$MOECHECK_SOURCE/tests/adapters/slow_compiler.py" --timeout 1.5 --start-timeout 100)
expect 1 "${slow[@]}" --case "hidden=32,intermediate=32,experts=2,top_k=1,tokens=4,calls=9,data=normal,opt.again=0|1" --out slow
same "$(column slow/results.csv cause | paste -sd ,)" ,timeout
