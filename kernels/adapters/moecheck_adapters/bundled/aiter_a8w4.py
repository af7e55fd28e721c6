"""aiter's Triton GEMM for static FP8 or MXFP8 activations and MXFP4 weights."""

import torch
from torch import Tensor

from .. import Kernel, Layer
from ._aiter_import import import_triton_op, watch_tiles
from ._aiter_triton import (
    SHARED_GATE_OPTIONS,
    STAGE_FEATURES,
    Arguments,
    load_gemms,
    load_quantizer,
    require_mx_instructions,
)

gemm = import_triton_op("moe.moe_op_gemm_a8w4")
quant = import_triton_op("moe.quant_moe")
tiles = watch_tiles(gemm)

FEATURES = [*STAGE_FEATURES, "op=quantize"]
GATE_OPTIONS = [*SHARED_GATE_OPTIONS, "fused_quant=1"]


def _load_static(layer: Layer) -> Kernel:
    if layer.op == "quantize":
        return load_quantizer(lambda x: (quant.downcast_to_static_fp8(x, layer.x_scale), layer.x_scale), "")

    def multiply(x: Tensor, arguments: Arguments) -> Tensor:
        x = quant.downcast_to_static_fp8(x, layer.x_scale)
        return gemm.moe_gemm_a8w4(x, x_scales=None, x_static_scale=layer.x_scale, **arguments)

    def forward(x: Tensor, first: Arguments, second: Arguments) -> Tensor:
        mid = multiply(x, first | {"quant_static_scale": layer.mid_scale, "out_dtype": torch.float8_e4m3fn})
        return gemm.moe_gemm_a8w4(mid, x_scales=None, x_static_scale=layer.mid_scale, **second)

    return load_gemms(layer, gemm.moe_gemm_a8w4, multiply, "glu=f32", tiles, forward)


def _quantize_mxfp8(x: Tensor) -> tuple[Tensor, Tensor]:
    return quant.downcast_to_mxfp(x, torch.float8_e4m3fn, axis=-1)


def _load_mxfp8(layer: Layer) -> Kernel:
    if layer.op == "quantize":
        return load_quantizer(_quantize_mxfp8, "x_rule=rceil")
    fused = layer.option("fused_quant", "0", "1" if layer.op == "moe" else "0") == "1"

    def multiply(x: Tensor, arguments: Arguments) -> Tensor:
        x, scales = _quantize_mxfp8(x)
        return gemm.moe_gemm_a8w4(x, x_scales=scales, **arguments)

    def forward(x: Tensor, first: Arguments, second: Arguments) -> Tensor:
        mid, scales = multiply(x, first | {"out_mx_quant": True})
        return gemm.moe_gemm_a8w4(mid, x_scales=scales, **second)

    recipe = "glu=f32,mid_rule=even175" if fused else "glu=bf16,mid_rule=rceil"
    return load_gemms(layer, gemm.moe_gemm_a8w4, multiply, f"{recipe},x_rule=rceil", tiles, forward if fused else None)


def load(layer: Layer) -> Kernel:
    require_mx_instructions(layer)
    layer.require(activations=("fp8_static", "mxfp8"))
    return _load_static(layer) if layer.activations == "fp8_static" else _load_mxfp8(layer)
