"""vLLM's MoE layer. vLLM chooses the backend, pads, converts the weights and runs; this process is one rank."""

from __future__ import annotations

import importlib

import torch
from torch import Tensor
from vllm.config import set_current_vllm_config
from vllm.forward_context import set_forward_context
from vllm.platforms import current_platform

from .. import Call, Kernel, Layer
from ._aiter_dispatch import DispatchWatcher
from ._common import fp8_unit_recipe
from ._vllm_layer import configure, make_layer
from ._vllm_quantization import INT4_GROUPS, fill_parameters

FEATURES = [f"weights={name}" for name in INT4_GROUPS]


def _recipe(layer: Layer, experts: str) -> str:
    """For backends other than aiter's fused_moe. They round in many ways, so this says only what must be known."""
    # These multiply values that were dequantised to 16 bits.
    if "Emulation" in experts and layer.activations == "fp8_static":
        return "dequant=bf16"
    if not layer.weights.startswith("fp8"):
        return ""
    recipe = "fp8=fnuz,fp8_max=224" if current_platform.is_fp8_fnuz() else "fp8=fn"
    return recipe + fp8_unit_recipe(layer.device, promote=128 if layer.weights == "fp8_block" else 0)


def load(layer: Layer) -> Kernel:
    layer.require(weight_at=("output", "input") if layer.top_k == 1 else "output")
    config = configure(layer)
    with set_current_vllm_config(config):
        moe = make_layer(layer, config)
        method = moe.routed_experts.quant_method
        fill_parameters(moe.routed_experts, layer)
        method.process_weights_after_loading(moe.routed_experts)
    method = moe.routed_experts.quant_method  # which the line above may have replaced
    kernel = getattr(method, "moe_kernel", None)
    kinds = [kind.__name__ for kind in type(kernel.fused_experts if kernel else method).__mro__]
    watcher = DispatchWatcher(importlib.import_module("aiter.fused_moe")) if "AiterExperts" in kinds else None
    wants_logits = layer.option("router", "given", "fused") == "fused" or method.is_monolithic

    def run(call: Call) -> Tensor:
        logits = call.logits
        if logits is None:
            logits = call.topk_weights.new_zeros(len(call.x), layer.global_experts)
            routes = call.topk_weights, call.topk_ids.to(method.topk_indices_dtype or torch.int32)
            moe.router.select_experts = lambda *_, **__: routes
        call.activations = "bf16" if layer.activations == "auto" else layer.activations
        if watcher:
            watcher.watch(layer, call)
        with set_current_vllm_config(config), set_forward_context(None, config, num_tokens=len(call.x)):
            y = moe(call.x, logits)
        call.dispatch = f"{kinds[0]} {call.dispatch}".strip()
        return y

    recipe = "" if watcher else _recipe(layer, kinds[0])
    return Kernel(run, recipe, wants_logits, constants=[parameter.data for parameter in moe.parameters()])
