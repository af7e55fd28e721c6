"""The number formats in plain PyTorch."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from ._common import pad_to, round_up

POWERS_OF_TWO = torch.tensor([2.0 ** (byte - 127) for byte in range(255)] + [torch.nan])


@dataclass(frozen=True)
class Element:
    """A type of code. Its values below `least_normal` are evenly spaced; an integer type has no others."""

    bits: int
    max: float
    least_step: float
    least_normal: float
    signed: bool = True

    def values(self) -> Tensor:
        """What each code stands for."""
        codes = torch.arange(1 << self.bits)
        half = len(codes) // 2
        if self.least_normal > self.max:
            return (codes - (codes >= half) * self.signed * len(codes)).float()
        steps = int(self.least_normal / self.least_step)
        exponent, fraction = codes[:half] // steps, codes[:half] % steps
        magnitudes = torch.where(exponent > 0, (steps + fraction) * 2.0 ** (exponent - 1), fraction) * self.least_step
        return torch.cat([magnitudes, -magnitudes])

    def round(self, values: Tensor) -> Tensor:
        values = values.clamp(-self.max, self.max)
        binade = (values.view(torch.int32) & 0x7F800000).view(torch.float32)
        step = binade.clamp(min=self.least_normal) * (self.least_step / self.least_normal)
        return (values / step).round() * step


E2M1, E2M3, E3M2 = Element(4, 6, 0.5, 1), Element(6, 7.5, 2**-3, 1), Element(6, 28, 2**-4, 2**-2)
E4M3 = Element(8, 448, 2**-9, 2**-6)
INT8, INT4, UINT4 = Element(8, 127, 1, 128), Element(4, 7, 1, 8), Element(4, 15, 1, 16, signed=False)


@dataclass(frozen=True)
class Format:
    """`columns` values of `rows` rows share a scale; 0 stands for all of them."""

    element: Element | torch.dtype
    rows: int = 1
    columns: int = 0


IN_BOTH = {
    "bf16": Format(torch.bfloat16),
    "fp16": Format(torch.float16),
    "mxfp4": Format(E2M1, 1, 32),
    "mxfp8": Format(E4M3, 1, 32),
    "mxfp6_e2m3": Format(E2M3, 1, 32),
    "mxfp6_e3m2": Format(E3M2, 1, 32),
    "nvfp4": Format(E2M1, 1, 16),
    "fp8_tensor": Format(E4M3, 0),
    "int8_tensor": Format(INT8, 0),
}
WEIGHTS = IN_BOTH | {
    "fp8_channel": Format(E4M3),
    "fp8_block": Format(E4M3, 128, 128),
    "int8_channel": Format(INT8),
    "int8_block": Format(INT8, 128, 128),
    "int4_channel": Format(INT4),
    **{f"int4_g{group}": Format(INT4, 1, group) for group in (32, 64, 128)},
    **{f"uint4_g{group}": Format(UINT4, 1, group) for group in (32, 64, 128)},
}
ACTIVATIONS = IN_BOTH | {
    "fp8_static": Format(E4M3, 0),
    "fp8_token": Format(E4M3),
    "fp8_block": Format(E4M3, 1, 128),
    "int8_token": Format(INT8),
    "int8_block": Format(INT8, 1, 128),
    "int8_g32": Format(INT8, 1, 32),
}


def _unpack(packed: Tensor, bits: int) -> Tensor:
    """Each three bytes are a little-endian word of whole codes."""
    rows, width = packed.shape
    triples = pad_to(packed, round_up(width, 3)).int().unflatten(1, (-1, 3))
    words = triples[..., :1] | triples[..., 1:2] << 8 | triples[..., 2:] << 16
    codes = words >> torch.arange(0, 24, bits, dtype=torch.int32, device=packed.device) & (1 << bits) - 1
    return codes.reshape(rows, -1)[:, : width * 8 // bits]


def dequantize_weights(
    weights: str, codes: Tensor, scales: Tensor | None, zeros: Tensor | None = None, tensor_scale: Tensor | None = None
) -> Tensor:
    """One matrix in fp32."""
    form = WEIGHTS[weights]
    if isinstance(form.element, Element) and form.element.bits < 8:
        codes = form.element.values().to(codes.device)[_unpack(codes, form.element.bits)]
    values = codes.float()
    if scales is None:
        return values

    def spread(blocks: Tensor) -> Tensor:
        blocks = blocks.repeat_interleave(form.rows or 1, dim=0).repeat_interleave(form.columns or 1, dim=1)
        return blocks[: len(values), : values.shape[1]]

    scales = POWERS_OF_TWO.to(codes.device)[scales.int()] if scales.dtype == torch.uint8 else scales.float()
    scales = scales if tensor_scale is None else scales * tensor_scale
    return (values if zeros is None else values - spread(zeros)) * spread(scales)


def _dynamic_scale(amax: Tensor, element: Element) -> Tensor:
    return torch.where(amax > 0, amax / element.max, 1.0)


def _mx_scale(amax: Tensor, element: Element) -> Tensor:
    """The least power of two that clips nothing."""
    mantissa, exponent = torch.frexp(amax.double() / element.max)
    return POWERS_OF_TWO.to(amax.device)[(exponent - (mantissa == 0.5).int() + 127).clamp(0, 254)]


def quantize_activations(activations: str, rows: Tensor, static_scale: Tensor | None) -> tuple[Tensor, Tensor]:
    """Rounded values in fp32, and a [rows, 1] factor. Block scales are multiplied into the values."""
    form, rows = ACTIVATIONS[activations], rows.float()
    element, ones = form.element, rows.new_ones(len(rows), 1)
    if not isinstance(element, Element):
        return rows.to(element).float(), ones
    if not len(rows):
        return rows, ones
    if not form.columns:
        amax = rows.abs().amax(dim=1, keepdim=True).nan_to_num()  # a padding row must not set the others' scale
        scale = _dynamic_scale(amax if form.rows else amax.max(), element) if static_scale is None else static_scale
        return element.round(rows / scale), ones * scale

    blocks = pad_to(rows, round_up(rows.shape[1], form.columns)).unflatten(1, (-1, form.columns))
    amax = blocks.abs().amax(dim=2, keepdim=True)
    if static_scale is not None:
        scale = E4M3.round(amax / element.max / static_scale).clamp(min=E4M3.least_normal) * static_scale
    else:
        scale = (_mx_scale if activations.startswith("mx") else _dynamic_scale)(amax, element)
    return (element.round(blocks / scale) * scale).flatten(1)[:, : rows.shape[1]], ones


def quantize_mxfp4(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Packed codes and E8M0 scales, under the rule rceil. It does not wait for the device."""
    blocks = rows.float().unflatten(1, (-1, 32))
    mantissa, exponent = torch.frexp(blocks.abs().amax(dim=2, keepdim=True).double() / E2M1.max)
    scales = (exponent - (mantissa == 0.5).int() + 127).clamp(1, 254)
    values = E2M1.round(blocks / (scales << 23).view(torch.float32)).flatten(1)
    size = values.abs()
    codes = torch.where(size < 2, 2 * size, (size + 2).minimum(size / 2 + 4)).to(torch.uint8) + 8 * values.signbit()
    return (codes[:, ::2] | codes[:, 1::2] << 4).to(torch.uint8), scales.squeeze(2).to(torch.uint8)
