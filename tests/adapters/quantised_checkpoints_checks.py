"""Checkpoints in each packing give the values that their writer dequantises, in `ref`, `judge` and `run`."""

import itertools
import json
import subprocess
import tempfile
import unittest
from pathlib import Path

import torch
from compressed_tensors import compressors, quantization
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from safetensors.torch import load_file, save_file

HIDDEN, INNER, EXPERTS, TOKENS = 256, 256, 2, 8
SHAPES = {"gate_proj": (INNER, HIDDEN), "up_proj": (INNER, HIDDEN), "down_proj": (HIDDEN, INNER)}
CONFIG = {"model_type": "qwen3_moe", "hidden_size": HIDDEN, "moe_intermediate_size": INNER, "num_experts": EXPERTS}
AWQ_ORDER = [0, 2, 4, 6, 1, 3, 5, 7]


def compressed(compressor, **arguments):
    """A writer: from a weight to its tensors and the values that they stand for. And its quantization_config."""
    args = quantization.QuantizationArgs(**arguments)
    scheme = quantization.QuantizationScheme(targets=["Linear"], weights=args)

    def write(weight):
        groups = weight.unflatten(1, (-1, args.group_size or weight.shape[1]))
        state = {"weight": weight}
        if args.strategy == "tensor_group":
            state["weight_global_scale"] = generate_gparam(weight.min(), weight.max())
        scale, zero = calculate_qparams(groups.amin(2), groups.amax(2), args, state.get("weight_global_scale"))
        tensors = compressor.compress(state | {"weight_scale": scale, "weight_zero_point": zero}, scheme)
        whole = state.get("weight_global_scale")
        return tensors, quantization.fake_quantize(weight, scale, zero, args, global_scale=whole)

    return write, {"quant_method": "compressed-tensors", "config_groups": {"0": scheme.model_dump(mode="json")}}


def nvfp4():
    fp8 = torch.float8_e4m3fn
    options = {"strategy": "tensor_group", "group_size": 16, "scale_dtype": fp8, "zp_dtype": fp8}
    return compressed(compressors.NVFP4PackedCompressor, num_bits=4, type="float", **options)


def modelopt():
    def write(weight):
        tensors, values = nvfp4()[0](weight)
        scales = {"weight_scale": tensors["weight_scale"], "weight_scale_2": 1 / tensors["weight_global_scale"][0]}
        return {"weight": tensors["weight_packed"], **scales}, values

    return write, {"quant_method": "modelopt", "quant_algo": "W4A16_NVFP4"}


def words(codes, order=range(8)):
    """Packs along the last dimension."""
    return (codes.unflatten(-1, (-1, 8))[..., list(order)] << 4 * torch.arange(8)).sum(-1).int()


def qweight(method, *, symmetric=False, **config):
    def write(weight):
        rows, columns = weight.shape
        codes, scales = torch.randint(16, (rows, columns)), (torch.rand(rows, columns // 64) / 50).half()
        zeros = torch.full(scales.shape, 8) if symmetric else torch.randint(1, 16, scales.shape)
        values = (codes - zeros.repeat_interleave(64, 1)) * scales.float().repeat_interleave(64, 1)
        if method == "awq":
            return {
                "qweight": words(codes.T, AWQ_ORDER),
                "qzeros": words(zeros.T, AWQ_ORDER),
                "scales": scales.T,
            }, values
        groups = torch.arange(columns, dtype=torch.int32) // 64
        tensors = {"qweight": words(codes).T, "qzeros": words(zeros.T - int("checkpoint_format" not in config))}
        return tensors | {"scales": scales.T, "g_idx": groups.flip(0) if "desc_act" in config else groups}, values

    return write, {"quant_method": method, "bits": 4, "group_size": 64, "sym": symmetric, **config}


def packed(**arguments):
    return compressed(compressors.PackedQuantizationCompressor, **arguments)


WRITERS = [
    ("int4_g32", packed(num_bits=4, strategy="group", group_size=32)),
    ("uint4_g128", packed(num_bits=4, strategy="group", group_size=128, symmetric=False)),
    ("int4_channel", packed(num_bits=4, strategy="channel")),
    ("int8_channel", packed(num_bits=8, strategy="channel")),
    ("int8_channel", compressed(compressors.IntQuantizationCompressor, num_bits=8, strategy="channel")),
    ("nvfp4", nvfp4()),
    ("nvfp4", modelopt()),
    ("uint4_g64", qweight("awq")),
    ("uint4_g64", qweight("gptq")),
    ("uint4_g64", qweight("gptq", checkpoint_format="gptq_v2")),
    ("int4_g64", qweight("gptq", symmetric=True)),
    ("fp16", (lambda weight: ({"weight": weight.half()}, weight.half().float()), None)),
]


class Checkpoints(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        torch.manual_seed(0)
        self.inputs = {"topk_ids": torch.arange(EXPERTS).repeat(TOKENS, 1), "topk_weights": torch.rand(TOKENS, EXPERTS)}

    def moecheck(self, status, command, *arguments):
        line = ["moecheck", command, "--checkpoint=.", "--layer=0", *arguments]
        done = subprocess.run(line, cwd=self.folder, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done.stdout + done.stderr

    def save(self, write, quantisation):
        """Returns the weights' values."""
        tensors, values = {}, {}
        for expert, name in itertools.product(range(EXPERTS), SHAPES):
            own, values[expert, name] = write(torch.randn(SHAPES[name]) * (0.05 + torch.rand(1) / 20))
            stem = f"model.layers.0.mlp.experts.{expert}.{name}"
            tensors |= {f"{stem}.{key}": tensor.contiguous() for key, tensor in own.items()}
        save_file(tensors, self.folder / "model.safetensors")
        config = CONFIG | {"num_experts_per_tok": EXPERTS, "quantization_config": quantisation}
        (self.folder / "config.json").write_text(json.dumps(config))
        return values

    def layer(self, values, x, middle):
        y = 0
        for expert in range(EXPERTS):
            gate, up, down = (values[expert, name].double() for name in SHAPES)
            glu = torch.nn.functional.silu(x.double() @ gate.T) * (x.double() @ up.T)
            y += self.inputs["topk_weights"][:, expert, None] * (glu.to(middle).double() @ down.T)
        return y

    def test_each_writer(self):
        for number, (name, writer) in enumerate(WRITERS):
            with self.subTest(name, number=number):
                values = self.save(*writer)
                for dtype in (torch.bfloat16, torch.float16):
                    x = torch.randn(TOKENS, HIDDEN).to(dtype)
                    right = self.layer(values, x, dtype)
                    for file, y in (("right", right), ("wrong", right * 1.02)):
                        save_file(self.inputs | {"x": x, "y": y.to(dtype)}, self.folder / file)
                    self.moecheck(0, "judge", "--input=right")
                    self.moecheck(1, "judge", "--input=wrong")
                self.moecheck(0, "ref", "--input=right", "--recipe=exact", "--out=out")
                error = load_file(self.folder / "out")["y"] - self.layer(values, x, torch.float64)
                self.assertLess(float(error.norm() / right.norm()), 1e-6)
                if number % 3 == 0 or name == "uint4_g128":  # each starts torch again
                    self.moecheck(0, "run", "--kernel=torch", "--case=tp=2,rank=1,data=normal", f"--out=run{number}")
                    self.assertIn(f"weights={name},", (self.folder / f"run{number}/results.csv").read_text())

    def test_reordered_columns_are_refused(self):
        self.save(*qweight("gptq", desc_act=True))
        self.assertIn("reorders the columns", self.moecheck(2, "judge", "--input=none"))


if __name__ == "__main__":
    unittest.main()
