"""The protocol's messages, which are safetensors blobs, on streams that nothing else can use."""

from __future__ import annotations

import ctypes
import functools
import json
import os
from dataclasses import dataclass, field
from typing import BinaryIO

import torch

DTYPES = {
    "U8": torch.uint8,
    "I8": torch.int8,
    "I32": torch.int32,
    "I64": torch.int64,
    "F8_E4M3": torch.float8_e4m3fn,
    "F8_E4M3FNUZ": torch.float8_e4m3fnuz,
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "F32": torch.float32,
    "F64": torch.float64,
}
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}
MAX_HEADER_BYTES = 1 << 24
PIECE_BYTES = 1 << 20


@dataclass
class Message:
    metadata: dict[str, str]
    tensors: dict[str, torch.Tensor] = field(default_factory=dict)


@functools.cache
def claim_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """Takes stdin and stdout for the protocol. From then on others read nothing and print to stderr.

    It works on descriptors, so it also holds for C libraries and for child processes such as compilers.
    """
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return requests, replies


def _memory(tensor: torch.Tensor) -> memoryview:
    return memoryview((ctypes.c_char * tensor.nbytes).from_address(tensor.data_ptr()))


def _read_bytes(stream: BinaryIO, count: int, device: torch.device | str) -> torch.Tensor:
    """In pieces, so that gigabytes of weights reach a GPU without a copy of them in host memory."""
    data = torch.empty(count, dtype=torch.uint8, device=device)
    staging = torch.empty(min(count, PIECE_BYTES), dtype=torch.uint8, device="cpu")
    for begin in range(0, count, PIECE_BYTES):
        piece = staging[: count - begin]
        if stream.readinto(_memory(piece)) != len(piece):  # type: ignore[attr-defined]
            raise EOFError("the input ended inside a message")
        data[begin : begin + len(piece)] = piece
    return data


def read_message(stream: BinaryIO, device: torch.device | str = "cpu") -> Message | None:
    """The next message, or None at the end of the input."""
    prefix = stream.read(8)
    if not prefix:
        return None
    length = int.from_bytes(prefix, "little")
    if length > MAX_HEADER_BYTES:
        raise ValueError(f"the input is not a moecheck message: it starts with {prefix!r}")
    header = json.loads(stream.read(length))
    message = Message(header.pop("__metadata__", {}))
    position = 0
    for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        begin, end = entry["data_offsets"]
        _read_bytes(stream, begin - position, "cpu")
        data, position = _read_bytes(stream, end - begin, device), end
        if entry["dtype"] in DTYPES:
            message.tensors[name] = data.view(DTYPES[entry["dtype"]]).reshape(entry["shape"])
    return message


def write_message(stream: BinaryIO, message: Message) -> None:
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in message.tensors.items()}
    header: dict[str, object] = {"__metadata__": message.metadata}
    end = 0
    for name, tensor in tensors.items():
        begin, end = end, end + tensor.nbytes
        header[name] = {"dtype": DTYPE_NAMES[tensor.dtype], "shape": list(tensor.shape), "data_offsets": [begin, end]}
    text = json.dumps(header, ensure_ascii=False).encode(errors="replace").replace(rb"\u0000", rb"\ufffd")
    stream.write(len(text).to_bytes(8, "little") + text)
    for tensor in tensors.values():
        stream.write(_memory(tensor))
    stream.flush()
