#!/usr/bin/env bash
# A Triton adapter that was written for a GPU runs on each arch unchanged.
# shellcheck source=tests/support/emulator.sh
source "$MOECHECK_SOURCE/tests/support/emulator.sh"
# shellcheck source=tests/adapters/python.sh
source "$MOECHECK_SOURCE/tests/adapters/python.sh"
needs_module triton
export TRITON_CACHE_DIR=$PWD/cache PYTHONPATH=$MOECHECK_SOURCE/kernels/adapters${PYTHONPATH:+:$PYTHONPATH}

adapter=$MOECHECK_SOURCE/examples/adapter/triton_moe.py
layer=hidden=208,intermediate=80,experts=4,top_k=2,tokens=40,weights=bf16,calls=1
for arch in gfx942 gfx950 gfx1250; do
    expect 0 moecheck run --kernel "$adapter" --emulate $arch --sanitize --case $layer --out $arch
    same "$(column $arch/results.csv arch | sort -u)" $arch-emu
    expect 0 emulated $arch "$MOECHECK_PYTHON" "$MOECHECK_SOURCE/tests/emulator/triton_checks.py"
done

# With a mask left out the values are still right, and the finding names the kernel's parameter.
sed 's/ & (n < N), other/, other/' "$adapter" >unmasked.py
expect 0 moecheck run --kernel unmasked.py --emulate gfx950 --case $layer,data=normal
expect 1 moecheck run --kernel unmasked.py --emulate gfx950 --case $layer,data=normal --sanitize
printed "overread"
printed " of w ("
sed 's/range(0, K, DEPTH)/range(0, K - 16, DEPTH)/' "$adapter" >short.py
expect 1 moecheck run --kernel short.py --emulate gfx1250 --case $layer,data=normal
printed "mismatch"

for pending in 0 1; do
    MOECHECK_EMULATE_SANITIZE=1 expect 0 emulated gfx1250 "$MOECHECK_PYTHON" "$MOECHECK_SOURCE/tests/emulator/early_read.py" $pending
    same "$(grep -c '^emulator: race at tensor_load_to_lds' output.txt)" $pending
done
