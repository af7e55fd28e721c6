#!/bin/bash
# In every row of the tables, the torch adapter passes, and fails once it is given a mistake.
# shellcheck source=tests/adapters/python.sh
. "$MOECHECK_SOURCE/tests/adapters/python.sh"

# values WHAT: the table's rows, joined by bars.
values() {
    moecheck list "$1" | cut -d' ' -f1 | grep -vx auto | paste -sd'|'
}

# judge STATUS FOLDER CASE...
judge() {
    local status=$1 folder=$2
    shift 2
    expect "$status" moecheck run --kernel "$MOECHECK_SOURCE/tests/adapters/faulty_torch.py" --out "$folder" \
        "${@/#/--case=hidden=256,intermediate=128,experts=2,top_k=2,tokens=8,calls=none,repeats=1,}"
}

weights=$(values weights) activations=$(values activations) glus=$(values glus)
judge 0 right "weights=$weights" "activations=$activations" "glu=$glus,bias=1" \
    "weights=int8_channel,activations=int8_token|int8_tensor,smooth=1,weight_at=output|gemm1|input,data=normal"
same "$(column right/results.csv verdict | sort -u)" pass

wrong=("weights=$weights,opt.mistake=order|scale" "weights=uint4_g32|uint4_g64|uint4_g128,opt.mistake=zero"
    "weights=nvfp4,opt.mistake=tensor-scale" "weights=int8_channel,activations=int8_token,smooth=1,opt.mistake=smoothing"
    "glu=situv2,opt.mistake=caps" "dtype=fp16,opt.mistake=bf16-result" "weight_at=gemm1,opt.weight_at=glu"
    "glu=swiglustep,limit=3,opt.glu=swiglu" "activations=fp16,opt.activations=bf16")
wrong=("${wrong[@]/%/,data=lattice}")
# Each is taken for its nearest relative.
for pair in mxfp6_e2m3:mxfp6_e3m2 mxfp6_e3m2:mxfp8 nvfp4:fp8_static int8_tensor:int8_token int8_token:int8_tensor \
    int8_block:int8_token; do
    wrong+=("activations=${pair%:*},opt.activations=${pair#*:},data=normal")
done
for pair in geglu_tanh:geglu reglu2:swiglu situv2:swiglu silu_no_gate:gelu_no_gate gelu_no_gate:gelu_tanh_no_gate \
    gelu_tanh_no_gate:gelu_no_gate relu2_no_gate:gelu_no_gate; do
    wrong+=("glu=${pair%:*},opt.glu=${pair#*:},data=lattice")
done
judge 1 wrong "${wrong[@]}"
same "$(column wrong/results.csv cause | sort -u)" mismatch
