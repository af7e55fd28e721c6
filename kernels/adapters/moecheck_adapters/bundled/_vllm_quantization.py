"""The quantisation config that vLLM would read from a checkpoint in the layer's formats, and its weights' loading."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from vllm.model_executor.layers.quantization import fp8, get_quantization_config, mxfp4
from vllm.model_executor.layers.quantization.quark import quark
from vllm.platforms import current_platform

from .. import Layer, Unsupported
from ._common import glu_kind

FP8 = {"num_bits": 8, "type": "float"}
INT4_GROUPS = {f"int4_g{group}": group for group in (32, 64, 128)}
QUARK_MXFP4 = {"dtype": "fp4", "qscheme": "per_group", "group_size": 32, "scale_format": "e8m0"}
QUARK_INPUTS = {
    "bf16": None,
    "auto": None,
    "fp8_static": {"dtype": "fp8_e4m3", "qscheme": "per_tensor", "is_dynamic": False, "symmetric": True},
    "mxfp4": QUARK_MXFP4 | {"is_dynamic": True},
}


def is_gpt_oss(layer: Layer) -> bool:
    """MiniMax-M3 has the same formula, but neither biases nor interleaved rows."""
    return glu_kind(layer) == "swiglu_oai" and layer.limit == 7 and (layer.bias or layer.weights == "mxfp4")


def _compressed(packing: str, weights: dict[str, Any], inputs: dict[str, Any] | None = None) -> Any:
    group = {"targets": ["Linear"], "weights": weights, "input_activations": inputs}
    config = {"format": packing, "config_groups": {"group_0": group}}
    return get_quantization_config("compressed-tensors").from_config(config)


def quantization_config(layer: Layer) -> Any:
    formats = layer.weights, layer.activations
    if formats in (("bf16", "bf16"), ("bf16", "auto"), ("fp16", "fp16")):
        return None
    if formats == ("fp8_channel", "fp8_token"):
        return _compressed(
            "float-quantized", FP8 | {"strategy": "channel"}, FP8 | {"strategy": "token", "dynamic": True}
        )
    if formats == ("mxfp8", "mxfp8"):
        return get_quantization_config("mxfp8").from_config({"quant_method": "mxfp8"})
    if layer.weights in INT4_GROUPS and layer.activations in ("bf16", "fp16", "auto"):
        group = {"strategy": "group", "group_size": INT4_GROUPS[layer.weights]}
        return _compressed("pack-quantized", {"num_bits": 4, "type": "int"} | group)
    if formats == ("fp8_block", "fp8_block"):
        return fp8.Fp8Config(True, "dynamic", weight_block_size=[128, 128])
    if formats in (("fp8_tensor", "fp8_tensor"), ("fp8_tensor", "fp8_static")):
        return fp8.Fp8Config(True, "static" if layer.activations == "fp8_static" else "dynamic")
    if formats in (("mxfp4", "bf16"), ("mxfp4", "auto")) and layer.option("config", "native", "quark") == "native":
        return mxfp4.GptOssMxfp4Config() if is_gpt_oss(layer) else fp8.Fp8Config(True, store_dtype="mxfp4")
    if layer.weights == "mxfp4" and layer.activations in QUARK_INPUTS:
        scheme = {"weight": QUARK_MXFP4 | {"is_dynamic": False}, "input_tensors": QUARK_INPUTS[layer.activations]}
        sections: dict[str, Any] = {"exclude": [], "layer_quant_config": {}, "layer_type_quant_config": {}}
        return quark.QuarkConfig({"global_quant_config": scheme} | sections)
    raise Unsupported(f"this adapter has no vLLM config for {layer.weights} weights with {layer.activations}")


def _copy_into(parameter: Tensor, values: Tensor) -> None:
    """Like vLLM's loaders, leaves the padding as vLLM made it."""
    if any(size > room for size, room in zip(values.shape, parameter.shape, strict=True)):
        raise Unsupported(f"vLLM shards this layer otherwise: {list(values.shape)} into {list(parameter.shape)}")
    parameter[tuple(slice(size) for size in values.shape)] = values


def _as_checkpoint(layer: Layer, stage: int) -> dict[str, Tensor | None]:
    codes, scales, bias = (layer.tensors.get(name) for name in (f"w{stage}", f"w{stage}_scale", f"b{stage}"))
    if layer.weights in INT4_GROUPS:  # unsigned, around 8
        return {"weight_packed": (layer.tensors[f"w{stage}"] ^ 0x88).view(torch.int32), "weight_scale": scales}
    if layer.weights == "fp8_block" and layer.intermediate * layer.tp != layer.global_intermediate:
        raise Unsupported("vLLM gives ranks even shares, which would cut this layer's blocks")
    return {
        "weight": codes,
        "weight_scale_inv" if layer.weights == "fp8_block" else "weight_scale": scales,
        "bias": bias,
    }


def fill_parameters(experts: torch.nn.Module, layer: Layer) -> None:
    """Copies the layer into the parameters that vLLM has made, in the checkpoint's order of gate and up."""
    for stage, prefix in ((1, "w13"), (2, "w2")):
        for name, values in _as_checkpoint(layer, stage).items():
            if values is None:
                continue
            parameter = getattr(experts, f"{prefix}_{name}")
            rows = parameter.data.mT if getattr(parameter, "is_transposed", False) else parameter.data
            if layer.weights == "fp8_tensor" and name == "weight_scale":
                values = values.reshape(rows.shape)
            elif stage == 1:
                rows = rows.unflatten(1, (-1, 2)).transpose(1, 2) if is_gpt_oss(layer) else rows.unflatten(1, (2, -1))
            _copy_into(rows, values)
    if layer.x_scale is not None and layer.mid_scale is not None:
        # vLLM doubles these for FNUZ. Halved, they come to the case's again.
        factor = 0.5 if layer.weights == "fp8_tensor" and current_platform.is_fp8_fnuz() else 1
        experts.w13_input_scale.copy_(factor * layer.x_scale)
        experts.w2_input_scale.copy_(factor * layer.mid_scale)
