"""aiter's Python on a machine with no ROCm. Its C++ operations are absent, and calling one declines the case."""

from __future__ import annotations

import enum
import functools
import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import logging
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from .. import Unsupported


class _Placeholder(ModuleType):
    def __getattr__(self, name: str) -> Callable[..., None]:
        if name.startswith("__") or any(Path(folder, f"{name}.py").exists() for folder in self.__path__):
            raise AttributeError(name)

        def missing(*_arguments: Any, **_keywords: Any) -> None:
            raise Unsupported(f"{self.__name__}.{name} needs an AMD GPU")

        missing.__name__ = name
        return missing


class _Placeholders(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, names: tuple[str, ...]) -> None:
        self._names = names

    def find_spec(self, name: str, *_: Any) -> importlib.machinery.ModuleSpec | None:
        return importlib.machinery.ModuleSpec(name, self, is_package=True) if name.startswith(self._names) else None

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType:
        return _Placeholder(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


def leave_out(*names: str) -> None:
    sys.meta_path.insert(0, _Placeholders(names))


def open_packages(*names: str) -> None:
    """Without their __init__ files, which start ROCm."""
    sys.path += filter(None, [os.environ.get("AITER_DIR")])
    for name in names:
        if (spec := importlib.util.find_spec(name)) is None:
            raise ModuleNotFoundError(f"No module named '{name}'; set AITER_DIR to a checkout of aiter")
        parent, _, child = name.rpartition(".")
        sys.modules[name] = importlib.util.module_from_spec(spec)
        if parent:
            setattr(sys.modules[parent], child, sys.modules[name])


def tuned_rows(arch: str, units: int) -> Any:
    """A DataFrame of one GPU's rows in the tables that aiter merges."""
    pandas, configs = importlib.import_module("pandas"), Path(sys.modules["aiter"].__path__[0], "configs")
    paths = [configs / "tuned_fmoe.csv", *sorted(configs.glob("model_configs/*tuned_fmoe*.csv"))]
    paths = [Path(path) for path in os.environ.get("AITER_CONFIG_FMOE", "").split(":") if path] or paths
    rows = pandas.concat(
        [pandas.read_csv(path).assign(origin=path.name) for path in paths if "untuned" not in path.name]
    )
    rows = rows.assign(gfx=rows.get("gfx", arch)).fillna(
        {"xbf16": 0, "flat": 0, "run_1stage": 0, "ksplit": 0, "gfx": arch}
    )
    return rows[(rows.cu_num == units) & (rows.gfx == arch)]


def _bound_enum(header: str, name: str) -> Any:
    """As pybind11 makes it, which equals no string."""
    body = header.split(f"enum class {name}")[1].split("{")[1].split("}")[0]
    return enum.Enum(name, [item.split("=")[0].strip() for item in body.split(",") if item.strip()])


def _undecorated(*_arguments: Any, **_keywords: Any) -> Callable[[Any], Any]:
    return lambda function: function


def _supply(module: str, **names: object) -> None:
    vars(importlib.import_module(module)).update(names)


@functools.cache
def import_fused_moe(arch: str, units: int) -> Any:
    open_packages("aiter", "aiter.ops", "aiter.ops.flydsl", "aiter.ops.opus")
    sys.modules["aiter"].__class__ = _Placeholder
    leave_out("aiter.jit", "aiter.ops.enum")
    header = importlib.import_module("aiter.utility.aiter_types")._AITER_ENUM_H.read_text()
    enums = {name: _bound_enum(header, name) for name in ("ActivationType", "QuantType")}
    _supply("aiter.ops.enum", **enums)
    chip = {"get_gfx": lambda: arch, "get_gfx_runtime": lambda: arch, "get_cu_num": lambda: units}
    _supply("aiter.jit.utils.chip_info", **chip)
    _supply("aiter.jit.utils.torch_guard", torch_compile_guard=_undecorated)
    folder = tempfile.TemporaryDirectory()
    tables = SimpleNamespace(AITER_CONFIG_FMOE_FILE=f"{folder.name}/tuned_fmoe.csv", kept=folder)
    tuned_rows(arch, units).to_csv(tables.AITER_CONFIG_FMOE_FILE, index=False)
    _supply("aiter.jit.core", compile_ops=_undecorated, AITER_CONFIGS=tables)
    _supply("aiter", dtypes=importlib.import_module("aiter.utility.dtypes"), logger=logging.getLogger("aiter"), **enums)
    stages = importlib.import_module("aiter.ops.flydsl.moe_kernels")
    _supply("aiter.ops.flydsl", flydsl_moe_stage1=stages.flydsl_moe_stage1, flydsl_moe_stage2=stages.flydsl_moe_stage2)
    return importlib.import_module("aiter.fused_moe")
