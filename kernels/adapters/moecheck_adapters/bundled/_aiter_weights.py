"""A layer's weights, padded and shuffled as aiter's fused_moe takes them."""

from __future__ import annotations

import importlib
from typing import Any

import torch
from aiter import dtypes
from aiter.ops import shuffle
from torch import Tensor

from .. import Layer
from ..environment import device_arch
from ._common import padded_mx_weights, padded_sizes

IS_FNUZ = dtypes.fp8 == torch.float8_e4m3fnuz


def _int4_weights(layer: Layer, codes: Tensor, scales: Tensor) -> tuple[Tensor, Tensor]:
    values = (torch.stack([codes << 4, codes], dim=-1).view(torch.int8) >> 4).flatten(-2)
    if layer.weights == "int4_channel":
        int4 = importlib.import_module("aiter.int4_utils")
        words = int4.convert_int8_to_uint32_int4(shuffle.shuffle_weight(values, (16, 16), use_int4=True))
        return int4.rearrange_4bit_elements(words), scales
    packed = shuffle.pack_int8_to_packed_int4(shuffle.shuffle_weight(values, (16, 16)))
    return packed.view(codes.shape).view(dtypes.i4x2), shuffle.shuffle_scale_for_int4(
        scales.mT.bfloat16().contiguous()
    ).flatten()


def plain_weights(layer: Layer, name: str) -> dict[str, Any]:
    codes, scales = layer.tensors[name].flatten(1, -2), layer.tensors.get(f"{name}_scale")
    if scales is not None:
        scales = scales.flatten(1)[:, :1].contiguous() if layer.weights.endswith("_tensor") else scales.flatten(1, -2)
        if layer.weights.startswith("int4"):
            return dict(zip((name, f"{name}_scale"), _int4_weights(layer, codes, scales), strict=True))
        if IS_FNUZ and layer.weights.startswith("fp8"):
            # The same byte is worth half as much, and -0 would be NaN.
            raw = codes.view(torch.uint8)
            codes, scales = raw.masked_fill(raw == 0x80, 0).view(dtypes.fp8), 2 * scales
    return {name: shuffle.shuffle_weight(codes, layout=(16, 16)), f"{name}_scale": scales}


def _vllm_pads(layer: Layer, version: str, hidden_pad: int, intermediate_pad: int) -> tuple[int, int]:
    factor = 2 if layer.tp == 1 else 1
    if version == "vllm-0.35" and layer.activations == "mxfp4":
        factor = factor if layer.beta else 1
    elif version == "vllm-0.35":
        factor = int(layer.bias)
    return hidden_pad // 128 * 128, intermediate_pad // 64 * 64 * factor


def mx_weights(layer: Layer) -> dict[str, Any]:
    separated = layer.activations == "mxfp4" or (layer.glu == "situv2" and layer.activations != "mxfp8")
    separated &= device_arch(layer.device) != "gfx1250"  # its one kernel for MX weights interleaves
    gate_mode = layer.option("gate_mode", *(("separated", "interleave") if separated else ("interleave", "separated")))
    unpadded = layer.option("unpadded", "true", "vllm", "vllm-0.35", "none")
    hidden, intermediate, told = padded_sizes(layer, as_vllm=unpadded.startswith("vllm"))
    pads = (0, 0) if unpadded == "none" else (hidden - layer.hidden, intermediate - told)
    pads = _vllm_pads(layer, unpadded, *pads) if unpadded.startswith("vllm") else pads
    arguments: dict[str, Any] = {"gate_mode": gate_mode, "hidden_pad": pads[0], "intermediate_pad": pads[1]}

    for stage, projection in enumerate(padded_mx_weights(layer, hidden, intermediate, interleave=False), start=1):
        how = {"experts_cnt": layer.experts, "is_guinterleave": gate_mode == "interleave", "gate_up": stage == 1}
        codes, bias = projection.codes.view(dtypes.fp4x2 if layer.weights == "mxfp4" else dtypes.fp8), projection.bias
        if bias is not None and stage == 1 and gate_mode == "interleave" and device_arch(layer.device) == "gfx1250":
            bias = shuffle.interleave_gate_up_rows(bias)
        arguments[f"w{stage}"] = shuffle.moe_shuffle_weight(codes, **how)
        arguments[f"w{stage}_scale"] = shuffle.moe_shuffle_scale(projection.scales.flatten(0, 1), **how)
        arguments[f"bias{stage}"] = bias
    return arguments
