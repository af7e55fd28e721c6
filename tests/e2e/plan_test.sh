#!/usr/bin/env bash
# shellcheck source=tests/support/shell.sh
source "$MOECHECK_SOURCE/tests/support/shell.sh"

w4a8=model=gpt-oss-20b,activations=fp8_static

# Incident 3: broken, then cured by padding.
expect 1 moecheck plan --case $w4a8,tp=2 --arch gfx950 --rules incident-3 --out broken
printed "shape '[-1, 90, 2, 16, 11, 2, 4, 1]' is invalid for input of size 8294400"
printed "cure: round hidden and intermediate up to multiples of 256"
same "$(column broken/plan.csv cause)" reshape
expect 0 moecheck plan --case $w4a8,tp=2 --arch MI355X --out fixed
for pair in arch=gfx950 backend=aiter-w4a8 padded_hidden=3072 padded_intermediate=1536 verdict=pass rules=vllm-0.35; do
    same "$(column fixed/plan.csv "${pair%=*}")" "${pair#*=}"
done

# The sixth incident.
expect 1 moecheck plan --case "$w4a8,tp=1|2|4|8" --arch gfx950 --out sixth
same "$(column sixth/plan.csv cause | paste -sd,)" ,,padding,padding
sed 's/,even/,loaded/' "$MOECHECK_SOURCE/planner/rules/vllm.csv" >cured.csv
expect 0 moecheck plan --case "$w4a8,tp=1|2|4|8" --arch gfx950 --rules cured.csv

# Incident 5, and the gate between its two rule sets.
expect 1 moecheck plan --case model=gpt-oss-20b --arch gfx942 --rules incident-5 --out after
printed "ck-w4a16 is chosen on gfx942"
expect 0 moecheck plan --case model=gpt-oss-20b --arch gfx942 --rules vllm --out before
printed "ck-w4a16: not on gfx942"
same "$(column before/plan.csv backend)" triton
expect 1 moecheck compare before after
printed ck-w4a16

# Block FP8 whose blocks the ranks cut. vLLM 0.35 falls back to a kernel that takes finer ones.
expect 0 moecheck plan --case model=DeepSeek-R1,tp=8 --arch MI300X
printed "aiter at 7168x256"
expect 1 moecheck plan --case model=MiniMax-M2.5,tp=8 --arch MI300X --rules vllm
printed "cure: use tp=6, or split the experts with ep=8"
expect 0 moecheck plan --case model=MiniMax-M2.5,tp=8 --arch MI300X
printed "warning: a rank's 192 channels cut the 128-wide blocks"

# A row for each case and arch, however often they are named, and its spec replays it.
expect 0 moecheck plan --case model=gpt-oss-20b --case model=gpt-oss-20b --arch 'gfx942|MI300X' --arch gfx90a --out twice
same "$(column twice/plan.csv arch | paste -sd,)" gfx942,gfx90a
expect 0 moecheck plan --case "$(column before/plan.csv spec)" --arch gfx942 --out twice
printed "replaced twice/plan.csv"
same "$(column twice/plan.csv spec)" "$(column before/plan.csv spec)"

expect 0 moecheck plan --case model=gpt-oss-20b,tp=2 --arch gfx950 --backend triton
printed "ck-w4a16: would do, but triton was asked for"
expect 3 moecheck plan --case model=gpt-oss-20b --arch gfx942 --backend ck-w4a16
expect 3 moecheck plan --case 'model=gpt-oss-20b,weights=mxfp4|nvfp4' --arch gfx942
expect 0 moecheck plan --case 'model=gpt-oss-20b,weights=mxfp4|nvfp4' --arch gfx942 --allow-unsupported

expect 2 moecheck plan --case model=gpt-oss-20b --arch MI355Z
printed "did you mean"
expect 2 moecheck plan --case model=gpt-oss-20b --backend tritn
printed "did you mean 'triton'"
expect 2 moecheck plan --case model=gpt-oss-20b --rules absent.csv
printed absent.csv
