#!/usr/bin/env bash
# Programs that clang compiled give on the emulator what they give on the host. SEEDS=20 tries more of them.
# shellcheck source=tests/support/emulator.sh
source "$MOECHECK_SOURCE/tests/support/emulator.sh"

archs=(gfx942 gfx950 gfx1250 gfx90a)
for ((seed = 0; seed < ${SEEDS:-4}; seed++)); do
    hip_program "${archs[seed % 4]}" programs -DSEED=$seed -fwrapv -ffp-contract=off
    expect 0 emulated "${archs[seed % 4]}" ./programs
    printed "48 of 48 programs agree"
done

for arch in gfx942 gfx950; do
    hip_program "$arch" units -Xarch_device -mllvm=-amdgpu-atomic-optimizer-strategy=DPP
    expect 0 emulated "$arch" ./units
    MOECHECK_EMULATE_SANITIZE=1 expect 0 emulated "$arch" ./units
    same "$(grep -cE '^emulator: (race|over)' output.txt)" 0
    [[ $arch != gfx942 ]] || MOECHECK_EMULATE_PUBLISHED_SUMS=1 expect 0 emulated "$arch" ./units published
done
