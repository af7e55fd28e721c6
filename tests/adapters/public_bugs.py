"""Bugs from public reports, each with its real trigger. They share no code with the zoo, and declare no recipe."""

import torch
from moecheck_adapters import Kernel


def reshuffled(weights, stored, read):
    """Shuffled as aiter does, in stripes of 16 rows, and read back with another length of run."""
    runs = weights.unflatten(-1, (-1, stored)).unflatten(-3, (-1, 16)).transpose(-3, -2).flatten(-3)
    return runs.unflatten(-1, (-1, 16, read)).transpose(-3, -2).reshape(weights.shape)


def load(layer):
    layer.require(weights="bf16", activations="bf16", glu="swiglu")
    bug = layer.option("bug", "none")
    w1, w2 = layer.w1.float().flatten(1, 2), layer.w2.float()
    if bug == "short-runs":  # aiter#2898
        w1, w2 = reshuffled(w1, 16, 8), reshuffled(w2, 16, 8)

    def run(call):
        x, ids = call.x.float(), layer.local_ids(call.topk_ids)
        if bug == "first-route":  # aiter#2759: the other tokens' rows keep what the buffer held
            x = torch.where(ids[:, :1] >= 0, x, x.roll(1, 1))
        y = torch.zeros_like(x)
        for expert in ids.unique().tolist():
            if expert < 0:
                continue
            tokens, slots = (ids == expert).nonzero(as_tuple=True)
            factors = {"input": 1, "gemm1": 1, "glu": 1, "output": 1}
            factors["gemm1" if bug == "early-weight" else layer.weight_at] = call.topk_weights[tokens, slots, None]
            b1, b2 = (layer.b1[expert].flatten(), layer.b2[expert]) if layer.bias else (0, 0)
            rows = (x[tokens] * factors["input"]).bfloat16().float()
            gate, up = (rows @ w1[expert].T * factors["gemm1"] + b1).chunk(2, dim=1)
            gate, up = gate.clamp(max=layer.limit), up.clamp(-layer.limit, layer.limit)
            mid = gate * torch.sigmoid(layer.alpha * gate) * (up + layer.beta) * factors["glu"]
            mid = mid.half() if bug == "half" and len(x) >= 32 else mid.bfloat16()  # llama.cpp#25389
            if bug == "int8":  # as llama.cpp does, but unasked
                blocks = mid.float().unflatten(1, (-1, 32))
                scales = blocks.abs().amax(dim=2, keepdim=True).clamp(min=1e-30) / 127
                mid = ((blocks / scales).round() * scales).flatten(1)
            y.index_add_(0, tokens, (mid.float() @ w2[expert].T + b2 * factors["glu"]) * factors["output"])
        return y.bfloat16()

    return Kernel(run)
