"""aiter's fused_moe, which picks among CK, CK-Tile, FlyDSL and assembly kernels by its tuning tables."""

from __future__ import annotations

import contextlib
import importlib
import math
import os
import re
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from aiter import ActivationType, QuantType
from torch import Tensor

from .. import Call, Kernel, Layer, Unsupported
from ..environment import device_arch
from ._aiter_dispatch import DispatchWatcher
from ._aiter_weights import mx_weights, plain_weights
from ._common import glu_kind, pad_to

fused_moe = importlib.import_module("aiter.fused_moe")
watcher = DispatchWatcher(fused_moe)

# For each weight format: aiter's name for it, what sizes must be multiples of, and its activation formats.
FORMATS = {
    "bf16": ("No", 64, ("bf16",)),
    "fp16": ("No", 64, ("fp16",)),
    "fp8_tensor": ("per_Tensor", 64, ("fp8_tensor", "fp8_static")),
    "fp8_channel": ("per_Token", 64, ("fp8_token",)),
    "fp8_block": ("per_1x128", 128, ("fp8_block",)),
    "int8_tensor": ("per_Tensor", 64, ("int8_tensor",)),
    "int8_channel": ("per_Token", 64, ("int8_token",)),
    "int4_channel": ("per_Token", 128, ("fp8_token",)),
    "int4_g32": ("per_1x32", 128, ("bf16",)),
    "mxfp8": ("per_1x32", 32, ("mxfp8",)),
    "mxfp4": ("per_1x32", 32, ("bf16", "mxfp8", "mxfp4")),
}
USUAL_GLUS = {"silu": "Silu", "gelu": "Gelu", "swiglu_oai": "Swiglu"}
OTHER_GLUS = {
    "geglu_tanh": "Gelu",
    "gelu_no_gate": "Gelu",
    "gelu_tanh_no_gate": "Gelu",
    "silu_no_gate": "Silu",
    "situv2": "Situv2",
}
FEATURES = [f"weights={name}" for name in FORMATS] + [f"glu={name}" for name in OTHER_GLUS]
FEATURES += ["activations=fp16", "activations=int8_token", "activations=int8_tensor", "dtype=fp16", "weight_at=gemm1"]
IMPORTED_BOUND = "_SWIGLU_MXFP4_BF16_BOUND"  # its variable is read at import
NO_KERNEL = re.compile(
    "does not support this GEMM problem|No suitable kernel|Unsupported (kernel config|block_m|inter_dim)"
)


def _activation(layer: Layer) -> dict[str, Any]:
    name = OTHER_GLUS.get(layer.glu) or USUAL_GLUS[glu_kind(layer)]
    if layer.glu in OTHER_GLUS:
        layer.require(alpha=1, beta=0)
    if name == "Swiglu" and math.isinf(layer.limit):
        raise Unsupported("aiter's Swiglu always has a limit")
    arguments = {"activation": getattr(ActivationType, name)}
    arguments |= {"swiglu_limit": layer.limit} if math.isfinite(layer.limit) else {}
    return arguments | ({"beta": layer.gate_cap, "linear_beta": layer.up_cap} if name == "Situv2" else {})


def _require_kernels(layer: Layer) -> None:
    _, multiple, activations = FORMATS[layer.weights]
    layer.require(activations=(*activations, "auto"), weight_at=("output", "gemm1"))
    if layer.weights != "mxfp4":
        layer.require(bias=False)
    if layer.hidden % multiple or layer.intermediate % multiple:
        raise Unsupported(f"aiter's {layer.weights} kernels need sizes that are multiples of {multiple}")
    arch = device_arch(layer.device)
    has_own_kernel = arch == "gfx942" and layer.glu == "situv2" and layer.activations in ("bf16", "auto")
    if layer.weights.startswith("mx") and arch not in ("gfx950", "gfx1250") and not has_own_kernel:
        raise Unsupported(f"aiter has these MX kernels for gfx950 and gfx1250, not for {arch}")


@contextlib.contextmanager
def _asking_for_activations(layer: Layer) -> Iterator[None]:
    """With MXFP4 weights aiter picks the activations' format by the token count and by variables, which this sets."""
    if layer.activations == "auto":
        # With SiLU, most calls below the bound have no kernel, so aiter's own tests lower it.
        lowers = layer.glu == "swiglu" and not layer.beta and "AITER_BF16_FP8_MOE_BOUND" not in os.environ
        variables = {"AITER_BF16_FP8_MOE_BOUND": "0"} if lowers else {}
        bound = getattr(fused_moe, IMPORTED_BOUND, 0)
    else:
        bound = 1 << 30 if layer.activations == "bf16" else 0
        is_fp8, is_fp4 = layer.activations == "mxfp8", layer.activations == "mxfp4"
        switches = {"AITER_SITUV2_A8W4": is_fp8, "AITER_FORCE_A8W4": is_fp8, "AITER_SITUV2_A4W4": is_fp4}
        variables = {name: str(int(on)) for name, on in switches.items()} | {"AITER_BF16_FP8_MOE_BOUND": str(bound)}
    with mock.patch.dict(os.environ, variables), mock.patch.object(fused_moe, IMPORTED_BOUND, bound, create=True):
        yield


def _routes(layer: Layer, call: Call, mask: Tensor) -> dict[str, Tensor]:
    """aiter's sort takes no id -1 and no id twice. Routes that add nothing go to one more expert, which is masked, and
    with a mask it expects a last slot for that expert."""
    ids, weights, nobody = call.topk_ids, call.topk_weights, layer.global_experts
    can_look = not (ids.is_cuda and torch.cuda.is_current_stream_capturing())
    ordered = ids.sort(dim=1).values
    if can_look and ((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)).any():
        raise Unsupported("aiter's sort keeps only one of a token's routes to the same expert")
    if layer.ep == 1 and not (can_look and (ids < 0).any()):
        return {"topk_ids": ids, "topk_weight": weights}
    ids = torch.nn.functional.pad(ids.masked_fill(ids < 0, nobody), (0, 1), value=nobody)
    return {"topk_ids": ids, "topk_weight": pad_to(weights, layer.top_k + 1), "expert_mask": mask}


def load(layer: Layer) -> Kernel:
    _require_kernels(layer)
    arguments = _activation(layer) | {"quant_type": getattr(QuantType, FORMATS[layer.weights][0])}
    arguments |= {"doweight_stage1": layer.weight_at == "gemm1", "a1_scale": layer.x_scale, "a2_scale": layer.mid_scale}
    is_mx = layer.weights.startswith("mx")
    arguments |= mx_weights(layer) if is_mx else plain_weights(layer, "w1") | plain_weights(layer, "w2")
    mask = (layer.local_ids(torch.arange(layer.global_experts + 1, device=layer.device)) >= 0).int()
    hidden = arguments["w2"].shape[1]

    def run(call: Call) -> Tensor:
        with _asking_for_activations(layer):
            watcher.watch(layer, call)
            try:
                y = fused_moe.fused_moe(pad_to(call.x, hidden), **_routes(layer, call, mask), **arguments)
            except RuntimeError as refusal:
                if isinstance(refusal, NotImplementedError) or NO_KERNEL.search(str(refusal)):
                    raise Unsupported(f"aiter refuses this call: {refusal}") from refusal
                raise
        return y[:, : layer.hidden]

    return Kernel(run, constants=[value for value in arguments.values() if isinstance(value, Tensor)])
