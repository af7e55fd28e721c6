#!/bin/bash
# Includes point one way: a folder uses only itself and those listed before it.
set -euo pipefail
cd "$MOECHECK_SOURCE"
order=(base ref cases kernels/{emulator,layouts,subject,hip,aiter_asm,faults} reports planner
    harness/{judge,diagnosis,protocol,ops,tensors,trial,cli,subject,selection,scores,fingerprint,shrink,run,bisect,commands})

allowed=
for folder in "${order[@]}"; do
    allowed+="|$folder"
    if grep -rE --include='*.[ch]' --include='*.cpp' '^#include "[a-z]+/' "$folder" |
        grep -vE "#include \"(moecheck$allowed)/"; then
        echo "$folder includes a folder that comes after it" >&2
        exit 1
    fi
done

# A mistake that the kernels shared with the reference would be invisible.
if grep -rE '^#include "ref/' kernels/hip/device kernels/aiter_asm kernels/emulator; then
    echo "device code must not use the reference's arithmetic" >&2
    exit 1
fi
