"""aiter's older Triton GEMMs, which came from vLLM: `fused_moe` for bf16 weights and `fused_moe_mxfp4` for MXFP4."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .. import Call, Kernel, Layer
from ._aiter_import import import_triton_op
from ._common import align_blocks
from ._formats import quantize_mxfp4

GATE_OPTIONS = ["persistent=1"]
TILES = {"BLOCK_SIZE_M": 64, "BLOCK_SIZE_N": 128, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 8, "num_stages": 1}
RECIPE = "gemm1=bf16,gate=f32,glu=bf16,gemm2=f32,weighted=bf16,combine=f32,x_rule=rceil,mid_rule=rceil"

moe_op = import_triton_op("moe.moe_op")
bfloat16 = importlib.import_module("triton.language").bfloat16

# From the input, the weights, their scales and the output, with the arguments that both functions take.
Gemm = Callable[[Tensor, Tensor, Any, Tensor, dict[str, Any]], None]


def _guarded(tensor: Tensor) -> Tensor:
    return torch.empty_like(tensor).copy_(tensor)


def _bf16_gemm(layer: Layer) -> Gemm:
    layer.require(activations="bf16")
    moe_op.moe_set_use_persistent_kernel(layer.option("persistent", "0", "1") == "1")
    formats = {"use_fp8_w8a8": False, "use_int8_w8a16": False, "use_int4_w4a16": False}

    def gemm(x: Tensor, weights: Tensor, _scales: None, y: Tensor, arguments: dict[str, Any]) -> None:
        moe_op.fused_moe(x, weights, y, None, None, None, **formats, **arguments)

    return gemm


def _mxfp4_gemm(layer: Layer) -> Gemm:
    layer.require(activations=("bf16", "mxfp4"))
    module = import_triton_op("moe.moe_op_mxfp4")
    ones = torch.ones(layer.experts, device=layer.device)

    def gemm(x: Tensor, weights: Tensor, scales: Tensor, y: Tensor, arguments: dict[str, Any]) -> None:
        codes, x_scales = map(_guarded, quantize_mxfp4(x)) if layer.activations == "mxfp4" else (x, None)
        swizzles = {"swizzle_mx_a": False, "swizzle_mx_b": False}
        module.fused_moe_mxfp4(codes, weights, y, ones, ones, x_scales, scales, **swizzles, **arguments)

    return gemm


def load(layer: Layer) -> Kernel:
    layer.require(weights=("bf16", "mxfp4"), glu="swiglu", alpha=1, beta=0, limit=float("inf"), bias=False)
    layer.require(weight_at="output")
    gemm = _bf16_gemm(layer) if layer.weights == "bf16" else _mxfp4_gemm(layer)
    w1, w1_scale = (None if tensor is None else tensor.flatten(1, 2) for tensor in (layer.w1, layer.w1_scale))

    def run(call: Call) -> Tensor:
        assert w1 is not None
        shared: dict[str, Any] = {"topk_weights": call.topk_weights, "topk_ids": call.topk_ids}
        ids, experts, used = align_blocks(layer, call.topk_ids, TILES["BLOCK_SIZE_M"])
        shared |= {"sorted_token_ids": ids, "expert_ids": _guarded(experts), "num_tokens_post_padded": used}
        shared |= {"config": dict(TILES), "compute_type": bfloat16}
        gate_up = call.x.new_empty(len(call.x), layer.top_k, 2 * layer.intermediate)
        gemm(call.x, w1, w1_scale, gate_up, shared | {"mul_routed_weight": False, "top_k": layer.top_k})
        gate, up = gate_up.flatten(0, 1).float().chunk(2, dim=1)
        mid = _guarded((torch.nn.functional.silu(gate) * up).bfloat16())
        terms = call.x.new_empty(len(call.x), layer.top_k, layer.hidden)
        gemm(mid, layer.w2, layer.w2_scale, terms, shared | {"mul_routed_weight": True, "top_k": 1})
        return terms.sum(dim=1, dtype=torch.float32).bfloat16()

    return Kernel(run, RECIPE)
