"""Runs `aiter-ck` on aiter's own dispatch code, with no GPU: python aiter_contract.py ARCH COMPUTE_UNITS."""

import collections
import csv
import importlib
import logging
import re
import subprocess
import sys
import unittest
from pathlib import Path

import torch
from aiter_stand_in import import_aiter
from moecheck_adapters import Call, Layer, Unsupported
from moecheck_adapters.bundled._aiter_python import tuned_rows

ARCH, UNITS = sys.argv.pop(1), int(sys.argv.pop(1))
TABLE = Path("tuned.csv").resolve()
# For each format: the type of its codes, values in a byte, and the type and block of its scales.
STORAGE = {
    "bf16": (torch.bfloat16, 1, None),
    "fp8_tensor": (torch.float8_e4m3fn, 1, (torch.float32, 1 << 20, 1 << 20)),
    "fp8_channel": (torch.float8_e4m3fn, 1, (torch.float32, 1, 1 << 20)),
    "fp8_block": (torch.float8_e4m3fn, 1, (torch.float32, 128, 128)),
    "int4_g32": (torch.uint8, 2, (torch.float32, 1, 32)),
    "mxfp8": (torch.float8_e4m3fn, 1, (torch.uint8, 1, 32)),
    "mxfp4": (torch.uint8, 2, (torch.uint8, 1, 32)),
}


