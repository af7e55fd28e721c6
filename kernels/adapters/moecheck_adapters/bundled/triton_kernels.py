"""triton_kernels' matmul_ogs, as in Triton 3.5 and 3.6, with its default layouts for the GPU."""

from __future__ import annotations

import importlib
import importlib.util
import math
import sys
from pathlib import Path
from typing import Any

from torch import Tensor

from .. import Call, Kernel, Layer
from ..environment import device_arch
from ._common import Projection, pad_to, padded_mx_weights, padded_sizes, sort_routes

# vLLM's images carry the package inside their own.
if not importlib.util.find_spec("triton_kernels") and (vllm := importlib.util.find_spec("vllm")):
    sys.path.append(str(Path(vllm.origin or "").with_name("third_party")))

ogs, swiglu, tensors, layouts = (
    importlib.import_module(f"triton_kernels.{name}")
    for name in ("matmul_ogs", "swiglu", "tensor", "tensor_details.layout")
)
IS_3_5 = not hasattr(tensors, "make_ragged_tensor_metadata")
GATE_OPTIONS = ["swizzle=none"]


def _gemm_arguments(projection: Projection, swizzle: bool) -> dict[str, Any]:
    codes = tensors.wrap_torch_tensor(projection.codes.mT, dtype=tensors.FP4)
    scales = tensors.wrap_torch_tensor(projection.scales.mT)
    if swizzle:
        layout, options = layouts.make_default_matmul_mxfp4_w_layout(mx_axis=1)
        codes = tensors.convert_layout(codes, layout, **options)
        layout, options = layouts.make_default_matmul_mxfp4_w_scale_layout(mx_axis=1, num_warps=8)
        scales = tensors.convert_layout(scales, layout, **options)
    return {"w": codes, "bias": projection.bias, "precision_config": ogs.PrecisionConfig(weight_scale=scales)}


def _fused_swiglu(layer: Layer) -> Any:
    function = ("swiglu", swiglu.swiglu_fn, ("alpha", "limit"))
    values = (layer.alpha, min(layer.limit, math.ldexp(1, 127)))
    if IS_3_5:
        return ogs.FusedActivation(ogs.FnSpecs(*function), values, 2)
    return ogs.FusedActivation(ogs.FnSpecs(*function, reduction_n=2), values)


def _route(layer: Layer, call: Call) -> tuple[Any, Any, Any]:
    counts, gather, scatter, weights = sort_routes(layer, call.topk_ids, call.topk_weights)
    if IS_3_5:
        tables = importlib.import_module("triton_kernels.routing").compute_expt_data(counts, layer.experts, len(gather))
    else:
        tables = tensors.make_ragged_tensor_metadata(counts, len(gather))
    data = ogs.RoutingData(weights, counts, layer.experts, layer.top_k, tables)
    return data, ogs.GatherIndx(gather, scatter), ogs.ScatterIndx(scatter, gather)


def load(layer: Layer) -> Kernel:
    layer.require(weights="mxfp4", activations="bf16", glu="swiglu", beta=1, weight_at="output")
    swizzle = layer.option("swizzle", "auto", "none") == "auto"
    hidden, intermediate, _ = padded_sizes(layer)
    projections = padded_mx_weights(layer, hidden, intermediate, interleave=True)
    first, second = (_gemm_arguments(projection, swizzle) for projection in projections)
    activation = _fused_swiglu(layer)
    # Split-K keeps GEMM 2's results in fp32, so `weighted` is known only where it is off. vLLM turns it off on Hopper.
    recipe = "gemm1=f32,glu=bf16,gemm2=f32,combine=f32"
    if device_arch(layer.device) == "sm_90":
        ogs.update_opt_flags_constraints({"split_k": 1})
        recipe += ",weighted=bf16"

    def run(call: Call) -> Tensor:
        data, gather, scatter = _route(layer, call)
        x = pad_to(call.x, hidden)
        mid = ogs.matmul_ogs(x, routing_data=data, gather_indx=gather, fused_activation=activation, **first)
        y = ogs.matmul_ogs(mid, routing_data=data, scatter_indx=scatter, gammas=data.gate_scal, **second)
        call.dispatch = f"layout={first['w'].storage.layout.name or 'strided'}"
        return y[:, : layer.hidden]

    stored = [(arguments["w"], arguments["precision_config"].weight_scale) for arguments in (first, second)]
    return Kernel(run, recipe, constants=[tensor.storage.data for pair in stored for tensor in pair])
