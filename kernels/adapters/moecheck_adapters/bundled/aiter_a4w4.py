"""aiter's Triton GEMM for MXFP4 activations and weights."""

from torch import Tensor

from .. import Kernel, Layer
from ._aiter_import import import_triton_op, watch_tiles
from ._aiter_triton import Arguments, load_gemms

gemm = import_triton_op("moe.moe_op_gemm_a4w4")
tiles = watch_tiles(gemm)


def _multiply(values: Tensor, arguments: Arguments) -> Tensor:
    codes, scales = gemm.mxfp4_quant(values)
    return gemm.moe_gemm_a4w4(codes, x_scales=scales, **arguments)


def forward(x: Tensor, first: Arguments, second: Arguments) -> Tensor:
    return _multiply(_multiply(x, first), second)


def load(layer: Layer) -> Kernel:
    layer.require(activations="mxfp4")
    return load_gemms(layer, forward, "glu=bf16,x_rule=even,mid_rule=even", tiles)
