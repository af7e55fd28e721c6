"""Padding and other chores that several adapters share."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .. import Layer, Unsupported
from ..environment import device_arch

# Significant bits that the FP8 matrix instructions keep, where they are known to keep fewer than 24.
FP8_UNIT_BITS = {"sm_90": 14}


def fp8_unit_recipe(device: torch.device, promote: int) -> str:
    """Text to append to the recipe of a kernel that uses FP8 matrix instructions."""
    bits = FP8_UNIT_BITS.get(device_arch(device))
    if bits is None:
        return ""
    return f",bits={bits},promote={promote}" if promote else f",bits={bits}"


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def pad_to(tensor: Tensor, *sizes: int) -> Tensor:
    """A copy whose last dimensions are extended with zeros to `sizes`."""
    padded = tensor.new_zeros(tensor.shape[: -len(sizes)] + sizes)
    padded[tuple(slice(size) for size in tensor.shape)] = tensor
    return padded


def glu_kind(layer: Layer) -> str:
    """`silu`, `gelu` or `swiglu_oai`, for libraries that offer only those. The first and last may have a limit."""
    kinds = {("swiglu", 1.0, 0.0): "silu", ("swiglu", 1.702, 1.0): "swiglu_oai", ("geglu", 1.0, 0.0): "gelu"}
    kind = kinds.get((layer.glu, round(layer.alpha, 6), layer.beta))
    if kind is None or (kind == "gelu" and math.isfinite(layer.limit)):
        raise Unsupported(
            f"this kernel has no {layer.glu} with alpha {layer.alpha:g}, limit {layer.limit:g} and beta {layer.beta:g}"
        )
    return kind


def padded_sizes(layer: Layer, as_vllm: bool = False) -> tuple[int, int, int]:
    """Hidden and intermediate sizes rounded up to `opt.pad`, and the intermediate size to call the unpadded one.

    vLLM gives an even share for that, although its gpt-oss loader deals out whole blocks of 32.
    """
    pad = layer.number_option("pad", 256)
    if pad % 32 or pad == 0:
        raise Unsupported(f"opt.pad is '{pad}'; this kernel takes a multiple of 32")
    told = layer.global_intermediate // layer.tp if as_vllm else layer.intermediate
    return round_up(layer.hidden, pad), round_up(max(layer.intermediate, told), pad), told


@dataclass
class Projection:
    """[experts, N, K] codes, their scales and an [experts, N] bias."""

    codes: Tensor
    scales: Tensor
    bias: Tensor | None


def padded_mx_weights(layer: Layer, hidden: int, intermediate: int, interleave: bool) -> tuple[Any, Any]:
    """Both GEMMs' MX weights, padded with zeros. The first's rows alternate gate and up, or hold all gates first.

    Each is a Projection, or None for a GEMM that the stage lacks.
    """
    packing = 2 if layer.weights == "mxfp4" else 1

    def join(halves: Tensor) -> Tensor:
        return (halves.transpose(1, 2) if interleave else halves).flatten(1, 2)

    first = (
        None
        if layer.w1 is None
        else Projection(
            join(pad_to(layer.w1, intermediate, hidden // packing)),
            join(pad_to(layer.tensors["w1_scale"], intermediate, hidden // 32)),
            None if layer.b1 is None else join(pad_to(layer.b1, intermediate)),
        )
    )
    second = (
        None
        if layer.w2 is None
        else Projection(
            pad_to(layer.w2, hidden, intermediate // packing),
            pad_to(layer.tensors["w2_scale"], hidden, intermediate // 32),
            None if layer.b2 is None else pad_to(layer.b2, hidden),
        )
    )
    return first, second


def sort_routes(layer: Layer, topk_ids: Tensor, topk_weights: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Routes in expert order, as the Triton GEMMs take them: counts, gather and scatter indices, and weights.

    A route that adds nothing here goes to expert 0 with weight 0, as in aiter's fused_routing_from_topk.
    """
    ids = layer.local_ids(topk_ids).flatten()
    weights = torch.where(ids >= 0, topk_weights.flatten(), 0)
    experts, gather = ids.clamp(min=0).sort(stable=True)
    counts = experts.new_zeros(layer.experts).scatter_add_(0, experts.long(), torch.ones_like(experts))
    return counts.int(), gather.int(), gather.argsort().int(), weights[gather]


def align_blocks(layer: Layer, topk_ids: Tensor, rows: int) -> tuple[Tensor, Tensor, Tensor]:
    """As vLLM's moe_align_block_size: the sorted routes, each block's expert, and how many entries are in use.

    Routes that add nothing here lie in blocks of expert -1.
    """
    groups = layer.experts + 1
    ids = layer.local_ids(topk_ids).flatten().long()
    experts, routes = (ids % groups).sort(stable=True)
    counts = ids.new_zeros(groups).scatter_add_(0, experts, torch.ones_like(experts))
    padding = -counts % rows
    ends = (counts + padding).cumsum(0)
    blocks = (len(ids) + groups * (rows - 1)) // rows + 1
    sorted_ids = topk_ids.new_full((blocks * rows,), len(ids))
    places = torch.arange(len(ids), device=ids.device) + (padding.cumsum(0) - padding)[experts]
    sorted_ids[places] = routes.int()
    owners = torch.searchsorted(ends, torch.arange(blocks, device=ids.device) * rows, right=True)
    return sorted_ids, torch.where(owners < layer.experts, owners, -1).int(), ends[-1:].int()
