#!/usr/bin/env bash
# aiter's gated SiLU objects with bf16 output pass, but for those that docs/aiter-report.md shows to be broken.
# shellcheck source=tests/support/emulator.sh
source "$MOECHECK_SOURCE/tests/support/emulator.sh"
git -C "${AITER_DIR:-/nowhere}" cat-file -e e4048607a5 2>/dev/null || skip "AITER_DIR is not a clone of aiter with its history"
git -C "$AITER_DIR" archive e4048607a5 hsa/gfx942/fmoe/silu hsa/gfx950/fmoe/silu | tar -x

# rows ARCH FAMILY WEIGHTS ACTIVATIONS
rows() {
    local list=hsa/$1/fmoe/silu/fmoe_bf16_$2_g1u1_silu.csv
    [[ -e $list ]] || return 0
    paste -d, <(column "$list" co_name | sed 's/\.co$//') <(column "$list" subGU_n) |
        sed -E "s/\$/,$3,$4,2048,2,2,9,normal|edges,none,1/"
}

# broken_on ARCH STATUS NAME...
broken_on() {
    {
        echo opt.object,intermediate,weights,activations,hidden,experts,top_k,tokens,data,calls,repeats
        rows "$1" blockscaleFp8 fp8_block fp8_block
        rows "$1" blockscaleBf16 fp8_block fp8_block
        rows "$1" pertokenFp8 fp8_channel fp8_token
        rows "$1" pertokenMXfp4 mxfp4 mxfp4
    } >"$1.csv"
    expect "$2" env AITER_DIR=. moecheck run --kernel aiter-asm --emulate "$1" --cases "$1.csv" --out "$1"
    paste -d' ' <(column "$1/results.csv" verdict) <(column "$1/results.csv" dispatch) >verdicts.txt
    (($(grep -c ^pass verdicts.txt) > 80)) || fail "too few objects were judged"
    same "$(sed -nE 's/^(fail|inconclusive|unsupported) (fmoe_bf16_)?//p' verdicts.txt | sort -u)" "$(printf '%s\n' "${@:3}" | sort)"
}

broken_on gfx942 0
broken_on gfx950 1 blockscaleBf16_g1u1_{vs_1tg_silu_16x,flat_vs_silu_1x}{128,256} \
    pertokenFp8_g1u1_vs_silu_1tg_32x128 pertokenMXfp4_g1u1_flat_novs_silu_16x128
