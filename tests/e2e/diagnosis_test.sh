#!/usr/bin/env bash
# Diagnosis names a fault with its parameters, and names none that it cannot tell from another or has not replayed.
# shellcheck source=tests/support/shell.sh
source "$MOECHECK_SOURCE/tests/support/shell.sh"

small=experts=4,top_k=2,data=normal
square=hidden=256,intermediate=256,$small

# diagnosed CAUSE NAME TEXT ARGUMENT...
diagnosed() {
    rm -rf out
    expect 1 moecheck run "${@:4}" --out out
    same "$(column out/results.csv cause)/$(column out/results.csv diagnosis)" "$1/$2"
    contains out/results.csv "$3"
}

# faulty CAUSE NAME TEXT FAULT SPEC
faulty() {
    diagnosed "$1" "$2" "$3" --kernel w4a16 --fault "$4" --case "$5"
}

# broken CAUSE NAME TEXT KERNEL DEFECT KEYS: these share no code with the zoo.
broken() {
    diagnosed "$1" "$2" "$3" --kernel "$4" --device host --case "hidden=320,bias=1,$small,opt.broken=$5,$6"
}

faulty mismatch bias-tile-offset "columns from 64 on get the bias of column n mod 64" bias-tile-offset:tile=64 "$square,bias=1"
contains out/results.csv "only in columns 64-255, by an offset"
faulty mismatch routed-scale-wrong "multiplied by 0.4. " routed-scale-wrong:factor=0.4 "$square"
contains out/results.csv "at 0.4 times the right values"
faulty mismatch routed-scale-wrong "shared expert's weight" routed-scale-wrong:scaled=shared:factor=0.4 "$square,shared=1"
faulty mismatch k-tail-dropped "GEMM 1 ignores the last 56 of its 256 input columns" k-tail-dropped:gemm=1:keep=200 "$square"
faulty mismatch stale-workspace "of the call before" stale-workspace "$square"

# Two faults with one output.
faulty mismatch "" "Either GEMM 2 ignores the last 128 of its 384 input channels" k-tail-dropped "hidden=256,intermediate=384,$small"
# Parameters that are not searched.
faulty mismatch "" "only in columns 96-255" bias-tile-offset:tile=96 "$square,bias=1"
faulty mismatch "" "those of expert 3" expert-cap:cap=3 "$square"
# Outputs that any number of faults would give.
faulty mismatch "" "zeros in place of values" k-tail-dropped "hidden=256,intermediate=128,$small"
faulty mismatch "" "GEMM 2 gives only its bias" k-tail-dropped "hidden=256,intermediate=128,bias=1,$small"
faulty nan "" "NaN" dirty-padding "hidden=256,intermediate=192,$small"

diagnosed mismatch clamp-dropped "ignores its limit" --kernel w4a4 --fault clamp-dropped --recipe any \
    --case "$square,activations=mxfp4,limit=7"
diagnosed mismatch "" "does not round as it declares" --kernel w4a16 --device host --recipe gemm1=bf16,glu=f32 \
    --case "$square"

broken mismatch scale-swizzle-mismatch "cdna4 layout but read as plain" w4a8-cdna4 swizzle-read-plain \
    intermediate=416,activations=fp8_static
broken overrun stray-write "past the end" w4a8-cdna4 output-overrun intermediate=416,activations=mxfp8
broken padding k-tail-dropped "last 24 of its 384 input channels. Was it told that the size is 2880 / 8?" w4a8-cdna4 unpadded-size \
    intermediate=2880,tp=8,rank=0,tokens=8,calls=96,activations=fp8_static
contains out/results.csv "batches of 8 tokens fail, but those of 96 pass"
broken mismatch weight-shuffle-mismatch "gfx1250's layout" w4a8-gfx1250-layout wrong-shuffle \
    intermediate=416,activations=mxfp8
broken mismatch bias-tile-offset "n mod 128" w4a8-gfx1250-layout bias-tile-offset intermediate=416,activations=mxfp8
broken mismatch "" "mxfp8 activations, not bf16" w4a8-gfx1250-layout claims-bf16 intermediate=416
broken padding pad-overskip "channels 320-415" w4a16-ck-layout pad-doubled intermediate=416

# A lost token is as blank as one with no expert on this rank, but is no copy of it.
faulty mismatch tile-rows-dropped "second half of each tile" tile-rows-dropped \
    hidden=256,intermediate=128,experts=8,top_k=2,tokens=300,data=normal,ep=2,rank=1
expect 1 grep "a copy of" out/results.csv
