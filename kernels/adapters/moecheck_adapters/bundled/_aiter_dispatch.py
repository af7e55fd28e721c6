"""Finds out which kernels and which activation format aiter's fused_moe chose for a call."""

from __future__ import annotations

import functools
import inspect
import os
from typing import Any

from .. import Call, Layer, Unsupported

FP8_BY_QUANT_TYPE = {"per_1x32": "mxfp8", "per_1x128": "fp8_block", "per_Token": "fp8_token"}


def _stage_name(stage: Any) -> str:
    keywords = getattr(stage, "keywords", {})
    names = [name for key, name in keywords.items() if key.startswith("kernel") and isinstance(name, str) and name]
    return names[0] if names else getattr(stage, "func", stage).__name__


@functools.cache
class DispatchWatcher:
    """Wraps get_2stage_cfgs, which sees the formats and returns the kernels. There is one for each module."""

    def __init__(self, fused_moe_module: Any) -> None:
        self._module = fused_moe_module
        self._choice: tuple[dict[str, Any], Any] | None = None
        choose = fused_moe_module.get_2stage_cfgs
        signature = inspect.signature(choose)

        def watched(*arguments: Any, **keywords: Any) -> Any:
            metadata = choose(*arguments, **keywords)
            self._choice = signature.bind(*arguments, **keywords).arguments, metadata
            return metadata

        fused_moe_module.get_2stage_cfgs = watched

    def report(self, layer: Layer, call: Call, recipe: str) -> None:
        """Describes, in `call`, the fused_moe call that has just been made. `recipe` is what holds for every call."""
        choice, self._choice = self._choice, None
        if choice is None:
            # gfx1250's grouped kernel returns before the look-up. It has no bf16 form.
            forced_fp8 = os.environ.get("AITER_FORCE_A8W4", "0") == "1"
            call.activations, call.dispatch = "mxfp8" if forced_fp8 else "mxfp4", "grouped_gemm_gfx1250"
        else:
            arguments, metadata = choice
            call.activations = _activations(layer, arguments, metadata)
            stages = [_stage_name(stage) for stage in (metadata.stage1, metadata.stage2) if stage is not None]
            call.dispatch = f"{' '.join(stages)} block_m={metadata.block_m} ksplit={metadata.ksplit}"
            call.recipe = ",".join(filter(None, (recipe, self._combine(metadata))))
        call.dispatch += f" activations={call.activations}"
        # Less precision than the case asks for is judged, and fails. More would fail too, but is no fault.
        if call.activations == "bf16" and layer.activations not in ("bf16", "auto"):
            raise Unsupported("aiter does not quantise activations at this token count; use activations=auto")

    def _combine(self, metadata: Any) -> str:
        """Most kernels add a token's experts with bf16 atomics; some store them and reduce in a kernel apart."""
        reduces_apart = getattr(self._module, "stage2_uses_route_reduce", lambda _stage: False)
        return "combine=any" if metadata.stage2 is not None and reduces_apart(metadata.stage2) else "combine=bf16"


def _activations(layer: Layer, arguments: dict[str, Any], metadata: Any) -> str:
    dtype = str(arguments["q_dtype_a"])
    if "float4" in dtype:
        # CK-Tile's split-K kernels take bf16 rows whatever was asked for.
        is_split_k = metadata.ksplit > 1 and not metadata.run_1stage and getattr(metadata, "prequant", True)
        return "bf16" if is_split_k else "mxfp4"
    if "float8" in dtype:
        per_tensor = "fp8_static" if layer.x_scale is not None else "fp8_tensor"
        return FP8_BY_QUANT_TYPE.get(arguments["q_type"].name, per_tensor)
    return "bf16"
