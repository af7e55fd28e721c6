"""triton_kernels' grouped GEMM, as in Triton 3.5, 3.6 and 3.8, with its default layouts for the GPU."""

from __future__ import annotations

import importlib
import importlib.util
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .. import Call, Kernel, Layer
from ..environment import device_arch
from ._common import Projection, pad_to, padded_mx_weights, padded_sizes, sort_routes

# vLLM's images carry the package inside their own.
if not importlib.util.find_spec("triton_kernels") and (vllm := importlib.util.find_spec("vllm")):
    sys.path.append(str(Path(vllm.origin or "").with_name("third_party")))

IS_RENAMED = not importlib.util.find_spec("triton_kernels.matmul_ogs")
ogs, swiglu, tensors, layouts = (
    importlib.import_module(f"triton_kernels.{name}")
    for name in ("matmul" if IS_RENAMED else "matmul_ogs", "swiglu", "tensor", "tensor_details.layout")
)
IS_3_5 = not hasattr(tensors, "make_ragged_tensor_metadata")
GATE_OPTIONS = ["swizzle=none"]
Gemm = dict[str, Any]  # keyword arguments


def _in_layout(tensor: Any, make_layout: Callable[..., Any], **options: int) -> Any:
    if IS_RENAMED:
        return tensors.convert_layout(tensor, make_layout(mx_axis=-2, **options))
    layout, options = make_layout(mx_axis=1, **options)
    return tensors.convert_layout(tensor, layout, **options)


def _operands(projection: Projection, swizzle: bool) -> tuple[Any, Any]:
    codes = tensors.wrap_torch_tensor(projection.codes.mT, dtype=tensors.FP4)
    scales = tensors.wrap_torch_tensor(projection.scales.mT)
    if swizzle:
        codes = _in_layout(codes, layouts.make_default_matmul_mxfp4_w_layout)
        scales = _in_layout(scales, layouts.make_default_matmul_mxfp4_w_scale_layout, num_warps=8)
    return codes, scales


def _precision(scales: Any) -> Any:
    offered = {"weight_scale": scales, "b_mx_scale": scales, "b_microblock_size": 32}
    return ogs.PrecisionConfig(**{name: value for name, value in offered.items() if hasattr(ogs.PrecisionConfig, name)})


def _fused_swiglu(layer: Layer) -> Any:
    function = ("swiglu", swiglu.swiglu_fn, ("alpha", "limit"))
    values = (layer.alpha, min(layer.limit, math.ldexp(1, 127)))
    if IS_3_5:
        return ogs.FusedActivation(ogs.FnSpecs(*function), values, 2)
    return ogs.FusedActivation(ogs.FnSpecs(*function, reduction_n=2), values)


def _multiply(layer: Layer, call: Call, x: Tensor, first: Gemm, second: Gemm) -> Tensor:
    counts, gather, scatter, weights = sort_routes(layer, call.topk_ids, call.topk_weights)
    if IS_3_5:
        tables = importlib.import_module("triton_kernels.routing").compute_expt_data(counts, layer.experts, len(gather))
    else:
        tables = tensors.make_ragged_tensor_metadata(counts, len(gather))
    if IS_RENAMED:  # it gathers tokens, not routes, and leaves the sum over experts to its caller
        mid = ogs.matmul(x, **first, a_ragged_metadata=tables, gather_indx=gather // layer.top_k)
        terms = ogs.matmul(mid, **second, a_ragged_metadata=tables, gammas=weights)
        return terms[scatter].unflatten(0, (-1, layer.top_k)).sum(dim=1, dtype=torch.float32).to(x.dtype)
    data = ogs.RoutingData(weights, counts, layer.experts, layer.top_k, tables)
    mid = ogs.matmul_ogs(x, **first, routing_data=data, gather_indx=ogs.GatherIndx(gather, scatter))
    return ogs.matmul_ogs(
        mid, **second, routing_data=data, scatter_indx=ogs.ScatterIndx(scatter, gather), gammas=weights
    )


def load(layer: Layer) -> Kernel:
    layer.require(weights="mxfp4", activations="bf16", glu="swiglu", beta=1, weight_at="output")
    swizzle = layer.option("swizzle", "auto", "none") == "auto"
    hidden, intermediate, _ = padded_sizes(layer)
    projections = padded_mx_weights(layer, hidden, intermediate, interleave=True)
    stored = [_operands(projection, swizzle) for projection in projections]
    first, second = (
        {"b" if IS_RENAMED else "w": codes, "bias": projection.bias, "precision_config": _precision(scales)}
        for projection, (codes, scales) in zip(projections, stored, strict=True)
    )
    first["fused_activation"] = _fused_swiglu(layer)
    # Split-K keeps GEMM 2's results in fp32, so `weighted` is known only where it is off. vLLM turns it off on Hopper.
    recipe = "gemm1=f32,glu=bf16,gemm2=f32,combine=f32"
    if device_arch(layer.device) == "sm_90":
        sys.modules[ogs.make_opt_flags.__module__].update_opt_flags_constraints({"split_k": 1})
        recipe += ",weighted=bf16"

    def run(call: Call) -> Tensor:
        call.dispatch = f"layout={stored[0][0].storage.layout.name or 'strided'}"
        return _multiply(layer, call, pad_to(call.x, hidden), first, second)[:, : layer.hidden]

    return Kernel(run, recipe, constants=[tensor.storage.data for pair in stored for tensor in pair])
