"""Every MoE type in transformers, as a config and as a checkpoint, against transformers' own tensors and arithmetic."""

import subprocess
import tempfile
import unittest
from pathlib import Path

import torch
import transformers
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from transformers_blocks import moe_folders, saved_block

TOKENS = 24
# Why a config alone gives no case; the message must say this.
CONFIG_REFUSED = {
    "doge": "single neurons",
    "ernie4_5_vl_moe": "key 'moe_intermediate_size' lists several values",
    "nllb_moe": "give the key intermediate",
    "switch_transformers": "give the key top_k",
    "vitpose_backbone": "give the key intermediate",
}
# Why a checkpoint gives no layer, besides.
CHECKPOINT_REFUSED = {"inkling": "shared_experts.down_proj"}
# Their experts' results are normalised, which no fused kernel here does.
NORMALISED = {"ergo", "muse_spark"}


def moecheck(*arguments):
    return subprocess.run(["moecheck", *map(str, arguments)], capture_output=True, text=True, check=False)


def first(value):
    return value[0] if isinstance(value, tuple) else value


def shapes_in(experts):
    """The sizes of each weight, whether it is stacked or one of a list."""
    return {tuple(sorted(weight.shape[-2:])) for weight in experts.parameters() if weight.dim() > 1}


class EveryType(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def reference(self, block, inputs):
        save_file(inputs, self.folder / "in")
        options = ("--layer", block.layer, "--input", self.folder / "in", "--recipe", "exact")
        return moecheck("ref", "--checkpoint", self.folder / "model", *options, "--out", self.folder / "out")

    def assert_output(self, expected):
        ours = load_file(self.folder / "out")["y"]
        self.assertLess(float((ours - expected).norm() / ours.norm()), 1e-5)

    def check_config(self, name):
        """Returns the case's keys."""
        case = f"model={self.folder / 'model'},tokens=1"
        done = moecheck("ref", "--case", case, "--out", self.folder / "out")
        if name in CONFIG_REFUSED:
            self.assertIn(CONFIG_REFUSED[name], done.stderr)
            return None
        self.assertEqual(done.returncode, 0, done.stderr)
        with safe_open(self.folder / "out", "pt") as file:
            return dict(item.split("=") for item in file.metadata()["spec"].split(","))

    def check_experts_alone(self, block, x, top_k, experts):
        ids = torch.stack([torch.randperm(experts)[:top_k] for _ in range(TOKENS)])
        weights = torch.rand(TOKENS, top_k)
        done = self.reference(block, {"x": x, "topk_ids": ids, "topk_weights": weights})
        self.assertEqual(done.returncode, 0, done.stderr)
        expected = block.module.experts(x, ids, weights)
        shared = [child for name, child in block.module.named_children() if name.startswith("shared_expert")]
        self.assert_output(expected + sum(child(x) for child in shared))

    def check_type(self, name):
        """Returns how much of the type was seen to agree."""
        block = saved_block(name, self.folder / "model")
        keys = self.check_config(name)
        if not keys:
            return "refused"
        hidden, inner, shared = (int(keys[key]) for key in ("hidden", "intermediate", "shared"))
        self.assertEqual((int(keys["experts"]) - shared, int(keys["top_k"]) - shared), (16, 1 if name == "zaya" else 3))
        x = torch.randn(TOKENS, hidden).bfloat16().float()
        done = self.reference(block, {"x": x})
        if name in CHECKPOINT_REFUSED or name in NORMALISED:
            self.assertIn(tuple(sorted((hidden, inner))), shapes_in(block.module.experts))
            self.assertIn(CHECKPOINT_REFUSED.get(name, ""), done.stderr)
            return "sizes"
        if "does not know this model's router" in done.stderr:
            self.check_experts_alone(block, x, int(keys["top_k"]) - shared, 16)
            return "experts"
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assert_output(first(block.module(x[None])).reshape(x.shape) + (block.beside(x) if block.beside else 0))
        return "experts and router"

    @torch.no_grad()
    def test_types(self):
        transformers.logging.set_verbosity_error()
        seen = {}
        for name in moe_folders():
            with self.subTest(name):
                seen.setdefault(self.check_type(name), []).append(name)
        for outcome, names in seen.items():
            print(f"{outcome}: {len(names)}: {' '.join(names)}")
        self.assertLess(len(seen["refused"]), sum(map(len, seen.values())) / 10)


if __name__ == "__main__":
    unittest.main()
