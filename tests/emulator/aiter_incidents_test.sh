#!/usr/bin/env bash
# The incidents on aiter's own kernels, compiled for the arch on which each happened. It needs FlyDSL and pandas too.
# shellcheck source=tests/support/emulator.sh
source "$MOECHECK_SOURCE/tests/support/emulator.sh"
# shellcheck source=tests/adapters/python.sh
source "$MOECHECK_SOURCE/tests/adapters/python.sh"
git -C "${AITER_DIR:-/nowhere}" cat-file -e e4048607a5 2>/dev/null || skip "AITER_DIR is not a clone of aiter with its history"
needs_module triton
needs_module flydsl

# tree NAME COMMIT [PATH...]
tree() {
    mkdir "$1"
    git -C "$AITER_DIR" archive "$2" aiter csrc/include/aiter_enum.h "${@:3}" | tar -x -C "$1"
}

# judge STATUS TREE KERNEL ARCH KEYS [FLAG...]
judge() {
    rm -rf out
    AITER_DIR=$PWD/$2 expect "$1" moecheck run --kernel "$3" --emulate "$4" --out out "${@:6}" \
        --case "model=gpt-oss-20b,experts=${EXPERTS:-2},top_k=2,tokens=4,calls=none,repeats=1,data=normal,$5"
}

# found CAUSE [DIAGNOSIS]
found() {
    same "$(column out/results.csv cause)" "$1"
    [[ -z ${2:-} ]] || same "$(column out/results.csv diagnosis)" "$2"
}

tree today e4048607a5 csrc/opus_moe
w4a8=activations=fp8_static,rank=0

# 1: before ROCm/aiter#3428 enlarged the output, the kernel already masked its stores. Then a caller that swizzles but
# does not say so.
tree before 2ad7a20439~
judge 0 before aiter-a8w4 gfx950 $w4a8,tp=2 --sanitize
cat >read_plain.py <<'END'
from functools import wraps

from moecheck_adapters.bundled import _aiter_triton
from moecheck_adapters.bundled.aiter_a8w4 import load

swizzle = _aiter_triton._swizzle
_aiter_triton._swizzle = lambda gemm, scales, arch: swizzle(gemm, scales, arch).mT.reshape(scales.mT.shape).mT
real = _aiter_triton.import_triton_op("moe.moe_op_gemm_a8w4")
multiply = real.moe_gemm_a8w4
real.moe_gemm_a8w4 = wraps(multiply)(lambda *a, **k: multiply(*a, **k | {"swizzle_mx_scale": None}))
END
judge 1 today read_plain.py gfx950 $w4a8,hidden=512,intermediate=512
found mismatch scale-swizzle-mismatch

# 2: the bias index, which we mend as ROCm/aiter#5801 describes; gfx950's layout; and the claim of bf16.
grouped=hidden=512,intermediate=512,activations=mxfp8
judge 1 today aiter-flydsl gfx1250 $grouped
found mismatch bias-tile-offset
cp -r today mended
sed -i 's/expert \* i32_n + col_rel/& + blk_n/' mended/aiter/ops/flydsl/kernels/mxfp4_preshuffle_gfx1250_tdm.py
FLYDSL_RUNTIME_CACHE_DIR=$PWD/mended/cache judge 0 mended aiter-flydsl gfx1250 $grouped
cat >old_layout.py <<'END'
from moecheck_adapters.bundled.aiter_flydsl import load
from aiter.ops import shuffle

shuffle.get_gfx = lambda: "gfx950"
END
judge 1 today old_layout.py gfx1250 $grouped,bias=0
found mismatch weight-shuffle-mismatch
judge 1 today aiter-flydsl gfx1250 hidden=512,intermediate=512,activations=bf16,bias=0
found mismatch
printed mxfp4

# 3
EXPERTS=32 judge 1 today aiter-a8w4 gfx950 $w4a8,tp=2,opt.pad=32
found reshape
printed "shape '[-1, 90, 2, 16, 11, 2, 4, 1]' is invalid for input of size 8294400"
judge 0 today aiter-a8w4 gfx950 $w4a8,tp=2

# 6
judge 1 today aiter-a8w4 gfx950 $w4a8,tp=4,opt.unpadded=vllm
found padding k-tail-dropped
judge 0 today aiter-a8w4 gfx950 $w4a8,tp=4
