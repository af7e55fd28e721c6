"""Plain PyTorch, for every format, on a GPU or the CPU. It quantises, multiplies the codes' values in fp32 and scales.

`opt.matmul=fp8` or `fp8-fast` multiplies with the GPU's FP8 matrix instructions instead (torch._scaled_mm).
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from .. import Call, Kernel, Layer, Unsupported
from ..environment import device_arch
from ._common import fp8_unit_recipe, pad_to, round_up
from ._formats import dequantize_weights, quantize_activations

FEATURES = ("weight_at=gemm1",)
RECIPE = "gemm1=f32,glu=f32,gemm2=f32,weighted=f32,combine=f32,x_rule=rceil,mid_rule=rceil"


def _multiply_f32(layer: Layer, values: Tensor, codes: Tensor, scales: Tensor | None) -> Tensor:
    return values @ dequantize_weights(layer.weights, codes, scales).T


def _multiply_fp8(values: Tensor, codes: Tensor, scale: Tensor, fast: bool) -> Tensor:
    rows, depth = (round_up(size, 16) for size in codes.shape)
    a = pad_to(values.to(torch.float8_e4m3fn), len(values), depth)
    one = torch.ones((), device=a.device)
    product = torch._scaled_mm(a, pad_to(codes, rows, depth).T, one, one, out_dtype=torch.float32, use_fast_accum=fast)
    return product[:, : len(codes)] * scale.flatten()


def _glu(layer: Layer, gate: Tensor, up: Tensor) -> Tensor:
    gate, up = gate.clamp(max=layer.limit), up.clamp(-layer.limit, layer.limit)
    gate = functional.gelu(gate) if layer.glu == "geglu" else gate * torch.sigmoid(layer.alpha * gate)
    return gate * (up + layer.beta)


def _choose_matmul(layer: Layer) -> tuple[str, str]:
    """`opt.matmul`, and the recipe that goes with it."""
    matmul = layer.option("matmul", "f32", "fp8", "fp8-fast")
    if matmul == "f32":
        torch.set_float32_matmul_precision("highest")
        return matmul, RECIPE
    layer.require(weights=("fp8_tensor", "fp8_channel"), activations=("fp8_static", "fp8_tensor", "fp8_token"))
    if device_arch(layer.device) in ("host", "gfx90a", "gfx942"):
        raise Unsupported("opt.matmul needs a GPU with E4M3FN matrix instructions")
    return matmul, RECIPE + fp8_unit_recipe(layer.device, promote=128 if matmul == "fp8" else 0)


def load(layer: Layer) -> Kernel:
    activations = "bf16" if layer.activations == "auto" else layer.activations
    matmul, recipe = _choose_matmul(layer)

    def project(name: str, index: tuple[int, ...], values: Tensor, row_scales: Tensor) -> Tensor:
        codes, scales, bias = layer.tensors[name][index], layer.tensors.get(f"{name}_scale"), layer.b1
        if matmul == "f32":
            product = _multiply_f32(layer, values, codes, None if scales is None else scales[index])
        else:
            product = _multiply_fp8(values, codes, layer.tensors[f"{name}_scale"][index], matmul == "fp8-fast")
        return product * row_scales + (bias[index] if bias is not None and name == "w1" else 0)

    def run(call: Call) -> Tensor:
        ids = layer.local_ids(call.topk_ids)
        tokens, slots = (ids >= 0).nonzero(as_tuple=True)
        experts, weights = ids[tokens, slots], call.topk_weights[tokens, slots, None]
        groups = [(expert, (experts == expert).nonzero()[:, 0]) for expert in experts.unique().tolist()]

        if layer.weight_at == "input":
            x, x_scales = quantize_activations(activations, (call.x[tokens] * weights).bfloat16(), layer.x_scale)
        else:
            x, x_scales = (part[tokens] for part in quantize_activations(activations, call.x, layer.x_scale))
        if layer.weight_at == "gemm1":
            x_scales = x_scales * weights
        mid = torch.empty(len(tokens), layer.intermediate, device=layer.device)
        for expert, rows in groups:
            mid[rows] = _glu(layer, *(project("w1", (expert, half), x[rows], x_scales[rows]) for half in (0, 1)))
        if layer.weight_at == "glu":
            mid *= weights
        mid, mid_scales = quantize_activations(activations, mid, layer.mid_scale)

        terms = torch.zeros(*ids.shape, layer.hidden, device=layer.device)
        for expert, rows in groups:
            z = project("w2", (expert,), mid[rows], mid_scales[rows])
            if layer.b2 is not None:
                z += layer.b2[expert] * (weights[rows] if layer.weight_at == "glu" else 1)
            terms[tokens[rows], slots[rows]] = z * weights[rows] if layer.weight_at == "output" else z
        call.activations, call.dispatch = activations, matmul
        return terms.sum(dim=1).bfloat16()

    return Kernel(run, recipe, capturable=False)
