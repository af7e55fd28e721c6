"""Loads the failing case that `moecheck shrink` saved beside this file, and prints its worst elements.

layer.safetensors has the weights, unpadded and unshuffled: w1 [E,2,I,H] (gate, then up) and w2 [E,H,I], two
MXFP4 codes a byte with the even one low, and their scales and biases. Its metadata has the sizes and the GLU.
call-N.safetensors, in the order of the calls, has x, topk_ids and topk_weights; the kernel's y_got; and the
reference's y, with the bounds y_lo and y_hi of a right kernel. Call your own kernel on what `load_torch` returns.
"""

import json
import math
import struct
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent


def load(path: Path) -> tuple[dict[str, str], dict[str, dict[str, Any]]]:
    """The file's metadata, and the dtype, shape and bytes of each tensor."""
    blob = path.read_bytes()
    start = 8 + int.from_bytes(blob[:8], "little")
    tensors = json.loads(blob[8:start])
    metadata = tensors.pop("__metadata__", {})
    for tensor in tensors.values():
        tensor["bytes"] = blob[start + tensor["data_offsets"][0] : start + tensor["data_offsets"][1]]
    return metadata, tensors


def load_torch(path: Path) -> dict[str, Any]:
    from safetensors.torch import load_file  # type: ignore[import-not-found, unused-ignore]

    return dict(load_file(path))


def numbers(tensor: dict[str, Any]) -> list[float]:
    data = tensor["bytes"]
    if tensor["dtype"] == "BF16":
        data = b"".join(b"\0\0" + data[i : i + 2] for i in range(0, len(data), 2))
    return [value for (value,) in struct.iter_unpack({"F64": "<d", "F16": "<e"}.get(tensor["dtype"], "<f"), data)]


def report(path: Path) -> None:
    _, call = load(path)
    tokens, hidden = call["x"]["shape"]
    if "y_got" not in call:
        print(f"{path.name}: {tokens} tokens, no output")
        return
    got, y, lo, hi = (numbers(call[name]) for name in ("y_got", "y", "y_lo", "y_hi"))
    outside = [i for i in range(len(y)) if not math.isnan(y[i]) and not lo[i] <= got[i] <= hi[i]]
    print(f"{path.name}: {tokens} tokens, {len(outside)} of {len(y)} elements outside")
    for i in sorted(outside, key=lambda i: -abs(got[i] - y[i]))[:5]:
        print(f"  y[{i // hidden}, {i % hidden}] is {got[i]:g}, not in [{lo[i]:g}, {hi[i]:g}]")


if __name__ == "__main__":
    print((FOLDER / "failure.txt").read_text())
    settings, weights = load(FOLDER / "layer.safetensors")
    print(settings, {name: tensor["shape"] for name, tensor in weights.items()}, sep="\n")
    for number in range(len(list(FOLDER.glob("call-*.safetensors")))):
        report(FOLDER / f"call-{number}.safetensors")
