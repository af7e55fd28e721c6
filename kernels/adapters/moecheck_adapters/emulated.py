"""Under `--emulate`, makes torch's CPU stand for an AMD GPU, so that an adapter written for one runs unchanged."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import functools
import importlib
import importlib.util
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable
from ctypes import byref, c_int, c_size_t, c_void_p
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

ARCH = os.environ.get("MOECHECK_EMULATE", "")
RUNTIME = "libmoecheck-emulator.so"  # moecheck has preloaded it
LINKERS = ("ld.lld-24", "ld.lld-23", "ld.lld-22", "ld.lld")
DEVICE_POINTER = 3  # a hipPointer_attribute
# By torch's name, each hipDeviceAttribute_t.
PROPERTIES = {"major": 23, "minor": 61, "multi_processor_count": 63, "warp_size": 87, "shared_memory_per_block": 74}


@functools.cache
def _runtime() -> ctypes.CDLL:
    return ctypes.CDLL(RUNTIME)


def allocate(size: int) -> Tensor:
    """Bytes that the emulated GPU can reach."""
    address = c_void_p()
    if _runtime().hipMalloc(byref(address), c_size_t(size)):
        raise MemoryError(f"the emulator has no {size} bytes")
    memory = (ctypes.c_char * size).from_address(address.value or 0)
    weakref.finalize(memory, _runtime().hipFree, address).atexit = False
    return torch.frombuffer(memory, dtype=torch.uint8)


def _move_to_device(tensor: Tensor) -> torch.UntypedStorage:
    storage = tensor.untyped_storage()
    start, size = c_void_p(storage.data_ptr()), storage.nbytes()
    if start and size and _runtime().hipPointerGetAttribute(byref(c_void_p()), DEVICE_POINTER, start):
        _runtime().hipGetLastError()
        other = allocate(size).untyped_storage().copy_(storage)
        storage._swap_data_ptr_(other)
        storage.former_memory = other  # numpy may still look at it
    return storage


def name_buffer(tensor: Tensor, name: str) -> None:
    """Tells `--sanitize` the exact bounds of the tensor's storage, and what to call it."""
    storage = _move_to_device(tensor)
    _runtime().moecheck_emulator_name_buffer(c_void_p(storage.data_ptr()), c_size_t(storage.nbytes()), name.encode())


def _after_moving(method: Callable[..., Any]) -> Callable[..., Any]:
    def moving(tensor: Tensor, *arguments: Any, **keywords: Any) -> Any:
        _move_to_device(tensor)
        return method(tensor, *arguments, **keywords)

    return moving


def _on_cpu(device: Any) -> Any:
    return "cpu" if isinstance(device, str | torch.device) and str(device).partition(":")[0] == "cuda" else device


class _GpuIsCpu(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function: Any, _types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        keywords = {key: _on_cpu(value) for key, value in (keywords or {}).items()}
        return function(*map(_on_cpu, arguments), **keywords)


def _properties() -> SimpleNamespace:
    def attribute(number: int) -> int:
        value = c_int()
        _runtime().hipDeviceGetAttribute(byref(value), number, 0)
        return value.value

    numbers = {name: attribute(number) for name, number in PROPERTIES.items()}
    return SimpleNamespace(name=f"{ARCH} emulated on the CPU", gcnArchName=ARCH, **numbers)


def _answering(answer: object) -> Callable[..., object]:
    return lambda *_arguments, **_keywords: answer


def _adapt_torch() -> None:
    """A tensor moves into the emulator's memory when its address is first asked for, as every launcher does."""
    gpu, stream = _properties(), SimpleNamespace(cuda_stream=0, synchronize=_answering(None))
    answers: dict[str, object] = dict.fromkeys(("synchronize", "set_device", "empty_cache", "_lazy_init"))
    answers |= {"is_available": True, "device_count": 1, "current_device": 0, "is_current_stream_capturing": False}
    answers |= {"get_device_properties": gpu, "get_device_name": gpu.name, "device": contextlib.nullcontext()}
    answers |= {"get_device_capability": (gpu.major, gpu.minor), "current_stream": stream, "default_stream": stream}
    for name, answer in answers.items():
        setattr(torch.cuda, name, _answering(answer))
    torch._C._cuda_getCurrentRawStream = _answering(0)
    torch.version.hip, torch.version.cuda = "7.0.0", None
    Tensor.cuda = lambda tensor, *_arguments, **_keywords: tensor
    Tensor.is_cuda = property(_answering(True))
    Tensor.data_ptr, Tensor.__dlpack__ = _after_moving(Tensor.data_ptr), _after_moving(Tensor.__dlpack__)
    _GpuIsCpu().__enter__()


def _try_once(launch: Callable[[], object], quantiles: list[float], **_keywords: object) -> list[float]:
    launch()
    return [1.0] * len(quantiles)


def _adapt_triton() -> None:
    """Its own AMD driver does the work. Time means nothing here, so an autotuner takes the first config that fits."""
    driver: Any = importlib.import_module("triton.backends.amd.driver")
    driver._get_path_to_hip_runtime_dylib = _answering(RUNTIME)
    driver.HIPDriver.get_benchmarker = _answering(_try_once)

    class NamingLauncher(driver.HIPLauncher):
        def __init__(self, source: Any, metadata: Any) -> None:
            super().__init__(source, metadata)
            self._names = list(source.signature)

        def __call__(self, *arguments: Any) -> None:
            for name, value in zip(reversed(self._names), reversed(arguments), strict=False):
                if isinstance(value, Tensor):
                    name_buffer(value, str(name))
            super().__call__(*arguments)

    driver.HIPLauncher = NamingLauncher
    os.environ["TRITON_DEFAULT_BACKEND"] = "amd"


def _adapt_flydsl() -> None:
    """Of a ROCm folder it needs a linker and the device libraries. LLVM has the one, and Triton the others."""
    os.environ["FLYDSL_GPU_ARCH"] = ARCH
    linker = next(filter(None, map(shutil.which, LINKERS)), None)
    if Path(os.environ.get("ROCM_PATH", "/opt/rocm"), "amdgcn").exists() or not (
        linker and importlib.util.find_spec("triton")
    ):
        return
    rocm = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, rocm)
    libraries = Path(importlib.import_module("triton.backends.amd").__path__[0], "lib")
    for link, target in {"llvm/bin/ld.lld": Path(linker), "amdgcn/bitcode": libraries}.items():
        (rocm / link).parent.mkdir(parents=True)
        (rocm / link).symlink_to(target)
    os.environ["ROCM_PATH"] = str(rocm)


@functools.cache
def become_gpu() -> None:
    _adapt_torch()
    for compiler, adapt in {"triton": _adapt_triton, "flydsl": _adapt_flydsl}.items():
        if importlib.util.find_spec(compiler):
            adapt()
