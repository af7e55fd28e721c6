"""What aiter's Triton GEMMs share: the padding, scale layout, routing and arguments that vLLM gives them."""

from __future__ import annotations

import inspect
import math
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from .. import Call, Kernel, Layer, Unsupported
from ..environment import default_device, device_arch
from ._aiter_import import import_triton_op
from ._common import Projection, pad_to, padded_mx_weights, padded_sizes, sort_routes

routing = import_triton_op("moe.moe_routing.routing")

SCALE_LAYOUTS = {"gfx950": "CDNA4_SCALE", "gfx1250": "GFX1250_SCALE"}
RECIPE = "gemm1=f32,gemm2=f32,weighted=bf16,combine=f32"
SHARED_GATE_OPTIONS = ["router=fused", "graph=1", "unpadded=vllm", "unpadded=none"]
SHARED_GATE_OPTIONS += {"gfx950": ["swizzle=gfx950", "swizzle=none"], "gfx1250": ["swizzle=gfx1250"]}.get(
    device_arch(default_device()), ["swizzle=gfx950"]
)

STAGE_FEATURES = ["op=stage1", "op=stage2", "op=gemm"]

# An adapter's part: from an input and a GEMM's keyword arguments to its padded output in bf16, and for the layer, if it
# does not simply do that twice, from x and both GEMMs' arguments.
Arguments = dict[str, Any]
Multiply = Callable[[Tensor, Arguments], Tensor]
Forward = Callable[[Tensor, Arguments, Arguments], Tensor]


def _tile_tables(counts: Tensor, block_m: int, most_tiles: int) -> Any:
    """aiter's compute_expt_data_torch holds these in fp32, which garbles an expert's tiles from the 257th on."""
    tiles = (counts + block_m - 1) // block_m
    first_rows, first_tiles = (pad(sizes.cumsum(0), (1, 0)).int() for sizes in (counts, tiles))
    experts = torch.repeat_interleave(tiles)
    places = torch.arange(len(experts), device=counts.device) - first_tiles[experts]
    owners = pad((places << 16) + experts, (0, most_tiles - len(experts)), value=-1).int()
    return routing.ExptData(counts, first_rows, first_tiles, owners)


