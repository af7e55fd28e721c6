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


def _round_blocks(activations: str, rows: Tensor, static_scale: Tensor | None) -> tuple[Tensor, Tensor]:
    """The codes' values as [rows, blocks, columns], and the blocks' scales, which are relative to a static one's."""
    form = ACTIVATIONS[activations]
    element, columns = form.element, form.columns or rows.shape[1]
    assert isinstance(element, Element)
    blocks = pad_to(rows.float(), round_up(rows.shape[1], columns)).unflatten(1, (-1, columns))
    amax = blocks.abs().amax(dim=2, keepdim=True).nan_to_num()  # a padding row must not set the others' scale
    if static_scale is None:
        amax = amax if form.rows or not len(rows) else amax.max().expand_as(amax)
        scale = (_mx_scale if activations.startswith("mx") else _dynamic_scale)(amax, element)
    elif form.columns:
        scale = E4M3.round(amax / element.max / static_scale).clamp(min=E4M3.least_normal)
        return element.round(blocks / (scale * static_scale)), scale
    else:
        scale = static_scale.expand_as(amax)
    return element.round(blocks / scale), scale


def quantize_activations(activations: str, rows: Tensor, static_scale: Tensor | None) -> tuple[Tensor, Tensor]:
    """Rounded values in fp32, and a [rows, 1] factor. Block scales are multiplied into the values."""
    form, ones = ACTIVATIONS[activations], rows.new_ones(len(rows), 1, dtype=torch.float32)
    if not isinstance(form.element, Element):
        return rows.float().to(form.element).float(), ones
    values, scale = _round_blocks(activations, rows, static_scale)
    if not form.columns:
        return values[:, 0], scale[:, 0]
    return (values * (scale if static_scale is None else scale * static_scale)).flatten(1)[:, : rows.shape[1]], ones


def _pack(codes: Tensor, bits: int) -> Tensor:
    """The inverse of _unpack."""
    words = pad_to(codes.int(), round_up(codes.shape[1], 24 // bits)).unflatten(1, (-1, 24 // bits))
    words = (words << torch.arange(0, 24, bits, device=codes.device)).sum(dim=2, keepdim=True)
    triples = words >> torch.arange(0, 24, 8, device=codes.device) & 0xFF
    return triples.flatten(1)[:, : codes.shape[1] * bits // 8].to(torch.uint8)


def encode_activations(activations: str, rows: Tensor, static_scale: Tensor | None) -> tuple[Tensor, Tensor]:
    """Codes and scales, as a quantiser stores them."""
    form = ACTIVATIONS[activations]
    assert isinstance(form.element, Element)
    values, scales = _round_blocks(activations, rows, static_scale)
    values, scales = values.flatten(1)[:, : rows.shape[1]], scales[:, :, 0] if form.rows else scales.flatten()[:1]
    if activations.startswith("mx"):
        scales = (scales.view(torch.int32) >> 23).to(torch.uint8)
    elif activations == "nvfp4":
        scales = scales.to(torch.float8_e4m3fn)
    if form.element.bits == 8:
        return values.to(torch.int8 if form.element is INT8 else torch.float8_e4m3fn), scales
    magnitudes = form.element.values().to(rows.device).chunk(2)[0]
    codes = torch.bucketize(values.abs().nan_to_num().contiguous(), magnitudes) + len(magnitudes) * values.signbit()
    return _pack(codes, form.element.bits), scales


def quantize_mxfp4(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Packed codes and E8M0 scales, under the rule rceil. It does not wait for the device."""
    blocks = rows.float().unflatten(1, (-1, 32))
    mantissa, exponent = torch.frexp(blocks.abs().amax(dim=2, keepdim=True).double() / E2M1.max)
    scales = (exponent - (mantissa == 0.5).int() + 127).clamp(1, 254)
    values = E2M1.round(blocks / (scales << 23).view(torch.float32)).flatten(1)
    size = values.abs()
    codes = torch.where(size < 2, 2 * size, (size + 2).minimum(size / 2 + 4)).to(torch.uint8) + 8 * values.signbit()
    return (codes[:, ::2] | codes[:, 1::2] << 4).to(torch.uint8), scales.squeeze(2).to(torch.uint8)
