"""Sends one call's tensors to `moecheck judge`."""

from __future__ import annotations

import contextlib
import ctypes
import os
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from . import arrays, program
from .arrays import Array
from .program import Row

VERDICT_STATUSES = (0, 1, 3)
WEIGHTS = ("w1", "w2", "b")
LEAST_LENT_BYTES = 1 << 22


@dataclass(frozen=True)
class Result:
    """One call's row of results, with its envelope on the CPU. A right kernel's output lies from `lo` to `hi`.

    A quantiser's envelope is that of codes × scales, and a router's that of its weights. A sort has none.
    """

    row: Row
    mismatches: list[Row] = field(repr=False)
    expected: Array = field(default=None, repr=False)
    lo: Array = field(default=None, repr=False)
    hi: Array = field(default=None, repr=False)

    @property
    def passed(self) -> bool:
        return self.row["verdict"] == "pass"

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        row = self.row
        verdict = {"pass": "pass", "fail": row["diagnosis"] or row["cause"]}.get(row["verdict"], "no verdict")
        lines = [f"{verdict}: {row['message']}".removesuffix(": ")]
        lines += [
            f"  [{at['token']}, {at['column']}] is {at['got']}; a right kernel gives {at['lo']} to {at['hi']}"
            for at in self.mismatches[:3]
        ]
        return "\n".join([*lines, f"  judged as {row['spec']}"])


def _memory_file() -> int:
    """os.memfd_create is missing from Pythons that were built for an old glibc, such as conda's."""
    close_on_exec = 1
    if (descriptor := ctypes.CDLL(None, use_errno=True).memfd_create(b"moecheck", close_on_exec)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def _is_tensor(name: str, value: Any) -> bool:
    """A scale may be a plain number, and a key may be one of numpy's."""
    is_scale = name.endswith("_scale") and name != "routed_scale"
    if arrays.is_array(value):
        return is_scale or len(value.shape) > 0
    return is_scale and isinstance(value, int | float)


@contextlib.contextmanager
def _own_memory() -> Iterator[int | None]:
    """A descriptor to read this process's memory by, unless a sandbox has none."""
    with contextlib.ExitStack() as stack:
        try:
            descriptor: int | None = stack.enter_context(open("/proc/self/mem", "rb", buffering=0)).fileno()
        except OSError:
            descriptor = None
        yield descriptor


def _run(tensors: Mapping[str, Array], keys: dict[str, str], flags: list[str]) -> subprocess.CompletedProcess[bytes]:
    """Large weights are read where they lie, unless moecheck must rearrange or convert them first."""
    with open(_memory_file(), "wb") as file, _own_memory() as memory:
        lent = {
            name: arrays.plain(tensor)
            for name, tensor in tensors.items()
            if name in WEIGHTS
            and memory
            and "layout" not in keys
            and tensor.nbytes >= LEAST_LENT_BYTES
            and tensor.dtype.itemsize <= 2
        }
        places = {f"far.{name}": f"{memory}:{arrays.address(tensor)}" for name, tensor in lent.items()}
        arrays.write(file, tensors, keys | places, holes=lent)
        command = [program.find(), "judge", "--input", f"/proc/self/fd/{file.fileno()}", *flags]
        descriptors = [file.fileno(), *([memory] if memory and lent else [])]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, pass_fds=descriptors)


def judge(op: str, tensors: Mapping[str, Array], more: Mapping[str, Any], with_envelope: bool) -> Result:
    """`tensors` must be arrays, the output first. Of `more`, those that are not are keys of a case."""
    for name, value in tensors.items():
        if not arrays.is_array(value):
            raise ValueError(f"{name} is a {type(value).__name__}, not a torch tensor or a numpy array")
    output = next(iter(tensors.values()))
    given = {name: value for name, value in more.items() if value is not None}
    flags = ["--strict"] if given.pop("strict", False) else []
    further = {name: value for name, value in given.items() if _is_tensor(name, value)}
    keys = {
        name: program.as_text(value.item() if arrays.is_array(value) else value)
        for name, value in given.items()
        if name not in further
    }
    if twice := (further.keys() & tensors.keys()) | (keys.keys() & {"op"}):
        raise ValueError(f"{min(twice)} is given twice")
    flags += ["--reply", "envelope" if with_envelope else "row"]
    done = _run({**tensors, **further}, keys | {"op": op}, flags)
    stderr = done.stderr.decode(errors="replace")
    if done.returncode == program.USAGE_STATUS:
        raise program.refusal(stderr)
    if done.returncode not in VERDICT_STATUSES:
        raise RuntimeError(f"moecheck ended with status {done.returncode}: {stderr}")
    metadata, envelope = arrays.read(done.stdout, like=output)
    return Result(program.read_rows(metadata["row"])[0], program.read_rows(metadata["mismatches"]), **envelope)