def cases(*selection):
    command = ["moecheck", "plan", "--arch", ARCH, "--out", "plan", *selection]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode != 2, done.stderr
    with open("plan/plan.csv", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def layer_of(case):
    keys = dict(item.split("=") for item in case["spec"].split(","))
    keys |= {"global_intermediate": keys["intermediate"], "global_experts": keys["experts"], "expert_offset": "0"}
    loaded = case["intermediate"] or int(keys["intermediate"]) // int(keys["tp"])  # a plan with no backend has none
    keys |= {"intermediate": loaded, "experts": int(keys["experts"]) // int(keys["ep"]), "rank": "0"}
    experts, hidden, inner = (int(keys[key]) for key in ("experts", "hidden", "intermediate"))
    dtype, packing, scales = STORAGE[keys["weights"]]
    tensors = {}
    for number, (*lead, rows, columns) in enumerate([(experts, 2, inner, hidden), (experts, hidden, inner)], start=1):
        shapes = {f"w{number}": (dtype, rows, columns // packing)}
        shapes |= {f"w{number}_scale": (scales[0], -(-rows // scales[1]), -(-columns // scales[2]))} if scales else {}
        shapes |= {f"b{number}": (torch.float32, rows)} if keys["bias"] == "1" else {}
        tensors |= {
            name: torch.empty(*lead, *sizes, dtype=kind, device="meta") for name, (kind, *sizes) in shapes.items()
        }
    return Layer(keys, tensors)


def dispatched(case, ids=None):
    layer = layer_of(case)
    tokens = int(layer.metadata["tokens"])
    ids = torch.tensor(ids or list(range(layer.top_k)), dtype=torch.int32).expand(tokens, -1)
    call = Call(torch.empty(tokens, layer.hidden, dtype=layer.dtype, device="meta"), ids, ids.float())
    adapter.load(layer).run(call)
    return call


def one(spec, ids=None):
    return dispatched(cases("--case", f"{spec},data=normal")[0], ids)


def reason_for_miss(case, row, call):
    """Upstream's, or None."""
    if "took the row of another activation" in call.dispatch:
        return "the look-up ignores the activation"
    tokens = int(re.search(r"\btokens=(\d+)", case["spec"])[1])
    if fused_moe.get_padded_M(tokens) != int(row["token"]):
        return "no token count is rounded to this row's"
    if row["kernelName1"].startswith("cktile_") and row["kernelName2"].startswith("opus_"):
        return "nothing dispatches a CK-Tile stage 1 by name"
    return None


class Dispatch(unittest.TestCase):
    def test_every_tuned_row_is_hit_or_missed_for_upstreams_reason(self):
        with TABLE.open() as file:
            rows = dict(enumerate(csv.DictReader(file), start=2))
        outcomes, recipes = collections.defaultdict(set), set()
        for case in cases("--cases", TABLE):
            line = int(re.match(r"tuned.csv:(\d+)", case["case"])[1])
            row = rows[line]
            with self.subTest(case["case"]):
                call = dispatched(case)
                recipes.add(call.recipe)
                self.assertIn(f"activations={call.activations},", case["spec"])
                names = " ".join(row[f"kernelName{stage}"] for stage in (1, 2)[: 1 if float(row["run_1stage"]) else 2])
                outcome = "hit" if names in call.dispatch else reason_for_miss(case, row, call)
                self.assertTrue(outcome, f"{row['origin']} names {names}, and aiter ran {call.dispatch}")
                outcomes[outcome].add(line)
        for outcome, lines in outcomes.items():
            origins = collections.Counter(rows[line]["origin"] for line in lines)
            print(f"{ARCH}: {len(lines)} rows: {outcome}", "" if outcome == "hit" else dict(origins))
        self.assertGreater(len(outcomes["hit"]), 0.9 * len(set().union(*outcomes.values())))
        for recipe in recipes:
            command = ["moecheck", "ref", "--case", "hidden=32,intermediate=32,experts=1,top_k=1", "--out", "/dev/null"]
            subprocess.run([*command, "--recipe", recipe], check=True)

    def test_what_aiter_does_not_take_is_declined(self):
        layer = "hidden=512,intermediate=256,experts=8,top_k=2,tokens=64"
        refusals = {
            layer: "no kernel" if ARCH == "gfx950" else "not for gfx942",
            f"{layer},weights=bf16,alpha=1.702,beta=1": "always has a limit",
            f"{layer},weights=fp8_block,activations=fp8_block,glu=geglu_tanh,tokens=1".replace(
                "tokens=64,", ""
            ): "uses erf",
            f"{layer},weights=fp8_channel,activations=fp8_token,glu=geglu": "tanh form",
            "hidden=200,intermediate=72,experts=8,top_k=2,weights=bf16": "multiples of 64",
        }
        for spec, reason in refusals.items():
            with self.subTest(spec), self.assertRaisesRegex(Unsupported, reason):
                one(spec)
        with self.assertRaisesRegex(Unsupported, "same expert"):
            one(f"{layer},weights=bf16", [3, 3])

    def test_masked_routes_and_ranks_reach_the_tuned_row(self):
        layer = "hidden=6144,intermediate=256,top_k=9,tokens=128,weights=fp8_block,activations=fp8_block"
        plain = one(f"{layer},experts=257").dispatch
        self.assertIn("fmoe_", plain)
        self.assertEqual(one(f"{layer},experts=257", [-1, -1, *range(7)]).dispatch, plain)
        self.assertEqual(one(f"{layer},experts=514,ep=2").dispatch, plain)

    def test_the_recipe_follows_the_kernel(self):
        block = "hidden=1024,intermediate=384,experts=64,top_k=2,weights=fp8_block,activations=fp8_block"
        self.assertIn("glu=bf16_truncate" if ARCH == "gfx942" else "glu=bf16,", one(f"{block},tokens=1").recipe)
        self.assertEqual(one(f"{block},tokens=64").recipe, "any")
        if ARCH == "gfx950":
            gpt_oss = "model=gpt-oss-20b,experts=8,tokens=4"
            self.assertIn("split_k=", one(f"{gpt_oss},opt.gate_mode=separated").recipe)
            self.assertEqual(one(f"{gpt_oss},activations=mxfp4").activations, "mxfp4")
            self.assertEqual(one("hidden=512,intermediate=256,experts=8,top_k=2,activations=auto").activations, "mxfp8")


if __name__ == "__main__":
    logging.disable()
    fused_moe = import_aiter(ARCH, UNITS)
    tuned_rows(ARCH, UNITS).to_csv(TABLE, index=False)
    adapter = importlib.import_module("moecheck_adapters.bundled.aiter_ck")
    unittest.main(warnings="ignore")
