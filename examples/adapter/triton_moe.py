"""An adapter with a small Triton MoE in bf16. It runs on any GPU, and with none:

moecheck run --kernel examples/adapter/triton_moe.py --emulate gfx950 --suite smoke
"""

import math

import torch
import triton
import triton.language as tl
from moecheck_adapters import Call, Kernel, Layer

ROWS, COLUMNS, DEPTH = 16, 64, 64  # of a tile


@triton.jit
def expert_gemm(
    x: tl.tensor,
    w: tl.tensor,
    out: tl.tensor,
    routes: tl.tensor,
    starts: tl.tensor,
    routes_per_row: int,
    N: int,
    K: int,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """out[route] = w[expert] @ x[route // routes_per_row], for one expert's routes and one tile of columns."""
    expert, n = tl.program_id(1).to(tl.int64), tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    end = tl.load(starts + expert + 1)
    for first in range(tl.load(starts + expert), end, ROWS):
        m = first + tl.arange(0, ROWS)
        route = tl.load(routes + m, mask=m < end, other=0)
        sums = tl.zeros((ROWS, COLUMNS), tl.float32)
        for step in range(0, K, DEPTH):
            k = step + tl.arange(0, DEPTH)
            a = tl.load(x + route[:, None] // routes_per_row * K + k, mask=k[None, :] < K, other=0)
            b = tl.load(w + (expert * N + n) * K + k[:, None], mask=(k[:, None] < K) & (n < N), other=0)
            sums = tl.dot(a, b, sums)
        tl.store(out + route[:, None] * N + n, sums, mask=(m[:, None] < end) & (n < N))


def load(layer: Layer) -> Kernel:
    layer.require(weights="bf16", activations="bf16", bias=False, weight_at="output")
    layer.require(glu="swiglu", alpha=1, beta=0, limit=math.inf)

    def run(call: Call) -> torch.Tensor:
        ids, routes = layer.local_ids(call.topk_ids).flatten().sort()
        starts = torch.searchsorted(ids, torch.arange(layer.experts + 1, device="cuda"), out_int32=True)

        def multiply(x: torch.Tensor, w: torch.Tensor, routes_per_row: int) -> torch.Tensor:
            experts, n, k = w.shape
            out = torch.zeros(len(routes), n, device="cuda")
            grid = triton.cdiv(n, COLUMNS), experts
            expert_gemm[grid](x, w, out, routes, starts, routes_per_row, n, k, ROWS, COLUMNS, DEPTH)
            return out

        gate, up = multiply(call.x, layer.w1.flatten(1, 2), layer.top_k).chunk(2, dim=1)
        terms = multiply((torch.nn.functional.silu(gate) * up).bfloat16(), layer.w2, 1)
        return (terms.unflatten(0, call.topk_ids.shape) * call.topk_weights[..., None]).sum(dim=1).bfloat16()

    return Kernel(run, recipe="gemm1=f32,glu=bf16,gemm2=f32,weighted=f32,combine=f32")
