#!/usr/bin/env bash
# shrink keeps the failure, and leaves a case that replays and loads.
# shellcheck source=tests/support/shell.sh
source "$MOECHECK_SOURCE/tests/support/shell.sh"

faulty=(--kernel w4a16 --fault k-tail-dropped)
expect 0 moecheck shrink "${faulty[@]}" --case hidden=2880,intermediate=1440,experts=4,top_k=2,tokens=64 --out small
spec=$(cat small/case.txt)
same "$(tail -1 output.txt)" "$spec"
contains small/case.txt "hidden=32,intermediate=288,experts=1,top_k=1,tokens=1,"
expect 1 moecheck run "${faulty[@]}" --case "$spec" --out replay
same "$(column replay/results.csv diagnosis)" k-tail-dropped
expect 0 python3 small/reproduce.py
printed "$(column replay/results.csv outside) of 32 elements outside"

# A fault with a memory keeps its earlier call.
square=hidden=256,intermediate=256,experts=4,top_k=2
expect 0 moecheck shrink --kernel w4a16 --fault stale-workspace --case "$square,calls=3+64+40" --out small
contains small/case.txt "tokens=1,"
contains small/case.txt "calls=2,"

# A call that returns nothing still has its inputs saved, and the longer sequence's are gone.
expect 0 moecheck shrink --kernel w4a16 --fault stray-write --case "$square" --out small
expect 0 python3 small/reproduce.py
printed "call-0.safetensors: 1 tokens, no output"
[[ ! -e small/call-1.safetensors ]] || fail "a call of the earlier case was left"

expect 3 moecheck shrink --kernel w4a16 --device host --case "$square,data=normal" --out none
printed "no failure to shrink"
expect 2 moecheck shrink --kernel w4a16
