"""vLLM's FusedMoE layer. vLLM chooses the backend, pads, converts the weights and runs; this process is one rank."""

from __future__ import annotations

import contextlib
import importlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from vllm.config import ParallelConfig, VllmConfig, set_current_vllm_config
from vllm.distributed import parallel_state
from vllm.forward_context import set_forward_context
from vllm.model_executor.layers.fused_moe import FusedMoE
from vllm.platforms import current_platform
from vllm.v1.worker import workspace

from .. import Call, Kernel, Layer, Unsupported
from ._aiter_dispatch import DispatchWatcher
from ._common import fp8_unit_recipe, glu_kind
from ._vllm_quantization import fill_parameters, is_gpt_oss, quantization_config


@dataclass
class _LoneRank:
    """Stands for a process group. moecheck judges each rank's partial sum, so the all-reduce does nothing."""

    world_size: int = 1
    rank_in_group: int = 0
    device_communicator: None = None

    def all_reduce(self, tensor: Tensor) -> Tensor:
        return tensor


def _configure(layer: Layer) -> Any:
    if layer.tp > 1 and layer.ep > 1:
        raise Unsupported("vLLM splits a layer by tp or by ep, not by both")
    if layer.global_intermediate % layer.tp:
        raise Unsupported("vLLM needs an intermediate size that tp divides")
    parallel_state._TP = parallel_state._EP = _LoneRank(layer.tp * layer.ep, layer.rank)
    parallel_state._DP = parallel_state._PP = parallel_state._PCP = _LoneRank()
    config = VllmConfig(parallel_config=ParallelConfig(enable_expert_parallel=layer.ep > 1))
    config.kernel_config.moe_backend = layer.option("backend", "auto")
    workspace.reset_workspace_manager()
    workspace.init_workspace_manager(layer.device)
    return config


@contextlib.contextmanager
def _stand_in_model(config: Any, layer: Layer) -> Iterator[None]:
    """The little that the quantisation methods ask about the model while they are made."""
    hf_config = SimpleNamespace(model_type="gpt_oss" if is_gpt_oss(layer) else None)
    config.model_config = SimpleNamespace(dtype=torch.bfloat16, hf_config=hf_config, hf_text_config=hf_config)
    config.model_config.quantization_config = None
    try:
        yield
    finally:
        config.model_config = None


def _activation(layer: Layer) -> dict[str, Any]:
    kind = glu_kind(layer)
    if is_gpt_oss(layer):
        if layer.weights.startswith("fp8"):
            raise Unsupported("vLLM's FP8 scales cannot follow gpt-oss's interleaved rows")
        return {"activation": "swigluoai"}
    if kind == "swiglu_oai":
        raise Unsupported("vLLM's swigluoai has a fixed limit of 7")
    return {"activation": kind, "swiglu_limit": layer.limit if math.isfinite(layer.limit) else None}


def _build(layer: Layer, config: Any) -> Any:
    sizes = layer.global_experts, layer.top_k, layer.hidden, layer.global_intermediate
    arguments = {"params_dtype": torch.bfloat16, "router_logits_dtype": torch.float32, "has_bias": layer.bias}
    arguments |= {"quant_config": quantization_config(layer), "prefix": "model.layers.0.mlp.experts"}
    arguments |= {"apply_router_weight_on_input": layer.weight_at == "input"} | _activation(layer)
    try:
        with _stand_in_model(config, layer), layer.device:
            moe = FusedMoE(*sizes, **arguments)
    except (NotImplementedError, ValueError) as refusal:
        raise Unsupported(f"vLLM refuses this layer: {refusal}") from refusal
    fill_parameters(moe.routed_experts, layer)
    moe.routed_experts.quant_method.process_weights_after_loading(moe.routed_experts)
    return moe


def _recipe(layer: Layer) -> str:
    """Backends round in many ways, so this says only what the search for a recipe does not try."""
    if not layer.weights.startswith("fp8"):
        return ""
    recipe = "fp8=fn"
    # Static scales are doubled for FNUZ, which gives the values of FN again.
    if current_platform.is_fp8_fnuz() and layer.activations != "fp8_static":
        recipe = "fp8=fnuz,fp8_max=224"
    return recipe + fp8_unit_recipe(layer.device, promote=128 if layer.weights == "fp8_block" else 0)


def load(layer: Layer) -> Kernel:
    layer.require(weight_at=("output", "input") if layer.top_k == 1 else "output")
    config = _configure(layer)
    with set_current_vllm_config(config):
        moe = _build(layer, config)
    method = moe.routed_experts.quant_method
    experts = type(method.moe_kernel.fused_experts).__name__
    watcher = DispatchWatcher(importlib.import_module("aiter.fused_moe")) if experts == "AiterExperts" else None
    recipe = _recipe(layer)
    wants_logits = layer.option("router", "given", "fused") == "fused" or method.is_monolithic

    def run(call: Call) -> Tensor:
        logits = call.logits
        if logits is None:
            logits = call.topk_weights.new_zeros(len(call.x), layer.global_experts)
            routes = call.topk_weights, call.topk_ids.to(method.topk_indices_dtype or torch.int32)
            moe.router.select_experts = lambda **_: routes
        with set_current_vllm_config(config), set_forward_context(None, config, num_tokens=len(call.x)):
            y = moe(call.x, logits)
        call.activations = "bf16" if layer.activations == "auto" else layer.activations
        if watcher:
            watcher.report(layer, call, recipe)
        call.dispatch = f"{experts} {call.dispatch}".strip()
        return y

    return Kernel(run, recipe, wants_logits, constants=[parameter.data for parameter in moe.parameters()])
