"""aiter's Triton GEMM for static FP8 or MXFP8 activations and MXFP4 weights."""

import torch
from torch import Tensor

from .. import Kernel, Layer
from ._aiter_import import import_triton_op, watch_tiles
from ._aiter_triton import SHARED_GATE_OPTIONS, Arguments, load_gemms, require_mx_instructions

gemm = import_triton_op("moe.moe_op_gemm_a8w4")
quant = import_triton_op("moe.quant_moe")
tiles = watch_tiles(gemm)

GATE_OPTIONS = [*SHARED_GATE_OPTIONS, "fused_quant=1"]


def _load_static(layer: Layer) -> Kernel:
    def forward(x: Tensor, first: Arguments, second: Arguments) -> Tensor:
        x = quant.downcast_to_static_fp8(x, layer.x_scale)
        scales = {"x_static_scale": layer.x_scale, "quant_static_scale": layer.mid_scale}
        mid = gemm.moe_gemm_a8w4(x, x_scales=None, out_dtype=x.dtype, **scales, **first)
        return gemm.moe_gemm_a8w4(mid, x_scales=None, x_static_scale=layer.mid_scale, **second)

    return load_gemms(layer, gemm.moe_gemm_a8w4, forward, "glu=f32", tiles)


def _load_mxfp8(layer: Layer) -> Kernel:
    fused = layer.option("fused_quant", "0", "1") == "1"

    def forward(x: Tensor, first: Arguments, second: Arguments) -> Tensor:
        x, scales = quant.downcast_to_mxfp(x, torch.float8_e4m3fn, axis=-1)
        if fused:
            mid, scales = gemm.moe_gemm_a8w4(x, x_scales=scales, out_mx_quant=True, **first)
        else:
            mid = gemm.moe_gemm_a8w4(x, x_scales=scales, **first)
            mid, scales = quant.downcast_to_mxfp(mid, torch.float8_e4m3fn, axis=-1)
        return gemm.moe_gemm_a8w4(mid, x_scales=scales, **second)

    recipe = "glu=f32,mid_rule=even175" if fused else "glu=bf16,mid_rule=rceil"
    return load_gemms(layer, gemm.moe_gemm_a8w4, forward, f"{recipe},x_rule=rceil", tiles)


def load(layer: Layer) -> Kernel:
    require_mx_instructions(layer)
    layer.require(activations=("fp8_static", "mxfp8"))
    return _load_static(layer) if layer.activations == "fp8_static" else _load_mxfp8(layer)
