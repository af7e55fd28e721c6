"""aiter's fused_moe, which picks among CK, CK-Tile, FlyDSL and assembly kernels by its tuning tables."""

from __future__ import annotations

import importlib
import math
from typing import Any

import torch
from aiter import ActivationType, QuantType, dtypes
from aiter.ops import shuffle
from torch import Tensor

from .. import Call, Kernel, Layer, Unsupported
from ..environment import device_arch
from ._aiter_dispatch import DispatchWatcher
from ._common import glu_kind, pad_to, padded_mx_weights, padded_sizes

fused_moe = importlib.import_module("aiter.fused_moe")
watcher = DispatchWatcher(fused_moe)

FEATURES = ("weight_at=gemm1",)
IS_FNUZ = dtypes.fp8 == torch.float8_e4m3fnuz
RECIPE = "fp8=fnuz" if IS_FNUZ else ""
ACTIVATION_TYPES = {"silu": ActivationType.Silu, "gelu": ActivationType.Gelu, "swiglu_oai": ActivationType.Swiglu}
# For each weight format, aiter's name for it and the activation formats that go with it.
FORMATS = {
    "bf16": (QuantType.No, ("bf16",)),
    "fp8_tensor": (QuantType.per_Tensor, ("fp8_tensor", "fp8_static")),
    "fp8_channel": (QuantType.per_Token, ("fp8_token",)),
    "fp8_block": (QuantType.per_1x128, ("fp8_block",)),
    "mxfp8": (QuantType.per_1x32, ("mxfp8",)),
    "mxfp4": (QuantType.per_1x32, ("bf16", "mxfp8", "mxfp4")),
}


def _plain_weights(layer: Layer, name: str) -> dict[str, Any]:
    codes, scales = layer.tensors[name], layer.tensors.get(f"{name}_scale")
    if scales is not None:
        if IS_FNUZ:
            # The same byte is worth half as much, and -0 would be NaN.
            raw = codes.view(torch.uint8)
            codes, scales = raw.masked_fill(raw == 0x80, 0).view(dtypes.fp8), 2 * scales
        scales = scales.flatten(1)[:, :1].contiguous() if layer.weights == "fp8_tensor" else scales.flatten(1, -2)
    return {name: shuffle.shuffle_weight(codes.flatten(1, -2), layout=(16, 16)), f"{name}_scale": scales}


def _mx_weights(layer: Layer) -> dict[str, Any]:
    modes = ("separated", "interleave") if layer.activations == "mxfp4" else ("interleave", "separated")
    gate_mode = layer.option("gate_mode", *modes)
    unpadded = layer.option("unpadded", "true", "vllm", "none")
    hidden, intermediate, told = padded_sizes(layer, as_vllm=unpadded == "vllm")
    arguments: dict[str, Any] = {"gate_mode": gate_mode}
    if unpadded == "true":
        arguments |= {"hidden_pad": hidden - layer.hidden, "intermediate_pad": intermediate - told}
    elif unpadded == "vllm":
        arguments["hidden_pad"] = (hidden - layer.hidden) // 128 * 128
        arguments["intermediate_pad"] = (intermediate - told) // 64 * 64 * (2 if layer.tp == 1 else 1)

    for stage, projection in enumerate(padded_mx_weights(layer, hidden, intermediate, interleave=False), start=1):
        how = {"experts_cnt": layer.experts, "is_guinterleave": gate_mode == "interleave", "gate_up": stage == 1}
        codes, bias = projection.codes.view(dtypes.fp4x2 if layer.weights == "mxfp4" else dtypes.fp8), projection.bias
        if bias is not None and stage == 1 and gate_mode == "interleave" and device_arch(layer.device) == "gfx1250":
            bias = shuffle.interleave_gate_up_rows(bias)
        arguments[f"w{stage}"] = shuffle.moe_shuffle_weight(codes, **how)
        arguments[f"w{stage}_scale"] = shuffle.moe_shuffle_scale(projection.scales.flatten(0, 1), **how)
        arguments[f"bias{stage}"] = bias
    return arguments


def load(layer: Layer) -> Kernel:
    quant_type, activations = FORMATS[layer.weights]
    layer.require(activations=(*activations, "auto"), weight_at=("output", "gemm1"))
    if layer.weights != "mxfp4":
        layer.require(bias=False)
    if layer.weights == "fp8_block" and (layer.hidden % 128 or layer.intermediate % 128):
        raise Unsupported("aiter's block FP8 kernels need whole 128-wide blocks")

    arguments = {"activation": ACTIVATION_TYPES[glu_kind(layer)], "quant_type": quant_type}
    arguments |= {"doweight_stage1": layer.weight_at == "gemm1", "a1_scale": layer.x_scale, "a2_scale": layer.mid_scale}
    if quant_type == QuantType.per_1x32:
        arguments |= _mx_weights(layer)
    else:
        arguments |= _plain_weights(layer, "w1") | _plain_weights(layer, "w2")
    if math.isfinite(layer.limit):
        arguments["swiglu_limit"] = layer.limit
    if layer.ep > 1:
        # One more entry than there are experts, as in vLLM: aiter takes the last for "no expert".
        ids = torch.arange(layer.global_experts + 1, device=layer.device)
        arguments["expert_mask"] = (layer.local_ids(ids) >= 0).int()
    hidden = arguments["w2"].shape[1]

    def run(call: Call) -> Tensor:
        x = pad_to(call.x, hidden)
        y = fused_moe.fused_moe(x, topk_weight=call.topk_weights, topk_ids=call.topk_ids, **arguments)
        watcher.report(layer, call, RECIPE)
        return y[:, : layer.hidden]

    return Kernel(run, RECIPE, constants=[value for value in arguments.values() if isinstance(value, Tensor)])
