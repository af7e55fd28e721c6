#!/bin/bash
# shellcheck source=tests/adapters/python.sh
. "$MOECHECK_SOURCE/tests/adapters/python.sh"

run=(moecheck run --kernel "$MOECHECK_SOURCE/tests/adapters/public_bugs.py")
layer=hidden=256,intermediate=128,experts=8,top_k=4,weights=bf16,tokens=33
bugs=(
    "data=normal,opt.bug=short-runs|early-weight" "data=lattice,opt.bug=int8"
    "data=normal,ep=2,rank=1,opt.bug=first-route" "data=loud,opt.bug=half"
)

expect 0 "${run[@]}" --case "$layer,ep=2,rank=1,data=normal|loud"
expect 1 "${run[@]}" "${bugs[@]/#/--case=$layer,}" --out found
same "$(column found/results.csv diagnosis | paste -sd ,)" "shuffle-run-mismatch,router-weight-misplaced,,ep-routes-lost,fp16-overflow"
contains found/results.csv "is that of int8_g32 activations"

# Declaring the stage does not excuse its overflow.
expect 1 "${run[@]}" --case "$layer,calls=none,data=loud,opt.bug=half" --recipe gemm1=f32,glu=fp16 --out declared
same "$(column declared/results.csv cause)" nan
