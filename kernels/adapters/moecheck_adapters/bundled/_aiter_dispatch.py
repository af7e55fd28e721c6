"""Finds out which kernels and which activation format aiter's fused_moe chose for a call."""

from __future__ import annotations

import functools
import inspect
import os
from typing import Any

import torch

from .. import Call, Layer, Unsupported
from ._aiter_recipes import UNKNOWN, Launch, recipe_of

SCALED = {"per_1x32": "mxfp8", "per_1x128": "fp8_block", "per_Token": "{}_token", "per_Tensor": "{}_tensor"}
NO_EXACT_ROW = " (aiter looks up an activation's enum among strings, and took the row of another activation)"


def _stage_name(stage: Any) -> str:
    keywords = getattr(stage, "keywords", {})
    names = [name for key, name in keywords.items() if key.startswith("kernel") and isinstance(name, str) and name]
    return names[0] if names else getattr(stage, "func", stage).__name__


def _activations(layer: Layer, arguments: dict[str, Any], metadata: Any) -> str:
    dtype = str(arguments["q_dtype_a"])
    if "float4" in dtype:
        # CK-Tile's split-K kernels take bf16 rows whatever was asked for.
        is_split_k = metadata.ksplit > 1 and not metadata.run_1stage and getattr(metadata, "prequant", True)
        return "bf16" if is_split_k else "mxfp4"
    if "8" not in dtype:
        return "bf16" if "bfloat" in dtype else "fp16"
    if layer.x_scale is not None:
        return "fp8_static"
    return SCALED[arguments["q_type"].name].format("int8" if "int8" in dtype else "fp8")


def _check(layer: Layer, launch: Launch) -> None:
    """Declines a call that aiter has no kernel for, or that it would rightly compute otherwise than the case asks."""
    if layer.weights == "mxfp4" and launch.activations == "bf16" and launch.first == "ck_moe_stage1":
        raise Unsupported("aiter has no kernel for MXFP4 weights, bf16 activations and SiLU at this token count")
    # Less precision than the case asks for is judged, and fails. More would fail too, but is no fault.
    if launch.activations == "bf16" and layer.activations not in ("bf16", "auto"):
        raise Unsupported("aiter does not quantise activations at this token count; use activations=auto")
    if launch.is_assembly and layer.glu in ("geglu", "gelu_no_gate"):
        raise Unsupported("this call gets an assembly kernel, whose GELU is the tanh form; use glu=geglu_tanh")
    if launch.is_ck and "tanh" in layer.glu:
        raise Unsupported("this call gets a CK kernel, whose GELU uses erf; use glu=geglu")


@functools.cache
class DispatchWatcher:
    """Wraps get_2stage_cfgs, which sees the formats and returns the kernels. There is one for each module."""

    def __init__(self, fused_moe_module: Any) -> None:
        self._module = fused_moe_module
        self._watched: tuple[Layer, Call] | None = None
        choose = fused_moe_module.get_2stage_cfgs
        signature = inspect.signature(choose)

        def watched(*arguments: Any, **keywords: Any) -> Any:
            metadata = choose(*arguments, **keywords)
            if self._watched:
                self._describe(*self._watched, signature.bind(*arguments, **keywords).arguments, metadata)
            return metadata

        fused_moe_module.get_2stage_cfgs = watched

    def watch(self, layer: Layer, call: Call) -> None:
        """The next call of fused_moe is described in `call`, or declined before it launches anything."""
        self._watched = layer, call
        # gfx1250's grouped kernel returns before the look-up. It has no bf16 form.
        call.activations = "mxfp8" if os.environ.get("AITER_FORCE_A8W4") == "1" else "mxfp4"
        call.dispatch, call.recipe = f"grouped_gemm_gfx1250 activations={call.activations}", UNKNOWN

    def _tuned_rows(self, arguments: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The row for this very activation, and the one that aiter's look-up takes. Either may be empty."""
        module, activation = self._module, arguments["activation"]
        if not isinstance(module.cfg_2stages, tuple) or not hasattr(module, "get_gfx_runtime"):
            return {}, {}
        sizes = [arguments[name] for name in ("token", "model_dim", "inter_dim", "expert")]
        sizes = [module.get_gfx_runtime(), module.get_cu_num(), *sizes, arguments["topk"] - arguments.get("is_ep", 0)]
        types = [str(arguments[name]) for name in ("dtype", "q_dtype_a", "q_dtype_w", "q_type")]

        def row(table: int, key: Any) -> dict[str, Any]:
            return module.cfg_2stages[table].get(
                (*sizes, key, *types, arguments["use_g1u1"], arguments["doweight_stage1"]), {}
            )

        return row(0, str(activation)), row(0, activation) or row(1, module._ACT_TYPE_DISABLED_KEY)

    def _describe(self, layer: Layer, call: Call, arguments: dict[str, Any], metadata: Any) -> None:
        stages = [_stage_name(stage) for stage in (metadata.stage1, metadata.stage2) if stage is not None]
        reduces_apart = getattr(self._module, "stage2_uses_route_reduce", lambda _stage: False)
        launch = Launch(
            stages[0],
            "".join(stages[1:]),
            _activations(layer, arguments, metadata),
            "fp16" if layer.dtype == torch.float16 else "bf16",
            fnuz=self._module.dtypes.fp8 == torch.float8_e4m3fnuz,
            fused_quantiser=bool(getattr(metadata, "fuse_quant", "")),
            split_k=getattr(metadata.stage1, "keywords", {}).get("split_k", metadata.ksplit),
            reduces_apart=reduces_apart(metadata.stage2),
        )
        _check(layer, launch)
        exact, taken = self._tuned_rows(arguments)
        # CK-Tile's stages are not told their row's names.
        in_row = [str(taken.get(f"kernelName{number}")) for number in (1, 2)]
        names = [row if "cktile" in own and "cktile" in row else own for own, row in zip(stages, in_row, strict=False)]
        call.activations, call.recipe = launch.activations, recipe_of(launch)
        call.dispatch = " ".join(names + stages * (names != stages))
        call.dispatch += f" block_m={metadata.block_m} ksplit={metadata.ksplit} activations={call.activations}"
        if exact and any(str(exact[key]) != str(taken[key]) for key in ("kernelName1", "kernelName2")):
            call.dispatch += NO_EXACT_ROW
