#!/usr/bin/env bash
# Three of aiter's fixes, on the objects before and after each. The last needs 13 GB of memory.
# shellcheck source=tests/support/emulator.sh
source "$MOECHECK_SOURCE/tests/support/emulator.sh"
git -C "${AITER_DIR:-/nowhere}" cat-file -e 2ee06ca214~ 2>/dev/null || skip "AITER_DIR is not a clone of aiter with its history"

# judge STATUS COMMIT ARCH OBJECT SIZES [FLAG...]
judge() {
    rm -rf old out
    mkdir old
    git -C "$AITER_DIR" archive "$2" "hsa/$3/fmoe" | tar -x -C old
    local case=$5,weights=fp8_block,activations=fp8_block,data=normal,opt.object=fmoe_bf16_blockscaleFp8_g1u1_vs_silu_1tg_$4
    expect "$1" env AITER_DIR=old moecheck run --kernel aiter-asm --emulate "$3" --case "$case" --out out "${@:6}"
}

small=hidden=1024,experts=3,top_k=2,tokens=19

# ROCm/aiter#2328
judge 1 2ee06ca214~ gfx950 ps_64x128 $small,intermediate=128 --sanitize
same "$(column out/results.csv cause)" overread
printed "of w1_scale"
judge 0 2ee06ca214 gfx950 ps_64x128 $small,intermediate=128 --sanitize

# ROCm/aiter#2471. A race between waves, which the fix is not about, remains.
judge 1 98d2a0aef6~ gfx942 64x256 $small,intermediate=256 --sanitize
same "$(column out/results.csv cause)" race
printed "loads land as late"
judge 1 98d2a0aef6 gfx942 64x256 $small,intermediate=256 --sanitize
printed "wave runs ahead"
same "$(cat out/*.log | grep -c "loads land as late")" 0

# ROCm/aiter#4449: the last 16 experts of w1 lie past 4 GiB.
large=hidden=16384,intermediate=256,experts=528,top_k=8,tokens=16,calls=none,repeats=1
judge 1 1cc8aea2eb~ gfx950 32x256 $large
same "$(column out/results.csv cause)" mismatch
judge 0 1cc8aea2eb gfx950 32x256 $large
