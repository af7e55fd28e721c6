"""Memory that ends at an unmapped page, so that a read past its end faults. `--sanitize` asks for it."""

from __future__ import annotations

import ctypes
import mmap
import weakref
from collections.abc import Callable
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from types import SimpleNamespace

import torch
from torch import Tensor

PINNED = ON_DEVICE = 1
READ_WRITE = 3


def _on_host(size: int) -> Tensor:
    usable = size + -size % mmap.PAGESIZE
    pages = torch.frombuffer(mmap.mmap(-1, usable + mmap.PAGESIZE), dtype=torch.uint8)
    if ctypes.CDLL(None).mprotect(c_void_p(pages.data_ptr() + usable), c_size_t(mmap.PAGESIZE), 0):
        raise MemoryError("cannot protect a page")
    return pages[usable - size : usable]


class _Mapping(SimpleNamespace):
    """What a tensor keeps alive for as long as it uses the memory."""


class _DeviceMemory:
    """The virtual memory calls, which CUDA's driver and HIP have under the same names and with the same structs."""

    def __init__(self, device: torch.device) -> None:
        torch.empty(1, device=device)  # makes the device's context current
        self._library = ctypes.CDLL(None if torch.version.hip else "libcuda.so.1")
        self._properties = (c_int * 8)(PINNED, 0, ON_DEVICE, device.index)
        self._access = (c_int * 3)(ON_DEVICE, device.index, READ_WRITE)
        page = c_size_t()
        self._call("GetAllocationGranularity", byref(page), self._properties, 0)
        self._page = page.value
        self._idle_pages: list[int] = []

    def _call(self, name: str, *arguments: object) -> None:
        name = ("hipMem" if torch.version.hip else "cuMem") + name
        if status := getattr(self._library, name)(*arguments):
            raise MemoryError(f"{name} failed with status {status}")

    def _map(self, size: int) -> int:
        start, handle, none = c_uint64(), c_uint64(), c_uint64()
        self._call("AddressReserve", byref(start), c_size_t(size + self._page), none, none, none)
        self._call("Create", byref(handle), c_size_t(size), self._properties, none)
        self._call("Map", start, c_size_t(size), none, handle, none)
        self._call("Release", handle)
        self._call("SetAccess", start, c_size_t(size), self._access, c_size_t(1))
        return start.value

    def _give_back(self, start: int, size: int) -> None:
        if size == self._page:
            self._idle_pages.append(start)
            return
        torch.cuda.synchronize()
        self._call("Unmap", c_uint64(start), c_size_t(size))
        self._call("AddressFree", c_uint64(start), c_size_t(size + self._page))

    def take(self, size: int) -> Tensor:
        usable = size + -size % self._page
        start = self._idle_pages.pop() if usable == self._page and self._idle_pages else self._map(usable)
        array = {"data": (start + usable - size, False), "shape": (size,), "typestr": "|u1", "version": 2}
        mapping = _Mapping(__cuda_array_interface__=array)
        weakref.finalize(mapping, self._give_back, start, usable).atexit = False
        return torch.as_tensor(mapping, device="cuda")


def fenced_allocator(device: torch.device) -> Callable[[int], Tensor]:
    """A function from a number of bytes to a tensor of them."""
    return _DeviceMemory(device).take if device.type == "cuda" else _on_host
