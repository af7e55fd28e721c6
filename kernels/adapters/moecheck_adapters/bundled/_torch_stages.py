"""The quantiser, the router and the sort in plain PyTorch."""

from __future__ import annotations

import torch
from torch import Tensor

from .. import Call, Kernel, Layer
from ._common import align_blocks
from ._formats import encode_activations

SCORES = {
    "softmax": lambda logits: logits.softmax(dim=1),
    "sigmoid": torch.sigmoid,
    "sqrtsoftplus": lambda logits: torch.nn.functional.softplus(logits).sqrt(),
}


def load_quantize(layer: Layer) -> Kernel:
    def run(call: Call) -> dict[str, Tensor]:
        codes, scales = encode_activations(layer.activations, call.x, layer.x_scale)
        return {"codes": codes, "scales": scales}

    return Kernel(run, "x_rule=rceil", capturable=False)


def load_route(layer: Layer) -> Kernel:
    router = layer.router()

    def run(call: Call) -> dict[str, Tensor]:
        scores = SCORES[router.scoring](call.logits)
        merits = scores if call.selection_bias is None else scores + call.selection_bias
        if router.expert_groups > 1:
            groups = merits.unflatten(1, (router.expert_groups, -1))
            best = groups.topk(min(1 if call.selection_bias is None else 2, groups.shape[2])).values.sum(dim=2)
            dropped = torch.ones_like(best, dtype=torch.bool).scatter_(1, best.topk(router.kept_groups).indices, False)
            merits = groups.masked_fill(dropped[..., None], -torch.inf).flatten(1)
        ids = merits.topk(layer.top_k).indices
        weights = scores.gather(1, ids)
        if router.renormalize:
            weights = weights / (weights.sum(dim=1, keepdim=True) + 1e-20)
        return {"ids": ids, "weights": weights * router.routed_scale}

    return Kernel(run, capturable=False)


def load_sort(layer: Layer) -> Kernel:
    def run(call: Call) -> dict[str, Tensor]:
        ids, experts, used = align_blocks(layer, call.topk_ids, int(layer.metadata["sort_block"]))
        weights = torch.cat([call.topk_weights.flatten(), call.topk_weights.new_zeros(1)])[ids]
        return {"sorted_ids": ids, "sorted_expert_ids": experts, "num_valid_ids": used, "sorted_weights": weights}

    return Kernel(run, capturable=False)


LOADERS = {"quantize": load_quantize, "route": load_route, "sort": load_sort}
