#!/usr/bin/env bash
# The built-in kernels pass on everything that a case can say. MOECHECK_TEST_DEVICE=cuda or hip runs this on a GPU.
# shellcheck source=tests/support/shell.sh
source "$MOECHECK_SOURCE/tests/support/shell.sh"

# passes KERNELS CASE...: every row that a kernel takes has the verdict `pass`.
passes() {
    local arguments=() kernel case
    for kernel in $1; do arguments+=(--kernel "$kernel"); done
    for case in "${@:2}"; do arguments+=(--case "$case"); done
    rm -rf out
    expect 0 moecheck run --device "${MOECHECK_TEST_DEVICE:-host}" "${arguments[@]}" --out out
    same "$(column out/results.csv verdict | grep -v unsupported | sort -u)" pass
}

small=hidden=160,intermediate=96,experts=3,top_k=2,tokens=5,repeats=1
ragged=hidden=131,intermediate=137,experts=3,top_k=2,tokens=5,repeats=1
fp8='fp8_static|fp8_tensor|fp8_token|fp8_block'

passes "w4a16 w4a8 w4a4" "$small,activations=bf16|$fp8|mxfp8|mxfp4,bias=1,alpha=1.702,limit=7,beta=1"
passes "mxfp8 fp8-block fp8 bf16" \
    "$small,weights=mxfp8|fp8_block|fp8_tensor|fp8_channel|bf16,activations=bf16|$fp8|mxfp8|mxfp4,data=normal" \
    "$ragged,weights=fp8_block|fp8_tensor|fp8_channel|bf16,activations=bf16|fp8_token|fp8_block,data=normal|edges"
passes w4a8 \
    "$small,activations=mxfp8|fp8_tensor,glu=swiglu|geglu,weight_at=output|glu|input|gemm1,bias=1,nan_rows=2,data=normal" \
    "$small,activations=fp8_tensor,routing=masked|repeated|single,shared=0|1,ep=2,tp=2,bias=1,data=normal" \
    "hidden=64,intermediate=64,experts=12,top_k=2,tokens=300,activations=mxfp8,routing=edges,data=normal,repeats=1,opt.block_m=16|32|64,opt.wave=32|64" \
    "hidden=32,intermediate=32,experts=1100,top_k=4,tokens=600,activations=mxfp8,data=normal,calls=none" \
    "hidden=32,intermediate=32,experts=2,top_k=1,tokens=65537,activations=mxfp8,data=normal,calls=none,repeats=1"
passes w4a8 "hidden=64,intermediate=64,experts=2,top_k=1,tokens=16,activations=auto,data=normal"

padded=hidden=320,intermediate=576,experts=3,top_k=2,bias=1,data=normal,repeats=1
passes "w4a8-cdna4 w4a16-ck-layout w4a8-gfx1250-layout" "$padded,tokens=3|50,activations=bf16|mxfp8,tp=1|4"
contains out/results.csv "size=512x768 weights=plain scales=s950"
contains out/results.csv "size=512x256 weights=plain scales=plain"
contains out/results.csv "weights=w16 scales=s950"
contains out/results.csv "weights=w16 scales=s1250"

passes w4a8-cdna4 "$padded,tokens=3,activations=mxfp8,opt.swizzle=0,opt.time=3"
contains out/results.csv "size=512x768 weights=plain scales=plain"
cat out/*.log >log.txt
contains log.txt "(median of 3)"
passes quick-reduce "hidden=96,intermediate=256,experts=2,top_k=2,tokens=21,data=normal,tp=2|8,reduce=fp|int8|int6|int4|fp8,opt.cast=0|1"
contains out/results.csv type=bf16

for vectors in basic avx2; do
    MOECHECK_HOST_VECTORS=$vectors passes "w4a8 mxfp8" \
        "$small,weights=mxfp4|mxfp8,activations=mxfp8,calls=23,data=normal,opt.wave=32|64"
done

# The incidents suite has the other defects.
expect 1 moecheck run --device host --kernel w4a16-ck-layout --case "$padded,opt.broken=pad-doubled" --out doubled
same "$(column doubled/results.csv verdict)" fail
expect 1 moecheck run --device host --kernel w4a8-cdna4 --out scrambled \
    --case "hidden=384,intermediate=384,experts=2,top_k=2,activations=mxfp8,data=normal,opt.broken=no-padding"
[[ $(column scrambled/results.csv outside) -gt 0 ]] || fail "a silent reshape should give wrong values"

expect 1 moecheck run --device host --kernel w4a16 --case "$small,data=normal,opt.block_m=48" --out bad-option
contains bad-option/results.csv "opt.block_m"
expect 3 moecheck run --device host --kernel w4a16 --case "$small,data=normal,opt.broken=pads-lost" --out other-kernel
contains other-kernel/results.csv "is for w4a16-ck-layout"
expect 2 moecheck-kernels-host w4a9
printed "no kernel 'w4a9'"
expect 0 moecheck-kernels-host w4a16 </dev/null
printf 'abc' | expect 1 moecheck-kernels-host w4a16
printed "ends inside a request"
MOECHECK_GUARD_BYTES=some expect 1 moecheck-kernels-host w4a16 </dev/null
printed MOECHECK_GUARD_BYTES
