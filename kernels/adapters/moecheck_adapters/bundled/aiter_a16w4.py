"""aiter's Triton GEMM for bf16 activations and MXFP4 weights."""

from torch import Tensor

from .. import Kernel, Layer
from ._aiter_import import import_triton_op, watch_tiles
from ._aiter_triton import SHARED_GATE_OPTIONS, Arguments, load_gemms

gemm = import_triton_op("moe.moe_op_gemm_a16w4")
tiles = watch_tiles(gemm)

GATE_OPTIONS = SHARED_GATE_OPTIONS


def forward(x: Tensor, first: Arguments, second: Arguments) -> Tensor:
    return gemm.moe_gemm_a16w4(gemm.moe_gemm_a16w4(x, x_scales=None, **first), x_scales=None, **second)


def load(layer: Layer) -> Kernel:
    layer.require(activations="bf16")
    return load_gemms(layer, gemm.moe_gemm_a16w4, forward, "glu=bf16", tiles)
