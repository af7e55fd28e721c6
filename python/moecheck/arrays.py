"""torch's tensors and numpy's arrays as safetensors, with neither library imported."""

from __future__ import annotations

import ctypes
import json
import os
import struct
import sys
from collections.abc import Container, Mapping
from typing import IO, Any

Array = Any
"""A torch tensor, on any device and with any strides, or a numpy array."""

TYPES = {
    "uint8": "U8",
    "float4_e2m1fn_x2": "U8",
    "float8_e8m0fnu": "U8",
    "int8": "I8",
    "int32": "I32",
    "int64": "I64",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e4m3fnuz": "F8_E4M3FNUZ",
    "float16": "F16",
    "bfloat16": "BF16",
    "float32": "F32",
    "float64": "F64",
}
WIDENED = {"int16", "uint16", "uint32"}
FLOATS = {"F32": "float32", "F64": "float64"}


def is_array(value: object) -> bool:
    return hasattr(value, "dtype") and hasattr(value, "shape")


def _is_torch(array: Array) -> bool:
    return hasattr(array, "data_ptr")


def _type_name(array: Array) -> str:
    return str(array.dtype).removeprefix("torch.") if _is_torch(array) else array.dtype.name


def _widened(array: Array) -> Array:
    if _type_name(array) not in WIDENED:
        return array
    return array.long() if _is_torch(array) else array.astype("int64")


def plain(array: Array) -> Array:
    """Row-major, little-endian and on the CPU. It is a copy only if it has to be."""
    if not _is_torch(array):
        return array.astype(array.dtype.newbyteorder("<"), order="C", copy=False)
    if array.element_size() == 1:  # torch cannot copy every such type
        return array.detach().view(sys.modules["torch"].uint8).contiguous().cpu().view(array.dtype)
    return array.detach().resolve_neg().contiguous().cpu()


def address(array: Array) -> int:
    return array.data_ptr() if _is_torch(array) else array.ctypes.data


def write(file: IO[bytes], arrays: Mapping[str, Array], metadata: Mapping[str, str], holes: Container[str]) -> None:
    """A plain number counts as an fp32 array of no dimensions. The arrays that `holes` names get room but no values."""
    numbers = {name: value for name, value in arrays.items() if not is_array(value)}
    arrays = {name: _widened(array) for name, array in arrays.items() if is_array(array)}
    header: dict[str, object] = {"__metadata__": metadata}
    end = 0
    for name in numbers:
        header[name], end = {"dtype": "F32", "shape": [], "data_offsets": [end, end + 4]}, end + 4
    for name, array in arrays.items():
        if _type_name(array) not in TYPES:
            raise ValueError(f"{name} is {_type_name(array)}; moecheck takes {', '.join(TYPES)}")
        begin, end = end, end + array.nbytes
        header[name] = {"dtype": TYPES[_type_name(array)], "shape": list(array.shape), "data_offsets": [begin, end]}
    text = json.dumps(header).encode()
    file.write(len(text).to_bytes(8, "little") + text + struct.pack(f"<{len(numbers)}f", *numbers.values()))
    for name, array in arrays.items():
        if name in holes or not array.nbytes:
            file.seek(array.nbytes, os.SEEK_CUR)
        else:
            values = plain(array if array.shape else array.reshape(1))
            file.write((ctypes.c_char * values.nbytes).from_address(address(values)))
    file.truncate()


def read(blob: bytes, like: Array) -> tuple[dict[str, str], dict[str, Array]]:
    """The metadata, and tensors of floats in the library that `like` is from."""
    start = 8 + int.from_bytes(blob[:8], "little")
    header = json.loads(blob[8:start])
    metadata = header.pop("__metadata__")
    library = sys.modules["torch" if _is_torch(like) else "numpy"]
    arrays = {}
    for name, entry in header.items():
        begin, end = entry["data_offsets"]
        values = bytearray(blob[start + begin : start + end])
        arrays[name] = library.frombuffer(values, dtype=getattr(library, FLOATS[entry["dtype"]])).reshape(
            entry["shape"]
        )
    return metadata, arrays
