"""aiter's FlyDSL stages, as fused_moe chooses and calls them."""

from __future__ import annotations

import copy
import dataclasses
import functools
import importlib
import re
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from .. import Call, Kernel, Layer, Unsupported, emulated
from . import _aiter_stand_ins
from ._aiter_python import import_fused_moe
from ._common import pad_to, round_up

importlib.import_module("flydsl")
if emulated.ARCH:
    _aiter_stand_ins.install(import_fused_moe(emulated.ARCH, torch.cuda.get_device_properties().multi_processor_count))
fused_moe, kernels = map(importlib.import_module, ("aiter.fused_moe", "aiter.ops.flydsl.moe_kernels"))
choose = fused_moe.get_2stage_cfgs  # before the other adapter wraps it
whole_layer = importlib.import_module(".aiter_ck", __package__)

FEATURES = ["op=stage1", "op=stage2", "glu=situv2"]


def _named_row(layer: Layer) -> dict[str, Any] | None:
    """The tuning row that opt.kernel1 and opt.kernel2 make. Either may be left out, and gets a plain partner."""
    first, second = layer.option("kernel1", ""), layer.option("kernel2", "")
    if not (first or second):
        return None
    for stage, name in ((1, first), (2, second)):
        if name and not (name.startswith(f"flydsl_moe{stage}_") and kernels.get_flydsl_kernel_params(name)):
            raise Unsupported(f"opt.kernel{stage} is '{name}', which is none of aiter's FlyDSL kernels for that stage")
    given = kernels.get_flydsl_kernel_params(first or second)
    rows, types = given.get("sort_block_m") or given["tile_m"], (given["a_dtype"], given["b_dtype"], "bf16")
    layer.require(activations="bf16" if types[0] == "bf16" else f"mx{types[0]}", weights=f"mx{types[1]}")
    first = first or kernels.flydsl_kernel_name(1, *types, rows, 128, 256) + "_gui" * (types[0] == "fp8")
    second = second or kernels.flydsl_kernel_name(2, *types, rows, 128, 128, "atomic")
    return {"block_m": rows, "ksplit": 0, "kernelName1": first, "kernelName2": second}


def _with_both_gemms(layer: Layer) -> Layer:
    """fused_moe wants a whole layer. The other stage's weights are never read."""
    whole = copy.copy(layer)
    hidden, inner = round_up(layer.hidden, 32), round_up(layer.intermediate, 32)
    name, *sizes = ("w2", layer.hidden, inner) if layer.op == "stage1" else ("w1", 2, layer.intermediate, hidden)
    like = layer.w1 if layer.op == "stage1" else layer.w2
    codes = like.new_zeros(layer.experts, *sizes[:-1], sizes[-1] // (2 if layer.weights == "mxfp4" else 1))
    scales = like.new_zeros(layer.experts, *sizes[:-1], sizes[-1] // 32, dtype=torch.uint8)
    whole.tensors = layer.tensors | {name: codes, f"{name}_scale": scales}
    setattr(whole, name, codes)
    return whole


class _Stage1Done(Exception):
    """Carries stage 1's output out of fused_moe."""


def _run_stage1(layer: Layer, run: Callable[[Call], Tensor], call: Call) -> Tensor:
    def stop_after(**arguments: Any) -> None:
        raise _Stage1Done(kernels.flydsl_moe_stage1(**arguments))

    call.topk_weights = torch.ones_like(call.topk_ids, dtype=torch.float32)
    with mock.patch.object(fused_moe.aiter.ops.flydsl, "flydsl_moe_stage1", stop_after):
        try:
            run(call)
        except _Stage1Done as done:
            if isinstance(mid := done.args[0], Tensor) and mid.dim() == 3:
                return mid[:, : layer.top_k, : layer.intermediate]
    raise Unsupported("this call's stage 1 is not FlyDSL's, or quantises or sorts its output; use op=moe")


def _run_stage2(layer: Layer, run: Callable[[Call], Tensor], call: Call) -> Tensor:
    mid = call.x.view(len(call.topk_ids), layer.top_k, layer.intermediate)

    def as_given(w1: Tensor, topk: int, v2_output_layout: bool = False, **_others: Any) -> Tensor:
        if v2_output_layout or layer.activations == "bf16":
            raise Unsupported("this call's stage 2 takes its input only in stage 1's own layout; use op=moe")
        return pad_to(mid, topk, w1.shape[1] // 2)

    call.x = mid.new_zeros(len(mid), layer.hidden)
    with mock.patch.object(fused_moe.aiter.ops.flydsl, "flydsl_moe_stage1", as_given):
        y = run(call)
    call.recipe = call.recipe.replace("mid_rule=near15", "mid_rule=rceil")
    return y


def load(layer: Layer) -> Kernel:
    layer.require(weights=("mxfp4", "mxfp8"), weight_at="output")
    row = _named_row(layer)
    whole = whole_layer.load(layer if layer.op == "moe" else _with_both_gemms(layer))
    choose.cache_clear()
    vars(fused_moe)["cfg_2stages"] = (SimpleNamespace(get=lambda *_key: row), {}) if row else None

    def run_layer(call: Call) -> Tensor:
        y = whole.run(call)
        if not re.match(r"flydsl_\S+ flydsl_|grouped_gemm_gfx1250", call.dispatch):
            raise Unsupported(f"aiter chooses other kernels for this call: {call.dispatch}")
        return y

    stage = {"stage1": _run_stage1, "stage2": _run_stage2}.get(layer.op)
    return dataclasses.replace(whole, run=functools.partial(stage, layer, run_layer) if stage else run_layer)
