"""The torch adapter with the mistake that `opt.mistake` names. Each is one that a format or an activation invites."""

import torch
from moecheck_adapters.bundled import torch as right

FEATURES = right.FEATURES


def swap_neighbours(layer):
    """Codes 0 and 1 of each row of W2, or bytes 0 and 1 where codes straddle bytes."""
    if "fp4" in layer.weights or "int4" in layer.weights:
        layer.w2[..., 0] = layer.w2[..., 0] << 4 | layer.w2[..., 0] >> 4
    else:
        raw = layer.w2.view(torch.uint8 if layer.w2.element_size() == 1 else torch.int16)
        raw[..., :2] = raw[..., :2].flip(-1)


def raise_one_scale(layer):
    """By one code if scales are bytes, else by 2%."""
    scales = layer.w2 if layer.w2_scale is None else layer.w2_scale
    if scales.element_size() == 1:
        scales.view(torch.uint8)[0, 0, -1] += 1
    else:
        scales[0, 0] *= 1.02


def amplify_one_expert(layer):
    layer.w2_scale[1] *= 1.02


def round_result_to_bf16(kernel):
    run = kernel.run
    kernel.run = lambda call: run(call).bfloat16().to(call.x.dtype)


MISTAKES = {
    "order": swap_neighbours,
    "scale": raise_one_scale,
    "expert-gain": amplify_one_expert,
    "zero": lambda layer: layer.w2_zero[0, 0, -1].add_(1),
    "tensor-scale": lambda layer: layer.w1_tensor_scale[0, 1].mul_(1.01),
    "smoothing": lambda layer: layer.mid_smooth.copy_(layer.mid_smooth.roll(1, 0)),
    "caps": lambda layer: setattr(layer, "up_cap", 20),
}


def load(layer):
    mistake = layer.option("mistake", "none", "bf16-result", *MISTAKES)
    MISTAKES.get(mistake, lambda _: None)(layer)
    for key in ("activations", "glu", "weight_at"):
        setattr(layer, key, layer.option(key, getattr(layer, key)))
    kernel = right.load(layer)
    if mistake == "bf16-result":
        round_result_to_bf16(kernel)
    return kernel
