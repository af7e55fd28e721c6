"""Poison and guard bands for a kernel's buffers, and checks that it left its inputs alone."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef

from . import emulated
from .fences import fenced_allocator

POISON = 0xFF  # NaN in every floating-point format that has one, but FNUZ
STALE = 0x7B  # large and finite in every such format. A maximum ignores NaN, but not what a server leaves behind.
BAND_BYTES = 8192  # a multiple of any alignment that a kernel may expect
FENCED_ALIGNMENT = 16  # the most that Triton assumes; a read of less than this past the end may go unseen

# Python's names are replaced, because a dispatch mode is switched off inside custom ops such as aiter's and vLLM's.
UNINITIALISED = [(torch, "empty"), (torch, "empty_like"), (torch, "empty_strided"), (Tensor, "new_empty")]
INITIALISED = [(torch, name + suffix) for name in ("zeros", "ones", "full") for suffix in ("", "_like")]
INITIALISED += [(Tensor, "new_zeros"), (Tensor, "new_ones"), (Tensor, "new_full")]
_empty = torch.empty


class Overrun(Exception):
    """The kernel wrote to memory that is not its to write."""


@dataclass
class _Buffer:
    memory: Tensor  # bytes, bands included
    user: StorageWeakRef
    label: str
    size: int

    def bands(self) -> tuple[Tensor, Tensor]:
        return self.memory[:BAND_BYTES], self.memory[BAND_BYTES + self.size :]


def _bytes_of(tensor: Tensor) -> Tensor:
    return _empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


class Guards:
    """Owns the bands around every buffer that it has made and that is still in use."""

    def __init__(self, device: torch.device, sanitize: bool = False) -> None:
        self.device = device
        self._fenced = fenced_allocator(device) if sanitize else None
        self._buffers: list[_Buffer] = []
        self._active = False
        self.leaves_stale_values = False
        # `with torch.device(...)` lists torch's allocation functions on first use, and must not find our wrappers.
        with device:
            _empty(0)

    def _allocate_like(self, model: Tensor, origin: str) -> Tensor:
        size = model.untyped_storage().nbytes()
        # A capture may not map memory, but the call before it has had its fences.
        if self._fenced and not (self.device.type == "cuda" and torch.cuda.is_current_stream_capturing()):
            memory = self._fenced(BAND_BYTES + size + -size % FENCED_ALIGNMENT)
        elif emulated.ARCH:
            memory = emulated.allocate(size + 2 * BAND_BYTES)
        else:
            memory = _empty(size + 2 * BAND_BYTES, dtype=torch.uint8, device=self.device)
        memory.fill_(POISON)
        # A storage of its own, so that the tensor's offset is 0, as a fresh tensor's is.
        start = int(memory.storage_offset()) + BAND_BYTES
        storage = memory.untyped_storage()[start : start + size]
        label = f"{origin} ({str(model.dtype).removeprefix('torch.')} {list(model.shape)})"
        self._buffers.append(_Buffer(memory, StorageWeakRef(storage), label, size))
        tensor = _empty(0, dtype=model.dtype, device=self.device).set_(storage, 0, model.shape, model.stride())
        if emulated.ARCH:
            emulated.name_buffer(tensor, origin)
        return tensor

    def copy(self, tensor: Tensor, name: str) -> Tensor:
        """A guarded copy on the device."""
        return self._allocate_like(tensor, name).copy_(tensor)

    def _wrap(self, allocate: Callable[..., Tensor], keep_values: bool) -> Callable[..., Tensor]:
        @functools.wraps(allocate)
        def guarded(*arguments: Any, **keywords: Any) -> Tensor:
            tensor = allocate(*arguments, **keywords)
            if torch.compiler.is_compiling() or not self._active or keywords.get("out") is not None:
                return tensor
            plain = type(tensor) is Tensor and tensor.layout == torch.strided and not tensor.requires_grad
            if not plain or tensor.device != self.device or tensor.numel() == 0:
                return tensor
            caller = sys._getframe(1)
            origin = f"the buffer made at {os.path.basename(caller.f_code.co_filename)}:{caller.f_lineno}"
            replacement = self._allocate_like(tensor, origin)
            if keep_values:
                _bytes_of(replacement).copy_(_bytes_of(tensor))
            elif self.leaves_stale_values and tensor.is_floating_point():
                _bytes_of(replacement).fill_(STALE)
            return replacement

        return guarded

    @contextlib.contextmanager
    def intercept(self) -> Iterator[None]:
        """While this lasts, torch's allocation functions give guarded buffers, poisoned unless they have a value."""
        originals = [(owner, name, getattr(owner, name)) for owner, name in UNINITIALISED + INITIALISED]
        for owner, name, original in originals:
            setattr(owner, name, self._wrap(original, keep_values=(owner, name) in INITIALISED))
        self._active = True
        try:
            yield
        finally:
            self._active = False
            for owner, name, original in originals:
                setattr(owner, name, original)

    @contextlib.contextmanager
    def pin(self, holder: list[object]) -> Iterator[None]:
        """Buffers made while this lasts stay guarded as long as `holder` lives. A captured graph needs that."""
        first = len(self._buffers)
        yield
        for buffer in self._buffers[first:]:
            token = torch.UntypedStorage(1)
            holder.append(token)
            buffer.user = StorageWeakRef(token)

    def release(self) -> None:
        """Frees the buffers that are out of use."""
        self._buffers = [buffer for buffer in self._buffers if not buffer.user.expired()]

    def check(self) -> None:
        """Raises Overrun if a band was written to, and mends it. Then releases."""
        buffers = self._buffers
        self.release()
        if not buffers:
            return
        hits = torch.stack([(torch.cat(buffer.bands()) != POISON).any() for buffer in buffers]).tolist()
        damaged = [buffer for buffer, hit in zip(buffers, hits, strict=True) if hit]
        if not damaged:
            return
        before, after = (int((band != POISON).sum()) for band in damaged[0].bands())
        for buffer in damaged:
            for band in buffer.bands():
                band.fill_(POISON)
        places = [f"{count} bytes {place}" for count, place in ((before, "before"), (after, "after")) if count]
        raise Overrun(f"the kernel wrote {' and '.join(places)} {damaged[0].label}")


def _digest(tensor: Tensor) -> Tensor:
    """Sums of the words at each place modulo a prime, so that moved values show as well as changed ones."""
    data, row_words = _bytes_of(tensor), 1021
    whole = data.numel() - data.numel() % (8 * row_words)
    return torch.cat([data[:whole].view(torch.int64).view(-1, row_words).sum(dim=0), data[whole:].long()])


class Unchanged:
    """Remembers what some tensors hold, without copying them."""

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        self._watched = [(name, tensor, _digest(tensor)) for name, tensor in tensors.items()]

    def check(self) -> None:
        for name, tensor, digest in self._watched:
            if not torch.equal(_digest(tensor), digest):
                raise Overrun(f"the kernel changed its input {name}")