def _route(layer: Layer, call: Call) -> tuple[Any, Tensor, Tensor]:
    if call.logits is not None:
        data, gather, scatter = routing.routing(call.logits, layer.top_k)
        return data, gather, scatter
    counts, gather, scatter, weights = sort_routes(layer, call.topk_ids, call.topk_weights)
    # The tile height that `routing` would choose.
    block_m = max(16, min(1 << (max(1, len(gather) // layer.experts) - 1).bit_length(), 128))
    data = routing.RoutingData(block_m, weights, counts, layer.experts, layer.top_k)
    data.expt_data = _tile_tables(counts, block_m, data.n_blocks(len(gather), block_m))
    return data, gather, scatter


def _gfx1250_scale_width(module: Path) -> int:
    """It differs by kernel and by version, and only the kernel's source states it."""
    source = module.parents[1] / "_gluon_kernels/gfx1250/moe" / module.name
    if not source.exists() or not (width := re.search(r"SCALE_KWIDTH: gl.constexpr = (\d+)", source.read_text())):
        raise Unsupported("this version has no scale swizzle for gfx1250")
    return int(width[1])


def _swizzle(gemm: Callable[..., Tensor], scales: Tensor, arch: str) -> Tensor:
    """Each GEMM's module had its own function for this until July 2026, and at first for gfx950 alone."""
    module = vars(sys.modules[gemm.__module__])
    if own := module.get(f"swizzle_scales_{arch}") or (arch == "gfx950" and module.get("swizzle_scales")):
        return own(scales)
    width = _gfx1250_scale_width(Path(module["__file__"])) if arch == "gfx1250" else 8
    return import_triton_op("utils.shuffle").shuffle_scale_moe(scales, arch=arch, scale_kwidth=width)


def _glu_arguments(layer: Layer, gemm: Callable[..., Tensor]) -> Arguments:
    arguments = {"apply_swiglu": True, "alpha": layer.alpha, "limit": None if math.isinf(layer.limit) else layer.limit}
    beta_names = {"swiglu_add_residual", "add_residual"} & set(inspect.signature(gemm).parameters)
    layer.require(glu="swiglu", beta=(0, 1) if beta_names else 1)
    return arguments | dict.fromkeys(beta_names, layer.beta == 1)


def require_mx_instructions(layer: Layer) -> None:
    arch = device_arch(layer.device)
    if arch.startswith("gfx") and arch not in SCALE_LAYOUTS:
        raise Unsupported(f"aiter has this kernel for {' and '.join(SCALE_LAYOUTS)}, not for {arch}")


def load_quantizer(quantize: Callable[[Tensor], tuple[Tensor, Tensor]], recipe: str) -> Kernel:
    return Kernel(lambda call: dict(zip(("codes", "scales"), quantize(call.x), strict=True)), recipe)


def load_gemms(
    layer: Layer,
    gemm: Callable[..., Tensor],
    multiply: Multiply,
    recipe: str,
    tiles: list[dict[str, Any]],
    forward: Forward | None = None,
) -> Kernel:
    layer.require(weights="mxfp4", weight_at="output")
    routers = ("fused", "given") if layer.option("graph", "0") == "1" else ("given", "fused")
    fused_router = layer.option("router", *(routers if layer.op == "moe" else ("given", "given"))) == "fused"
    if fused_router:
        layer.require(ep=1)
    arch = device_arch(layer.device)
    swizzle = layer.option("swizzle", "auto", "none", "gfx950", "gfx1250")
    if swizzle == "auto":
        swizzle = "gfx950" if arch == "gfx950" and layer.tp <= 2 else "none"
    unpadded = layer.option("unpadded", "true", "vllm", "none")
    hidden, intermediate, told = padded_sizes(layer, as_vllm=unpadded == "vllm")

    def weight_arguments(projection: Projection | None) -> Arguments:
        if projection is None:
            return {}
        scales, layout = projection.scales.mT, SCALE_LAYOUTS.get(swizzle)
        scales = _swizzle(gemm, scales, swizzle) if layout else scales
        return {"w": projection.codes.mT, "w_scales": scales, "bias": projection.bias, "swizzle_mx_scale": layout}

    first, second = map(weight_arguments, padded_mx_weights(layer, hidden, intermediate, interleave=True))
    constants = [arguments.get(key) for arguments in (first, second) for key in ("w", "w_scales", "bias")]
    first |= _glu_arguments(layer, gemm) if first else {}
    if unpadded != "none":
        first |= {"unpadded_N": 2 * told, "unpadded_K": layer.hidden}
        second |= {"unpadded_N": layer.hidden, "unpadded_K": told}

    def run(call: Call) -> Tensor:
        data, gather, scatter = _route(layer, call)
        tiles.clear()
        gathering = first | {"routing_data": data, "gather_indx": gather}
        scattering = second | {"routing_data": data, "scatter_indx": scatter, "gammas": data.gate_scal}
        if layer.op == "stage1":
            y = multiply(pad_to(call.x, hidden), gathering)[scatter.long()]
        elif layer.op != "moe":
            y = multiply(pad_to(call.x[gather.long()], intermediate), scattering)
        elif forward:
            y = forward(pad_to(call.x, hidden), gathering, scattering)
        else:
            y = multiply(multiply(pad_to(call.x, hidden), gathering), scattering)
        shapes = "+".join(f"{tile['block_m']}x{tile['block_n']}x{tile['block_k']}" for tile in tiles)
        call.dispatch = f"tiles={shapes} swizzle={swizzle}"
        return y[:, : layer.intermediate if layer.op == "stage1" else layer.hidden]

    return Kernel(run, f"{RECIPE},{recipe}", fused_router, constants, capturable=fused_router)
