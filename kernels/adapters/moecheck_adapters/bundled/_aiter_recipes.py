"""Where each family of aiter's kernels rounds, by the names of a call's two stages."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

UNKNOWN = "any"  # moecheck then finds the recipe, or uses the class


@dataclass
class Launch:
    first: str
    second: str  # empty for a single-stage kernel
    activations: str
    dtype: str  # as a recipe names it
    fnuz: bool
    fused_quantiser: bool = False
    split_k: int = 0
    reduces_apart: bool = False

    @property
    def is_assembly(self) -> bool:
        return bool(re.search(r"fmoe_|fused_moe_1stage|asm_stage1", self.first))

    @property
    def is_ck(self) -> bool:
        return bool(re.search("ck2stages|ck_moe_stage1", self.first))


def _single_stage(launch: Launch) -> str | None:
    """Without a tuned row aiter's C++ picks the object, and its tile is not known."""
    if not (size := re.search(r"_\d+x(\d+)", launch.first)):
        return None
    tile, is_fp16 = size[1], launch.dtype == "fp16"
    cast = "fp16_truncate" if is_fp16 else "bf16_away" if launch.fnuz else "bf16"
    recipe = f"gemm1=f32,glu=f32,gemm2=f32,weighted={cast},combine={launch.dtype},tile={tile},scale_floor=1e-6"
    keeps_240 = is_fp16 if launch.activations == "fp8_block" else launch.activations == "fp8_token" and tile == "64"
    recipe += ",mid_max=240" * (keeps_240 and not launch.fnuz)
    recipe += f",mid_block={tile}" * launch.activations.endswith("_token")
    return recipe + {"mxfp4": ",mid_rule=near15", "int8_token": ",int8=truncate"}.get(launch.activations, "")


def _first_stage(launch: Launch) -> str | None:
    name, stored = launch.first, f"gemm1=f32,glu={launch.dtype}"
    parts = re.search(r"_kb(\d+)", name)
    if split_k := int(parts[1]) if parts else launch.split_k * ("cktile" in name and launch.split_k > 1):
        return f"gemm1={launch.dtype},gate=f32,bias=late,split_k={split_k},mid_rule=rceil"
    if launch.is_assembly and launch.activations == "fp8_block":
        return "gemm1=f32,glu=f32,scale_floor=1e-6" + ",mid_max=240" * (not launch.fnuz)
    if launch.is_assembly:
        return "gemm1=f32,glu=bf16_away"
    if re.match("opus_|flydsl_mxmoe", name):
        return "gemm1=f32,glu=f32,mid_rule=rceil"
    if name.startswith("flydsl_moe1") and launch.fused_quantiser:
        return "gemm1=f32,glu=f32,mid_rule=near15"
    if launch.is_ck:
        # After CK's split-K the GLU is a kernel of its own, which truncates on gfx942.
        truncates = launch.fnuz and launch.activations == "fp8_block" and launch.split_k > 1 and launch.dtype == "bf16"
        return stored + "_truncate" * truncates + ",mid_rule=rceil"
    return f"{stored},mid_rule=rceil" if re.search("cktile|^flydsl_moe1_(?!.*wint4)", name) else None


def _second_stage(launch: Launch) -> str:
    name = launch.second
    asked_for_fp8 = os.environ.get("AITER_FLYDSL_STAGE2_FP8") == "1" and name.startswith("flydsl_moe2")
    if re.match(r"opus_.*_wfp4_fp8_", name) or (asked_for_fp8 and launch.reduces_apart):
        return "terms=fp8,combine=f32"
    if name.startswith("flydsl_mxmoe") and "_atomic" not in name:
        return "combine=any"
    return f"gemm2=f32,weighted={launch.dtype},combine={'f32' if launch.reduces_apart else launch.dtype}"


def recipe_of(launch: Launch) -> str:
    first = _first_stage(launch) if launch.second else _single_stage(launch)
    if first is None:
        return UNKNOWN
    second = f",{_second_stage(launch)}" if launch.second else ""
    return f"{first}{second},x_rule=rceil" + ",fp8=fnuz" * (launch.fnuz and "fp8" in launch.activations)
