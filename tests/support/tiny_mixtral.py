"""Writes a tiny Mixtral checkpoint, and dumps of its layer as right and wrong servers would compute it."""

import json
import math
import random
import struct
from pathlib import Path

HIDDEN, INNER, EXPERTS, TOP_K, TOKENS = 64, 96, 4, 2, 6
PREFIX = "model.layers.0.block_sparse_moe"


def bf16(value):
    if math.isnan(value):
        return value
    fraction, exponent = math.frexp(value)
    return math.ldexp(round(fraction * 256), exponent - 8)


def pack(dtype, value):
    if dtype == "BF16":
        return struct.pack("<f", bf16(value))[2:]
    return struct.pack({"F32": "<f", "I32": "<i"}[dtype], value)


def save(path, tensors):
    header, data = {}, b""
    for name, (dtype, rows) in tensors.items():
        start = len(data)
        data += b"".join(pack(dtype, value) for row in rows for value in row)
        header[name] = {"dtype": dtype, "shape": [len(rows), len(rows[0])], "data_offsets": [start, len(data)]}
    text = json.dumps(header).encode()
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + data)


def matrix(rows, columns, spread):
    return [[bf16(random.gauss(0, spread)) for _ in range(columns)] for _ in range(rows)]


def times(rows, vector):
    return [sum(a * b for a, b in zip(row, vector, strict=True)) for row in rows]


def route(token):
    scores = [math.exp(logit) for logit in times(router, token)]
    chosen = sorted(range(EXPERTS), key=lambda expert: -scores[expert])[:TOP_K]
    return chosen, [scores[expert] / sum(scores[other] for other in chosen) for expert in chosen]


def layer(token, rounding=bf16, gate="w1", up="w3", channels=range(INNER), held=range(EXPERTS)):
    output = [0.0] * HIDDEN
    for expert, weight in zip(*route(token), strict=True):
        pairs = zip(times(experts[expert][gate], token), times(experts[expert][up], token), strict=True)
        middle = [rounding(g / (1 + math.exp(-g)) * u) for g, u in pairs]
        middle = [m if channel in channels and expert in held else 0 for channel, m in enumerate(middle)]
        output = [total + weight * z for total, z in zip(output, times(experts[expert]["w2"], middle), strict=True)]
    return output


random.seed(1)
router = matrix(EXPERTS, HIDDEN, 0.2)
shapes = {"w1": (INNER, HIDDEN), "w3": (INNER, HIDDEN), "w2": (HIDDEN, INNER)}
experts = [{name: matrix(*shape, 0.1) for name, shape in shapes.items()} for _ in range(EXPERTS)]
weights = {f"{PREFIX}.experts.{e}.{name}.weight": ("BF16", experts[e][name]) for e in range(EXPERTS) for name in shapes}
sizes = {"hidden_size": HIDDEN, "intermediate_size": INNER, "num_local_experts": EXPERTS, "num_experts_per_tok": TOP_K}
Path("mixtral").mkdir()
Path("mixtral/config.json").write_text(json.dumps({"model_type": "mixtral", **sizes}))
save("mixtral/model.safetensors", {f"{PREFIX}.gate.weight": ("BF16", router), **weights})

Path("damaged").mkdir()
Path("damaged/config.json").symlink_to("../mixtral/config.json")
damage = {f"{PREFIX}.experts.{e}.w2.weight": ("BF16", [[math.nan] * INNER] * HIDDEN) for e in range(EXPERTS)}
save("damaged/model.safetensors", weights | damage)

x = matrix(TOKENS, HIDDEN, 1)
y = [layer(token) for token in x]
ids, shares = zip(*map(route, x), strict=True)
routed = {"x": ("BF16", x), "topk_ids": ("I32", ids), "topk_weights": ("F32", shares)}
padding = [[math.nan] * HIDDEN]
save("right", {**routed, "y": ("BF16", y)})
save("unrouted", {"x": ("BF16", x + padding), "y": ("BF16", y + padding)})
save("unrounded", {**routed, "y": ("F32", [layer(token, rounding=float) for token in x])})
save("swapped", {**routed, "y": ("BF16", [layer(token, gate="w3", up="w1") for token in x])})
save("tp-rank-1", {**routed, "y": ("BF16", [layer(token, channels=range(48, 96)) for token in x])})
save("ep-rank-1", {**routed, "y": ("BF16", [layer(token, held=(2, 3)) for token in x])})
save("rank-2", {**routed, "y": ("BF16", [layer(token, channels=range(48), held=(2, 3)) for token in x])})
save("one-element", {**routed, "y": ("BF16", [*y[:-1], [*y[-1][:-1], y[-1][-1] + 0.05]])})
save("not-finite", {**routed, "y": ("BF16", y[:-1] + padding)})
save("only-padding", {"x": ("BF16", padding), "y": ("BF16", padding)})
save("short", {**routed, "y": ("BF16", y[:-1])})
save("no-output", routed)
