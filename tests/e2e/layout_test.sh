#!/usr/bin/env bash
# shellcheck source=tests/support/shell.sh
source "$MOECHECK_SOURCE/tests/support/shell.sh"

# make_input FILE E N COLS: bytes that count up.
make_input() {
    python3 -c 'import json, math, struct, sys
shape = [int(size) for size in sys.argv[2:]]
size = math.prod(shape)
header = json.dumps({"input": {"dtype": "U8", "shape": shape, "data_offsets": [0, size]}}).encode()
open(sys.argv[1], "wb").write(struct.pack("<Q", len(header)) + header + bytes(i % 251 for i in range(size)))' "$@"
}

make_input ragged.st 2 64 12
expect 0 moecheck layout a16w4_scale_padded --set gate_up=1 ragged.st padded.st
expect 0 moecheck layout a16w4_scale_padded --inverse padded.st back.st
cmp <(tail -c 1536 ragged.st) <(tail -c 1536 back.st) || fail "the inverse did not restore the input"
cmp -s <(tail -c 1536 ragged.st) <(tail -c 1536 padded.st) && fail "nothing was moved"

expect 1 moecheck layout cdna4_scale ragged.st scrambled.st
printed "silently scrambles"
expect 1 moecheck layout a16w4_scale ragged.st refused.st
printed "shape '[2, 2, 2, 16, 1, 2, 4]' is invalid for input of size 1536"
[[ ! -e refused.st ]] || fail "a refused shape left a file"

expect 2 moecheck layout cdna4_scal ragged.st out.st
printed "did you mean 'cdna4_scale'"
expect 2 moecheck layout a16w4_scale --set gateup_=2 ragged.st out.st
expect 2 moecheck layout cdna4_scale --set gate_up=1 ragged.st out.st
printed "gate_up does not apply"
expect 2 moecheck layout cdna4_scale --set N=1048576 --set cols=1048575 ragged.st out.st
printed "has 1536 bytes"
expect 2 moecheck layout moe_sorting --set E=4 ragged.st out.st
expect 2 moecheck layout cdna4_scale padded.st out.st
printed "no tensor named 'input'"
