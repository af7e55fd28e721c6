"""An adapter for a bf16 MoE layer in eager PyTorch. Put your kernel in place of the body of `run`.

moecheck run --kernel examples/adapter/eager_moe.py --case hidden=256,intermediate=128,experts=4,top_k=2,weights=bf16
"""

import math

import torch
from moecheck_adapters import Call, Kernel, Layer


def load(layer: Layer) -> Kernel:
    layer.require(weights="bf16", activations="bf16", bias=False, weight_at="output")
    layer.require(glu="swiglu", alpha=1, beta=0, limit=math.inf)
    gate_up = layer.w1.flatten(1, 2)  # pad and shuffle here, as your server does

    def run(call: Call) -> torch.Tensor:
        ids = layer.local_ids(call.topk_ids)
        y = torch.zeros_like(call.x, dtype=torch.float32)
        for expert in range(layer.experts):
            tokens, slots = (ids == expert).nonzero(as_tuple=True)
            gate, up = (call.x[tokens] @ gate_up[expert].T).chunk(2, dim=1)
            down = (torch.nn.functional.silu(gate) * up) @ layer.w2[expert].T
            y.index_add_(0, tokens, down * call.topk_weights[tokens, slots, None])
        return y.bfloat16()

    # With no recipe given, moecheck searches for the places where the kernel rounds.
    return Kernel(run, capturable=False)
