"""aiter's Triton router (`topk` and `grouped_topk`) and its sort (`moe_align_block_size_triton`)."""

from __future__ import annotations

import inspect
from typing import Any

import torch
from torch import Tensor

from .. import Call, Kernel, Layer, Unsupported
from ._aiter_import import import_triton_op

FEATURES = ["op=route", "op=sort"]
GATE_OPTIONS = ["logits=bf16"]

routers = import_triton_op("moe.moe_routing.topk")


def _load_route(layer: Layer) -> Kernel:
    router = layer.router()
    logits_type = torch.bfloat16 if layer.option("logits", "f32", "bf16") == "bf16" else torch.float32
    is_flat_softmax = router.scoring == "softmax" and router.expert_groups == 1
    if is_flat_softmax and router.routed_scale != 1:
        raise Unsupported("aiter's softmax router has no routed_scale")
    choose: Any = getattr(routers, "grouped_topk", None) if router.expert_groups > 1 else routers.topk
    if not is_flat_softmax and not (choose and f'"{router.scoring}"' in inspect.getsource(choose)):
        raise Unsupported(f"this version has no such router with {router.scoring}")
    arguments = {
        "score_mode": router.scoring,
        "renorm": router.renormalize,
        "routed_scaling_factor": router.routed_scale,
    }
    if router.expert_groups > 1:
        if layer.experts > 256 or max(router.expert_groups, layer.top_k) > 16:
            raise Unsupported("grouped_topk takes at most 256 experts in 16 groups, and top 16")
        arguments |= {"num_expert_group": router.expert_groups, "topk_group": router.kept_groups}

    def run(call: Call) -> dict[str, Tensor]:
        assert call.logits is not None
        logits = call.logits.to(logits_type)
        if call.selection_bias is not None and router.scoring == "softmax":
            raise Unsupported("aiter's softmax router has no selection bias")
        if is_flat_softmax:  # as `routing` does
            scores = logits if router.renormalize else logits.softmax(dim=1)
            weights, ids, _ = routers.topk(scores, layer.top_k, apply_softmax=router.renormalize)
        else:
            weights, ids, _ = choose(logits, layer.top_k, apply_softmax=False, bias=call.selection_bias, **arguments)
        return {"ids": ids.int(), "weights": weights}

    return Kernel(run)


def _load_sort(layer: Layer) -> Kernel:
    layer.require(ep=1)
    layer.option("logits", "f32", "f32")
    align = import_triton_op("moe.moe_align_block_size").moe_align_block_size_triton
    block = int(layer.metadata["sort_block"])

    def run(call: Call) -> dict[str, Tensor]:
        if (call.topk_ids < 0).any():
            raise Unsupported("moe_align_block_size_triton takes no id of -1")
        routes = call.topk_ids.numel()
        ids = call.topk_ids.new_full((routes + layer.experts * (block - 1),), routes)
        experts, used = call.topk_ids.new_empty(-(-len(ids) // block)), call.topk_ids.new_empty(1)
        align(call.topk_ids, layer.experts, block, ids, experts, used)
        return {"sorted_ids": ids, "sorted_expert_ids": experts, "num_valid_ids": used}

    return Kernel(run, capturable=False)


def load(layer: Layer) -> Kernel:
    layer.require(op=("route", "sort"))
    return _load_route(layer) if layer.op == "route" else _load_sort(layer)
