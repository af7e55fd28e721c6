"""PyTorch in place of the two C++ operations around FlyDSL's stages, the sort and the quantiser, for --emulate."""

from __future__ import annotations

import functools
import importlib
from typing import Any

import torch
from torch import Tensor

from ._common import round_up
from ._formats import encode_activations

SLOT_SHIFT = 24  # a sorted id is a slot and a token
TOKEN_BITS = (1 << SLOT_SHIFT) - 1


def _sort(
    topk_ids: Tensor,
    topk_weights: Tensor,
    sorted_ids: Tensor,
    sorted_weights: Tensor,
    sorted_expert_ids: Tensor,
    num_valid_ids: Tensor,
    output: Tensor,
    experts: int,
    rows: int,
    mask: Tensor | None,
    _local_tokens: None,
    _workspace: None,
    _policy: int,
    local_ids: Tensor | None = None,
    *_auxiliary: None,
) -> None:
    """As aiter's, it leaves alone what lies past the last block."""
    tokens, top_k = topk_ids.shape
    own, used = range(experts) if mask is None else mask.nonzero().flatten().tolist(), 0
    for local, expert in enumerate(own):
        token, slot = (topk_ids == expert).nonzero(as_tuple=True)
        end, padded_end = used + len(token), used + round_up(len(token), rows)
        sorted_ids[used:end], sorted_weights[used:end] = slot << SLOT_SHIFT | token, topk_weights[token, slot]
        sorted_ids[end:padded_end], sorted_weights[end:padded_end] = top_k << SLOT_SHIFT | tokens, 0
        sorted_expert_ids[used // rows : padded_end // rows], used = local, padded_end
    if local_ids is not None:
        local_ids.copy_(topk_ids if mask is None else (mask.cumsum(0) * mask - 1)[topk_ids])
    num_valid_ids.copy_(torch.tensor([used, tokens]))
    output.zero_()


def _quantize(
    activations: str, x: Tensor, sorted_ids: Tensor, num_valid_ids: Tensor, token_num: int, topk: int, **_others: Any
) -> tuple[Tensor, Tensor]:
    """The codes stay in x's order, and the scales are sorted and shuffled."""
    codes, scales = encode_activations(activations, x, None)
    ids = sorted_ids[: num_valid_ids[0]]
    places = (ids & TOKEN_BITS < token_num).nonzero().flatten()
    token, slot = ids[places] & TOKEN_BITS, ids[places] >> SLOT_SHIFT
    in_order = scales.new_zeros(round_up(len(sorted_ids), 32), scales.shape[1])
    in_order[places] = scales[token if len(x) == token_num else token * topk + slot]
    shuffled = importlib.import_module("aiter.ops.shuffle").shuffle_scale(in_order)[: len(in_order)].clone()
    return codes.view(torch.float4_e2m1fn_x2) if activations == "mxfp4" else codes, shuffled.view(torch.float8_e8m0fnu)


def install(fused_moe: Any) -> None:
    fused_moe.aiter.moe_sorting_opus_get_workspace_size = lambda *_sizes: 0
    fused_moe.aiter.moe_sorting_opus_fwd = _sort
    fused_moe.get_quant = lambda _kind: fused_moe.aiter.other_quantisers
    for activations in ("mxfp4", "mxfp8"):
        setattr(fused_moe, f"fused_dynamic_{activations}_quant_moe_sort", functools.partial(_quantize, activations))
