"""Plain PyTorch for the tests to judge. It shares nothing with the adapters."""

import torch

FP4 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def layer(tokens=16, hidden=256, channels=128, experts=4, top_k=2, dtype=torch.bfloat16):
    torch.manual_seed(0)
    weights, ids = torch.randn(tokens, experts).softmax(1).topk(top_k)
    return {
        "x": torch.randn(tokens, hidden).to(dtype),
        "w1": (torch.randn(experts, 2 * channels, hidden) / hidden**0.5).to(dtype),
        "w2": (torch.randn(experts, hidden, channels) / channels**0.5).to(dtype),
        "topk_ids": ids,
        "topk_weights": weights,
    }


def stage1(x, w1, topk_ids):
    gate, up = torch.einsum("th,tknh->tkn", x.float(), w1.float()[topk_ids]).chunk(2, dim=2)
    return torch.nn.functional.silu(gate) * up


def stage2(x, w2, topk_ids, topk_weights):
    terms = torch.einsum("tki,tkhi->tkh", x.float(), w2.float()[topk_ids])
    return (terms * (topk_weights * (topk_ids >= 0))[..., None]).sum(1)


def moe(x, w1, w2, topk_ids, topk_weights):
    return stage2(stage1(x, w1, topk_ids).to(x.dtype), w2, topk_ids, topk_weights).to(x.dtype)


def fp8(values, dtype=torch.float8_e4m3fn, block=None):
    """Codes, scales and what they stand for, with a scale for each row or each block of one."""
    blocks = values.float().unflatten(-1, (-1, block or values.shape[-1]))
    scales = blocks.abs().amax(-1, keepdim=True) / torch.finfo(dtype).max
    codes = (blocks / scales).to(dtype)
    return codes.flatten(-2), scales.squeeze(-1), (codes.float() * scales).flatten(-2)


def mxfp4(*shape):
    codes = torch.randint(0, 256, (*shape[:-1], shape[-1] // 2), dtype=torch.uint8)
    scales = torch.randint(120, 123, (*shape[:-1], shape[-1] // 32), dtype=torch.uint8)
    values = FP4[torch.stack([codes & 15, codes >> 4], -1).flatten(-2).long()]
    return codes, scales, values * (2.0 ** (scales.float() - 127)).repeat_interleave(32, -1)


def moe_sorting(topk_ids, topk_weights, experts, block):
    tokens, top_k = topk_ids.shape
    entries, weights, owners = [], [], []
    for expert in range(experts):
        routes = (topk_ids == expert).nonzero().tolist()
        filling = -len(routes) % block
        entries += [slot << 24 | token for token, slot in routes] + [top_k << 24 | tokens] * filling
        weights += [topk_weights[token, slot].item() for token, slot in routes] + [0] * filling
        owners += [expert] * ((len(routes) + filling) // block)
    return (
        torch.tensor(entries).int(),
        torch.tensor(owners).int(),
        torch.tensor([len(entries), tokens]),
        torch.tensor(weights),
    )
