"""Plain PyTorch, for every format, on a GPU or the CPU. It quantises, multiplies the codes' values in fp32 and scales.

`opt.matmul=fp8` or `fp8-fast` multiplies with the GPU's FP8 matrix instructions instead (torch._scaled_mm).
"""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from .. import Call, Kernel, Layer, Unsupported
from ..environment import device_arch
from ._common import fp8_unit_recipe, pad_to, round_up
from ._formats import ACTIVATIONS, WEIGHTS, dequantize_weights, quantize_activations
from ._torch_stages import LOADERS

RECIPE = "gemm1=f32,glu=f32,gemm2=f32,weighted=f32,combine=f32,x_rule=rceil,mid_rule=rceil"

Curve = Callable[[Layer, Tensor], Tensor]
CURVES: dict[tuple[str, ...], Curve] = {
    ("swiglu", "swiglustep", "silu_no_gate"): lambda layer, g: g * torch.sigmoid(layer.alpha * g),
    ("geglu", "gelu_no_gate"): lambda _, g: functional.gelu(g),
    ("geglu_tanh", "gelu_tanh_no_gate"): lambda _, g: functional.gelu(g, approximate="tanh"),
    ("reglu2", "relu2_no_gate"): lambda _, g: g.relu().square(),
    ("situv2",): lambda layer, g: layer.gate_cap * torch.tanh(g / layer.gate_cap) * torch.sigmoid(layer.alpha * g),
}
GLUS = {name: curve for names, curve in CURVES.items() for name in names}
FEATURES = (
    *(f"weights={name}" for name in WEIGHTS),
    *(f"activations={name}" for name in ACTIVATIONS),
    *(f"glu={name}" for name in GLUS),
    *("weight_at=gemm1", "dtype=fp16", "smooth=1"),
    *(f"op={name}" for name in ("stage1", "stage2", "gemm", *LOADERS)),
)


def _matrix(layer: Layer, name: str, index: tuple[int, ...]) -> Tensor:
    parts = (layer.tensors.get(name + suffix) for suffix in ("_scale", "_zero", "_tensor_scale"))
    return dequantize_weights(layer.weights, layer.tensors[name][index], *(p if p is None else p[index] for p in parts))


def _multiply_fp8(values: Tensor, codes: Tensor, scale: Tensor, fast: bool) -> Tensor:
    rows, depth = (round_up(size, 16) for size in codes.shape)
    a = pad_to(values.to(torch.float8_e4m3fn), len(values), depth)
    one = torch.ones((), device=a.device)
    product = torch._scaled_mm(a, pad_to(codes, rows, depth).T, one, one, out_dtype=torch.float32, use_fast_accum=fast)
    return product[:, : len(codes)] * scale.flatten()


def _glu(layer: Layer, gate: Tensor, up: Tensor | None = None) -> Tensor:
    curve = GLUS[layer.glu]
    gate = (
        curve(layer, gate).clamp(max=layer.limit)
        if layer.glu == "swiglustep"
        else curve(layer, gate.clamp(max=layer.limit))
    )
    if up is None:
        return gate
    up = up.clamp(-layer.limit, layer.limit)
    return gate * ((layer.up_cap * torch.tanh(up / layer.up_cap) if layer.up_cap else up) + layer.beta)


class Routes:
    """The routes of a call that add something on this rank."""

    def __init__(self, layer: Layer, call: Call) -> None:
        ids = layer.local_ids(call.topk_ids)
        self._shape = ids.shape
        self.tokens, self.slots = (ids >= 0).nonzero(as_tuple=True)
        self.experts, self.weights = ids[self.tokens, self.slots], call.topk_weights[self.tokens, self.slots, None]
        self.groups = [(expert, (self.experts == expert).nonzero()[:, 0]) for expert in self.experts.unique().tolist()]

    def by_slot(self, rows: Tensor) -> Tensor:
        """[tokens, top_k, columns], with zeros for the other routes."""
        placed = torch.zeros(*self._shape, rows.shape[1], device=rows.device)
        placed[self.tokens, self.slots] = rows
        return placed


def _expert_inputs(layer: Layer, activations: str, x: Tensor, routes: Routes) -> tuple[Tensor, Tensor]:
    """Each route's quantised input and its scale."""
    tokens, experts, weights = routes.tokens, routes.experts, routes.weights
    if layer.weight_at != "input" and layer.x_smooth is None:
        values, scales = quantize_activations(activations, x, layer.x_scale)
        return values[tokens], scales[tokens]
    x = (x[tokens] * weights).to(layer.dtype) if layer.weight_at == "input" else x[tokens]
    return quantize_activations(
        activations, x if layer.x_smooth is None else x * layer.x_smooth[experts], layer.x_scale
    )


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
    if layer.op in LOADERS:
        return LOADERS[layer.op](layer)
    activations = layer.metadata.get("dtype", "bf16") if layer.activations == "auto" else layer.activations
    matmul, recipe = _choose_matmul(layer)

    def project(name: str, index: tuple[int, ...], values: Tensor, row_scales: Tensor) -> Tensor:
        if matmul == "f32":
            product = values @ _matrix(layer, name, index).T
        else:
            codes, scales = layer.tensors[name][index], layer.tensors[f"{name}_scale"][index]
            product = _multiply_fp8(values, codes, scales, matmul == "fp8-fast")
        return product * row_scales + (layer.b1[index] if layer.b1 is not None and name == "w1" else 0)

    def first_stage(x: Tensor, routes: Routes) -> Tensor:
        x, x_scales = _expert_inputs(layer, activations, x, routes)
        if layer.weight_at == "gemm1":
            x_scales = x_scales * routes.weights
        mid = torch.empty(len(x), layer.intermediate, device=layer.device)
        for expert, rows in routes.groups:
            mid[rows] = _glu(
                layer, *(project("w1", (expert, half), x[rows], x_scales[rows]) for half in range(layer.w1.shape[1]))
            )
        return mid * routes.weights if layer.weight_at == "glu" else mid

    def second_stage(mid: Tensor, scales: Tensor, routes: Routes) -> Tensor:
        terms = torch.empty(len(mid), layer.hidden, device=layer.device)
        for expert, rows in routes.groups:
            z = project("w2", (expert,), mid[rows], scales[rows])
            if layer.b2 is not None:
                z += layer.b2[expert] * (routes.weights[rows] if layer.weight_at == "glu" else 1)
            terms[rows] = z * routes.weights[rows] if layer.weight_at == "output" else z
        return terms

    def run(call: Call) -> Tensor:
        routes = Routes(layer, call)
        call.activations, call.dispatch = activations, matmul
        mid = call.x[routes.tokens * layer.top_k + routes.slots] if layer.w1 is None else first_stage(call.x, routes)
        if layer.op == "stage1":
            return routes.by_slot(mid).to(layer.dtype)
        if layer.mid_smooth is not None:
            mid = mid * layer.mid_smooth[routes.experts]
        terms = second_stage(*quantize_activations(activations, mid, layer.mid_scale), routes)
        return routes.by_slot(terms).sum(dim=1).to(layer.dtype)

    return Kernel(run, recipe, capturable=False)
