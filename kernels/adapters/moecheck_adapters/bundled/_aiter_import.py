"""Imports aiter's Triton kernels. On ROCm that is a plain import; elsewhere they need the changes made here."""

from __future__ import annotations

import functools
import importlib
import importlib.util
from collections.abc import Callable
from typing import Any

import torch

from .. import emulated
from ._aiter_python import leave_out, open_packages

AMD_LAUNCH_OPTIONS = ("waves_per_eu", "matrix_instr_nonkdim", "kpack")
NVIDIA_MAX_BLOCK_N = 256  # wider tiles need more shared memory than Hopper has


@functools.cache
def _do_without_rocm() -> None:
    open_packages("aiter", "aiter.ops", "aiter.ops.triton")
    leave_out("aiter.jit", *([] if emulated.ARCH else ["aiter.ops.triton._gluon_kernels"]))


@functools.cache
def _prepare_for_nvidia() -> None:
    jit_function = importlib.import_module("triton").JITFunction
    launch = jit_function.run

    def launch_without_amd_options(self: Any, *arguments: Any, **options: Any) -> Any:
        return launch(self, *arguments, **{key: options[key] for key in options if key not in AMD_LAUNCH_OPTIONS})

    jit_function.run = launch_without_amd_options

    # aiter's MXFP4 quantiser casts a negative exponent from float to uint8. AMD's GPUs wrap, and NVIDIA's give 0.
    language = importlib.import_module("triton.language")
    semantic = importlib.import_module("triton.language.semantic").TritonSemantic
    cast = semantic.cast

    def cast_with_wrapping(self: Any, value: Any, target: Any, *arguments: Any, **keywords: Any) -> Any:
        if value.type.scalar.is_standard_floating() and target.scalar.is_uint8():
            value = cast(self, value, language.int32)
        return cast(self, value, target, *arguments, **keywords)

    semantic.cast = cast_with_wrapping


def import_triton_op(name: str) -> Any:
    """The module aiter.ops.triton.NAME. Before January 2026 those in `moe` lay one level up."""
    if not torch.cuda.is_available():
        raise ImportError("aiter's kernels need a GPU or --emulate, and torch sees no GPU")
    if emulated.ARCH or not torch.version.hip:
        _do_without_rocm()
    if not torch.version.hip:
        _prepare_for_nvidia()
    if not importlib.util.find_spec("aiter.ops.triton.moe"):
        name = name.removeprefix("moe.")
    return importlib.import_module(f"aiter.ops.triton.{name}")


def watch_tiles(gemm_module: Any) -> list[dict[str, Any]]:
    """A list to which the module's every choice of tiles is appended. On NVIDIA the choice is cut down to fit."""
    chosen: list[dict[str, Any]] = []

    def watch(choose: Callable[..., dict[str, Any]]) -> Callable[..., dict[str, Any]]:
        def watched(*arguments: Any, **keywords: Any) -> dict[str, Any]:
            config = choose(*arguments, **keywords)
            if not torch.version.hip:
                config = config | {"num_stages": 1, "block_n": min(config["block_n"], NVIDIA_MAX_BLOCK_N)}
            chosen.append(config)
            return config

        return watched

    for name in [name for name in vars(gemm_module) if name.startswith("get_kernel_config")]:
        setattr(gemm_module, name, watch(getattr(gemm_module, name)))
    return chosen
