#!/bin/bash
# Each stage goes through run, the gate's factors, baselines, shrink and report, and fails once it has a mistake.
# shellcheck source=tests/adapters/python.sh
. "$MOECHECK_SOURCE/tests/adapters/python.sh"
faulty=$MOECHECK_SOURCE/tests/adapters/faulty_stages.py

ops='op=stage1|stage2|gemm|quantize|route|sort'
layer='hidden=256,intermediate=128,experts=8,top_k=3,weights=fp8_channel,activations=fp8_token,bias=1'
formats=$(moecheck list activations | awk '$1 !~ /^(auto|bf16|fp16)$/ { print $1 }' | paste -sd '|')
expect 0 moecheck run --kernel torch --out right --case "$ops,$layer" \
    --case "op=quantize,hidden=384,activations=$formats,nan_rows=1" \
    --case "op=stage1|stage2,$layer,smooth=0|1,weight_at=glu|gemm1|input,ep=2,tp=2,rank=3,routing=masked,data=normal" \
    --case 'op=route,model=DeepSeek-R1|gpt-oss-20b|Llama-4-Scout,nan_rows=3'
expect 0 moecheck report right --out report
grep -q 'route DeepSeek-R1' report/summary.md || fail "the report does not keep the stages apart"

expect 1 moecheck run --kernel "$faulty" --out wrong --case "$ops,$layer,data=normal"
printed "6 rows judged, 6 failed"
printed "with a gain of 1.01"
expect 1 moecheck compare right wrong --ignore kernel
printed "6 new failures"

for op in route sort; do
    expect 0 moecheck run --kernel torch --op $op --suite gate-emulated
    printed "torch on host, $op: "
done
expect 1 moecheck run --kernel "$faulty" --op route --suite gate-emulated --pin opt.fault=padded_columns
printed "is padding, with logits that are not finite. It gets expert 127"
expect 1 moecheck run --kernel "$faulty" --op sort --suite gate-emulated --pin opt.fault=unchecked_mask
printed "has the id -1"
expect 0 moecheck shrink --kernel "$faulty" --out small \
    --case op=sort,experts=16,top_k=4,tokens=2000,routing=masked,calls=none,opt.fault=unchecked_mask
grep -q 'tokens=1025' small/case.txt || fail "shrink did not find the least failing batch"

# A subject that lists no stage is not asked.
expect 3 moecheck run --kernel w4a16 --case op=stage1,hidden=64,intermediate=32,experts=2,top_k=1,data=normal
printed "does not list op=stage1"
