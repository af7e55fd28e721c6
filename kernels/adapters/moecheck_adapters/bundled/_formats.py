"""The number formats in plain PyTorch."""

from __future__ import annotations

import torch
from torch import Tensor

from ._common import pad_to, round_up

E2M1 = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
E2M1_PAIRS = torch.cartesian_prod(*2 * [torch.tensor(E2M1 + tuple(-value for value in E2M1))]).flip(1)
POWERS_OF_TWO = torch.tensor([2.0 ** (byte - 127) for byte in range(255)] + [torch.nan])
FP8_MAX = 448.0


def dequantize_weights(weights: str, codes: Tensor, scales: Tensor | None) -> Tensor:
    """One matrix in fp32."""
    values = E2M1_PAIRS.to(codes.device)[codes.int()].flatten(1) if weights == "mxfp4" else codes.float()
    if scales is None:
        return values
    rows, columns = values.shape
    if weights in ("mxfp4", "mxfp8"):
        scales = POWERS_OF_TWO.to(codes.device)[scales.int()].repeat_interleave(32, dim=1)
    elif weights == "fp8_block":
        scales = scales.repeat_interleave(128, dim=0).repeat_interleave(128, dim=1)
    return values * scales[:rows, :columns]


def _round_e4m3(values: Tensor) -> Tensor:
    return values.clamp(-FP8_MAX, FP8_MAX).to(torch.float8_e4m3fn).float()


def _round_e2m1(values: Tensor) -> Tensor:
    step = torch.where(values.abs() < 2, 0.5, torch.where(values.abs() < 4, 1.0, 2.0))
    return ((values / step).round() * step).clamp(-6, 6)


def _fp8_scale(amax: Tensor) -> Tensor:
    return torch.where(amax > 0, amax / FP8_MAX, 1.0)


def _mx_scale(amax: Tensor, element_max: float) -> Tensor:
    """The least power of two that clips nothing."""
    mantissa, exponent = torch.frexp(amax.double() / element_max)
    return POWERS_OF_TWO.to(amax.device)[(exponent - (mantissa == 0.5).int() + 127).clamp(0, 254)]


def quantize_activations(activations: str, rows: Tensor, static_scale: Tensor | None) -> tuple[Tensor, Tensor]:
    """Rounded values in fp32, and a [rows, 1] factor. Block scales are multiplied into the values."""
    rows = rows.float()
    ones = rows.new_ones(len(rows), 1)
    if activations == "bf16" or not len(rows):
        return rows.bfloat16().float(), ones
    if activations in ("fp8_static", "fp8_tensor", "fp8_token"):
        amax = rows.abs().amax(dim=1, keepdim=True).nan_to_num()  # a padding row must not set the others' scale
        scale = (
            _fp8_scale(amax.max() if activations == "fp8_tensor" else amax) if static_scale is None else static_scale
        )
        return _round_e4m3(rows / scale), ones * scale

    block = 128 if activations == "fp8_block" else 32
    blocks = pad_to(rows, len(rows), round_up(rows.shape[1], block)).unflatten(1, (-1, block))
    amax = blocks.abs().amax(dim=2, keepdim=True)
    if activations == "mxfp4":
        scale, rounding = _mx_scale(amax, E2M1[-1]), _round_e2m1
    else:
        scale, rounding = _fp8_scale(amax) if activations == "fp8_block" else _mx_scale(amax, FP8_MAX), _round_e4m3
    return (rounding(blocks / scale) * scale).flatten(1)[:, : rows.shape[1]], ones
