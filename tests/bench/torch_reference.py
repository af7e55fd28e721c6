"""The reference that a careful PyTorch user would write for gpt-oss-20b with static FP8 activations.

It is fp64, visits routed experts only, dequantises by table in cache-sized slices and has no envelope. Its weights
exist before the clock starts. Prints the seconds that a batch of TOKENS takes with the better of two slice sizes.
"""

import sys
import time
from collections.abc import Callable

import torch

HIDDEN = INTERMEDIATE = 2880
EXPERTS, TOP_K = 32, 4
SLICE_ROWS = (64, 192)

E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], dtype=torch.float64)
PAIR_OF_BYTE = torch.stack([E2M1.repeat(16), E2M1.repeat_interleave(16)], dim=1)
SCALE_OF_BYTE = torch.exp2(torch.arange(256, dtype=torch.float64) - 127)


class Projection:
    """MXFP4 matrices with biases, one for each expert."""

    def __init__(self, rows: int, columns: int) -> None:
        self.codes = torch.randint(0, 256, (EXPERTS, rows, columns // 2), dtype=torch.uint8)
        self.scales = torch.randint(119, 123, (EXPERTS, rows, columns // 32), dtype=torch.uint8)
        self.bias = torch.randn(EXPERTS, rows, dtype=torch.float64)

    def apply(self, expert: int, x: torch.Tensor, slice_rows: int) -> torch.Tensor:
        parts = []
        for codes, scales in zip(
            self.codes[expert].split(slice_rows), self.scales[expert].split(slice_rows), strict=True
        ):
            weights = PAIR_OF_BYTE.index_select(0, codes.flatten().int()).view(len(codes), -1, 32)
            weights *= SCALE_OF_BYTE[scales.int()].unsqueeze(-1)
            parts.append(x @ weights.flatten(1).T)
        return torch.cat(parts, dim=1) + self.bias[expert]


def quantize(values: torch.Tensor, scale: float) -> torch.Tensor:
    return (values / scale).clamp(-448, 448).to(torch.float8_e4m3fn).double() * scale


def layer(first: Projection, second: Projection, x: torch.Tensor, ids: torch.Tensor, slice_rows: int) -> torch.Tensor:
    y = torch.zeros_like(x)
    x = quantize(x, 0.01)
    for expert in ids.unique().tolist():
        tokens = (ids == expert).any(dim=1).nonzero().flatten()
        gate, up = first.apply(expert, x[tokens], slice_rows).chunk(2, dim=1)
        gate, up = gate.clamp(max=7), up.clamp(-7, 7)
        mid = quantize(gate * torch.sigmoid(1.702 * gate) * (up + 1), 0.125)
        y.index_add_(0, tokens, 0.25 * second.apply(expert, mid, slice_rows))
    return y


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def main() -> None:
    tokens = int(sys.argv[1])
    torch.manual_seed(0)
    first, second = Projection(2 * INTERMEDIATE, HIDDEN), Projection(HIDDEN, INTERMEDIATE)
    x = torch.randn(tokens, HIDDEN, dtype=torch.float64)
    ids = torch.rand(tokens, EXPERTS).topk(TOP_K).indices
    print(min(seconds(layer, first, second, x, ids, rows) for rows in SLICE_ROWS))


if __name__ == "__main__":
    main()
