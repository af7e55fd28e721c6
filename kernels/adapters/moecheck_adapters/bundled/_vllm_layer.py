"""Makes vLLM's layer as one rank, with no other process. vLLM chooses the backend and pads."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from vllm.config import ParallelConfig, VllmConfig
from vllm.distributed import parallel_state
from vllm.model_executor.layers import fused_moe
from vllm.platforms import current_platform
from vllm.v1.worker import workspace

from .. import Layer, Unsupported
from ._common import glu_kind
from ._vllm_quantization import is_gpt_oss, quantization_config

make_moe = getattr(fused_moe, "FusedMoEFactory", None) or fused_moe.FusedMoE


@dataclass
class _LoneRank:
    """Stands for a process group. moecheck judges each rank's partial sum, so the all-reduce does nothing."""

    world_size: int = 1
    rank_in_group: int = 0
    device_communicator: None = None

    def all_reduce(self, tensor: Tensor) -> Tensor:
        return tensor


def configure(layer: Layer) -> Any:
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
    config.model_config = SimpleNamespace(dtype=layer.dtype, hf_config=hf_config, hf_text_config=hf_config)
    config.model_config.quantization = config.model_config.quantization_config = None
    try:
        yield
    finally:
        config.model_config = None


def _activation(layer: Layer) -> dict[str, Any]:
    kind, limit = glu_kind(layer), layer.limit if math.isfinite(layer.limit) else None
    if is_gpt_oss(layer):
        if layer.weights.startswith("fp8"):
            raise Unsupported("vLLM's FP8 scales cannot follow gpt-oss's interleaved rows")
        return {"activation": "swigluoai"}
    if kind != "swiglu_oai":
        return {"activation": kind, "swiglu_limit": limit}
    if limit is None:
        raise Unsupported("vLLM's swigluoai needs a limit")
    as_minimax = {"swiglu_alpha": layer.alpha, "swiglu_beta": layer.beta, "intermediate_pad": 0}
    return {"activation": "swigluoai_uninterleave", "swiglu_limit": limit} | as_minimax


def make_layer(layer: Layer, config: Any) -> Any:
    """Its parameters are not yet filled."""
    sizes = layer.global_experts, layer.top_k, layer.hidden, layer.global_intermediate
    arguments = {"params_dtype": layer.dtype, "router_logits_dtype": torch.float32, "has_bias": layer.bias}
    arguments |= {"quant_config": quantization_config(layer), "prefix": "model.layers.0.mlp.experts"}
    arguments |= {"apply_router_weight_on_input": layer.weight_at == "input"} | _activation(layer)
    # On ROCm, DeepSeek-V4 has backends of its own. vLLM knows it by its router, and a case by its clamped SiLU.
    is_deepseek_v4 = layer.weights == "mxfp4" and glu_kind(layer) == "silu" and math.isfinite(layer.limit)
    if is_deepseek_v4 and current_platform.is_rocm() and layer.option("router", "given", "fused") == "given":
        arguments["scoring_func"] = "sqrtsoftplus"
    try:
        with _stand_in_model(config, layer), layer.device:
            return make_moe(*sizes, **arguments)
    except (NotImplementedError, ValueError) as refusal:
        raise Unsupported(f"vLLM refuses this layer: {refusal}") from refusal
