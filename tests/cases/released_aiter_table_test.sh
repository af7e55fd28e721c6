#!/bin/bash
# The first release misread some rows of aiter's tables and refused others. Its baselines pair with their successors.
# shellcheck source=tests/release/release.sh
. "$MOECHECK_SOURCE/tests/release/release.sh"

fp8=torch.float8_e4m3fn,torch.float8_e4m3fn,QuantType.per_1x128
cat >table.csv <<END
cu_num,token,model_dim,inter_dim,expert,topk,act_type,dtype,q_dtype_a,q_dtype_w,q_type,use_g1u1,doweight_stage1
80,2,256,128,4,2,ActivationType.Silu,torch.bfloat16,$fp8,1,0
80,2,256,128,4,2,ActivationType.Silu,torch.bfloat16,$fp8,1,1
80,2,256,128,4,-1,ActivationType.Silu,torch.bfloat16,$fp8,1,0
80,2,256,128,4,2,ActivationType.Situv2,torch.bfloat16,$fp8,1,0
80,2,256,128,4,2,ActivationType.Silu,torch.bfloat16,torch.bfloat16,torch.int4,QuantType.per_1x32,1,1
END
run=(run --subject "$old_build/moecheck-kernels-host fp8-block" --cases table.csv --allow-unsupported)
expect 0 released "${run[@]}" --out old
contains old/results.csv weight_at=glu

# outcomes FOLDER: for each line of the table, how its rows changed.
outcomes() {
    paste -d' ' <(column "$1/compare.csv" case | cut -d' ' -f1 | cut -d: -f2) <(column "$1/compare.csv" change) \
        <(column "$1/compare.csv" base_verdict) <(column "$1/compare.csv" verdict) | sort -u | paste -sd';'
}

expect 0 moecheck run --kernel fp8-block --device host "${run[@]:3}" --baseline old --out new
contains new/results.csv weight_at=gemm1
same "$(outcomes new)" "2 unchanged pass pass;3 changed pass pass;4 changed unsupported pass;\
5 changed unsupported unsupported;6 changed unsupported unsupported"

# The released kernel knows nothing of weight_at=gemm1, and is not asked.
expect 0 moecheck "${run[@]}" --baseline old --out same-kernel
[[ $(outcomes same-kernel) == *"3 changed pass unsupported"* ]] || fail "$(outcomes same-kernel)"
contains same-kernel/results.csv "does not list weight_at=gemm1 among its features"
