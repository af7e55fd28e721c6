"""aiter's Triton GEMM for MXFP4 activations and weights."""

import functools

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

gemm = import_triton_op("moe.moe_op_gemm_a4w4")
quant = import_triton_op("moe.quant_moe")
tiles = watch_tiles(gemm)

QUANTIZERS = {
    "mxfp4_quant": (gemm.mxfp4_quant, "x_rule=even,mid_rule=even"),
    "downcast_to_mxfp": (
        functools.partial(quant.downcast_to_mxfp, out_quant_type=torch.uint8, axis=-1),
        "x_rule=rceil,mid_rule=rceil,ties=away",
    ),
}
USUAL, OTHER = QUANTIZERS if torch.version.hip else reversed(QUANTIZERS)
FEATURES = [*STAGE_FEATURES, "op=quantize"]
GATE_OPTIONS = [*SHARED_GATE_OPTIONS, f"quant={OTHER}"]


def load(layer: Layer) -> Kernel:
    require_mx_instructions(layer)
    layer.require(activations="mxfp4")
    quantize, recipe = QUANTIZERS[layer.option("quant", USUAL, OTHER)]
    if layer.op == "quantize":
        return load_quantizer(quantize, recipe)

    def multiply(values: Tensor, arguments: Arguments) -> Tensor:
        codes, scales = quantize(values)
        return gemm.moe_gemm_a4w4(codes, x_scales=scales, **arguments)

    return load_gemms(layer, gemm.moe_gemm_a4w4, multiply, f"glu=bf16,{recipe}", tiles)
