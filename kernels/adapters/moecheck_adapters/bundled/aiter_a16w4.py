"""aiter's Triton GEMM for bf16 activations and MXFP4 weights."""

from torch import Tensor

from .. import Kernel, Layer
from ._aiter_import import import_triton_op, watch_tiles
from ._aiter_triton import SHARED_GATE_OPTIONS, STAGE_FEATURES, Arguments, load_gemms

gemm = import_triton_op("moe.moe_op_gemm_a16w4")
tiles = watch_tiles(gemm)

FEATURES = STAGE_FEATURES
GATE_OPTIONS = SHARED_GATE_OPTIONS


def multiply(x: Tensor, arguments: Arguments) -> Tensor:
    return gemm.moe_gemm_a16w4(x, x_scales=None, **arguments)


def load(layer: Layer) -> Kernel:
    layer.require(activations="bf16")
    return load_gemms(layer, gemm.moe_gemm_a16w4, multiply, "glu=bf16", tiles)
