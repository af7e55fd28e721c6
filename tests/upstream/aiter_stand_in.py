"""aiter's real Python and tuning tables, with no GPU: its compiled operations do nothing, and every output is empty."""

import enum
import functools
import importlib
import logging
import os
import sys
import types
from pathlib import Path

import stand_ins
import torch
from moecheck_adapters import environment

CHECKOUT = Path(os.environ["AITER_DIR"])
COMPILED = {
    "aiter.jit",
    "aiter.ops.flydsl.kernels",
    "aiter.ops.flydsl.grouped_moe_gfx1250",
    "aiter.utility.aiter_types",
    "flydsl",
}


def bound_enum(header, name):
    """As pybind11 makes it, which equals no string."""
    body = header.split(f"enum class {name}")[1].split("{")[1].split("}")[0]
    return enum.Enum(name, [item.split("=")[0].strip() for item in body.split(",") if item.strip()])


def package(name, kind=types.ModuleType):
    """Without its __init__, which would start ROCm."""
    module = sys.modules[name] = kind(name)
    module.__path__ = [str(CHECKOUT.joinpath(*name.split(".")))]
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)
    return module


class Operations(types.ModuleType):
    def __getattr__(self, name):
        if name.startswith("__") or Path(self.__path__[0], f"{name}.py").exists():
            raise AttributeError(name)

        def operation(*_arguments, **_keywords):
            pass

        operation.__name__ = name
        return operation


def undecorated(*_arguments, **_keywords):
    return lambda function: function


def import_aiter(arch, units, table):
    environment.device_arch = lambda _device: arch
    sys.path.append(str(CHECKOUT))
    aiter = package("aiter", Operations)
    for name in ("ops", "ops.flydsl", "ops.opus", "utility"):
        package(f"aiter.{name}")
    stand_ins.replace(*COMPILED, "aiter.ops.enum")
    enums = importlib.import_module("aiter.ops.enum")
    for name in ("ActivationType", "QuantType"):
        setattr(aiter, name, bound_enum((CHECKOUT / "csrc/include/aiter_enum.h").read_text(), name))
        setattr(enums, name, getattr(aiter, name))
    chip = importlib.import_module("aiter.jit.utils.chip_info")
    chip.get_gfx = chip.get_gfx_runtime = lambda: arch
    chip.get_cu_num = lambda: units
    chip.gfx_from_cu_num = lambda units: "gfx950" if units == 256 else "gfx942"
    importlib.import_module("aiter.jit.utils.torch_guard").torch_compile_guard = undecorated
    core = importlib.import_module("aiter.jit.core")
    core.compile_ops = undecorated
    core.AITER_CONFIGS = types.SimpleNamespace(AITER_CONFIG_FMOE_FILE=str(table))
    importlib.import_module("aiter.utility.aiter_types").aiter_dtypes = {}
    importlib.import_module("aiter.ops.flydsl.utils").is_flydsl_available = lambda: True
    importlib.import_module("aiter.ops.flydsl.moe_kernels")
    aiter.dtypes, aiter.logger = importlib.import_module("aiter.utility.dtypes"), logging.getLogger("aiter")
    importlib.import_module("aiter.ops.flydsl.grouped_moe_gfx1250").grouped_gemm_gfx1250_a8w4 = None
    module = importlib.import_module("aiter.fused_moe")
    module.moe_sorting = lambda *_, **how: (
        [torch.empty(0)] * (7 if how.get("output_aux") else 5 + how["return_local_topk_ids"])
    )
    module._opus_a8w4.check_route_bucket_metadata = lambda *_: None
    for name in ("fused_moe_1stage", "fused_moe_2stages"):
        setattr(module, name, functools.wraps(getattr(module, name))(lambda x, *_, **__: x))
    return module
