#!/bin/bash
# A vLLM that still has the class FusedMoE is held to the rules `vllm`, and a later one to `vllm-0.35`.
# shellcheck source=tests/adapters/python.sh
. "$MOECHECK_SOURCE/tests/adapters/python.sh"
layer=${VLLM_DIR:-}/vllm/model_executor/layers/fused_moe/layer.py
[[ -e $layer ]] || skip "VLLM_DIR is not a checkout of vLLM"
needs_module msgspec
needs_module transformers
export PYTHONPATH=$MOECHECK_SOURCE/kernels/adapters:$VLLM_DIR${PYTHONPATH:+:$PYTHONPATH}

rules=vllm archs=(gfx90a gfx942 gfx950) status=0
! grep -q FusedMoEFactory "$layer" || rules=vllm-0.35 archs+=(gfx1250)
for arch in "${archs[@]}"; do
    "$MOECHECK_PYTHON" "$MOECHECK_SOURCE/tests/upstream/vllm_contract.py" "$rules" "$arch" || status=1
done
exit $status
