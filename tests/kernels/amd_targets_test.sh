#!/usr/bin/env bash
# The linked hip program holds code for each AMD target, and each one's GEMM uses that target's matrix instruction.
# shellcheck source=tests/support/shell.sh
source "$MOECHECK_SOURCE/tests/support/shell.sh"

program=$MOECHECK_BUILD/moecheck-kernels-hip
[[ -x $program ]] || skip "no HIP compiler was found"
compiler=$(sed -n 's/^MOECHECK_HIP_COMPILER:FILEPATH=//p' "$MOECHECK_BUILD/CMakeCache.txt")
tools=$(dirname "$(readlink -f "$compiler")")
[[ -x $tools/llvm-objdump ]] || skip "$tools has no llvm-objdump"

# It starts, and says so if it has no device.
expect 0 "$program" --list
printed w4a8-gfx1250-layout
"$program" --probe >probe.txt 2>&1 || contains probe.txt GPU

objcopy -O binary --only-section=.hip_fatbin "$program" bundle
"$tools/clang-offload-bundler" --type=o --input=bundle --list >targets.txt
declare -A instructions=([gfx90a]=v_mfma_f32_16x16x16bf16_1k [gfx942]=v_mfma_f32_16x16x16_bf16
    [gfx950]=v_mfma_f32_16x16x16_bf16 [gfx1250]=v_wmma_f32_16x16x32_bf16)
declare -A coded=([gfx942]=v_mfma_f32_16x16x32_fp8_fp8 [gfx950]=v_mfma_scale_f32_16x16x128_f8f6f4)
missing=
for arch in "${!instructions[@]}"; do
    target=$(grep -- "-$arch\$" targets.txt) || {
        missing+=" $arch"
        continue
    }
    "$tools/clang-offload-bundler" --type=o --input=bundle --unbundle --targets="$target" --output="$arch.o"
    "$tools/llvm-objdump" --disassemble "$arch.o" >"$arch.s"
    sed -n '/^[0-9a-f]* <_Z5entryI4Gemm/,/^$/p' "$arch.s" >gemm.s
    contains gemm.s "${instructions[$arch]}"
    echo "$arch: $(grep -c "${instructions[$arch]}" gemm.s) ${instructions[$arch]}"
    if [[ -v coded[$arch] ]]; then
        sed -n '/^[0-9a-f]* <_Z5entryI9CodedGemm/,/^$/p' "$arch.s" >gemm.s
        contains gemm.s "${coded[$arch]}"
    fi
    same "$(nm --dynamic --undefined-only "$arch.o")" ""
done
[[ -z $missing ]] || skip "this build has no code for$missing"
