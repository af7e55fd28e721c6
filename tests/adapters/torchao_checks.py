"""`moecheck quantize` gives torchao's bits in every format, and the torch adapter reads them as torchao does.

The adapter passes `run` in every format, which ties the reference and the protocol to the same values.
"""

import itertools
import subprocess
import unittest
from pathlib import Path

import torch
from moecheck_adapters.bundled._formats import WEIGHTS, dequantize_weights
from moecheck_adapters.wire import Message, read_message, write_message
from torchao.prototype.mx_formats import mx_tensor, nvfp4_tensor
from torchao.prototype.mx_formats.config import ScaleCalculationMode
from torchao.quantization import quant_primitives as affine

ROWS, COLUMNS = 256, 384
MX = {"mxfp4": torch.float4_e2m1fn_x2, "mxfp8": torch.float8_e4m3fn, "mxfp6_e2m3": "fp6_e2m3", "mxfp6_e3m2": "fp6_e3m2"}
# The range of the codes, and the block that shares a scale.
INTEGERS = {
    "int8_tensor": (-127, 127, (ROWS, COLUMNS)),
    "int8_channel": (-127, 127, (1, COLUMNS)),
    "int8_token": (-127, 127, (1, COLUMNS)),
    "int8_block": (-127, 127, (1, 128)),
    "int8_block --block=128x128": (-127, 127, (128, 128)),
    "int8_g32": (-127, 127, (1, 32)),
    "int4_channel": (-7, 7, (1, COLUMNS)),
    **{f"int4_g{group}": (-7, 7, (1, group)) for group in (32, 64, 128)},
    **{f"uint4_g{group}": (0, 15, (1, group)) for group in (32, 64, 128)},
}
HALVES = {"bf16": torch.bfloat16, "fp16": torch.float16}


def sample():
    """Heavy tails, with rows and blocks of very different sizes."""
    torch.manual_seed(1)
    sizes = 2 ** (-10 * torch.rand(ROWS, 1) - 6 * torch.rand(ROWS, COLUMNS // 16).repeat_interleave(16, dim=1))
    return 50 * torch.randn(ROWS, COLUMNS) * torch.randn(ROWS, COLUMNS).exp() * sizes


def quantize(values, name, *flags):
    with Path("in.safetensors").open("wb") as file:
        write_message(file, Message({}, {"input": values}))
    subprocess.run(["moecheck", "quantize", "--format", name, *flags, "in.safetensors", "out.safetensors"], check=True)
    with Path("out.safetensors").open("rb") as file:
        return read_message(file).tensors


def packed(codes, bits):
    """torchao leaves these one to a byte."""
    stream = (codes.view(torch.uint8)[..., None] >> torch.arange(bits) & 1).reshape(len(codes), -1, 8)
    return (stream << torch.arange(8)).sum(-1).to(torch.uint8)


class AgainstTorchao(unittest.TestCase):
    def same_bits(self, ours, theirs):
        ours, theirs = (tensor.contiguous().flatten().view(torch.uint8) for tensor in (ours, theirs))
        self.assertEqual(len(ours), len(theirs))
        self.assertEqual(int((ours != theirs).sum()), 0)

    def test_no_format_is_left_out(self):
        for table in ("weights", "activations"):
            lines = subprocess.check_output(["moecheck", "list", table], text=True).splitlines()
            # The conformance vectors cover FP8.
            names = {line.split()[0] for line in lines if not line.startswith(("fp8_", "auto"))}
            self.assertLessEqual(names, {*MX, *INTEGERS, *HALVES, "nvfp4"})

    def test_mx(self):
        values = sample().bfloat16()  # which has many ties
        for name, rule in itertools.product(MX, ("floor", "rceil", "even", "ceil")):
            with self.subTest(name=name, rule=rule):
                scales, codes = mx_tensor.to_mx(values, MX[name], 32, ScaleCalculationMode(rule))
                ours = quantize(values, name, "--rule", rule)
                self.same_bits(ours["scales"], scales)
                self.same_bits(ours["codes"], packed(codes, 6) if "fp6" in name else codes)
                read = dequantize_weights(name, codes if name == "mxfp8" else ours["codes"], ours["scales"])
                self.same_bits(read, mx_tensor.to_dtype(codes, scales, MX[name], 32, torch.float32))

    def test_nvfp4(self):
        for values, static in itertools.product((sample(), sample().bfloat16()), (None, 0.03125)):
            with self.subTest(dtype=values.dtype, static=static):
                whole = torch.tensor(static) if static else nvfp4_tensor.per_tensor_amax_to_scale(values.abs().max())
                theirs = nvfp4_tensor.NVFP4Tensor.to_nvfp4(values, per_tensor_scale=whole)
                ours = quantize(values, "nvfp4", *([f"--scale={static}"] if static else []))
                self.same_bits(ours["tensor_scale"], whole)
                self.same_bits(ours["scales"], theirs.scale)
                self.same_bits(ours["codes"], theirs.qdata)
                scales = ours["scales"].view(torch.float8_e4m3fn)
                read = dequantize_weights("nvfp4", ours["codes"], scales, None, ours["tensor_scale"])
                self.same_bits(read, theirs.dequantize(torch.float32))

    def test_integers(self):
        values = sample()  # which has no ties: torchao multiplies by a reciprocal, and moecheck divides
        for case, (least, most, block) in INTEGERS.items():
            with self.subTest(case):
                name, *flags = case.split()
                mapping = affine.MappingType.SYMMETRIC if least else affine.MappingType.ASYMMETRIC
                scales, zeros = affine.choose_qparams_affine(values, mapping, block, torch.int8, least, most, eps=1e-30)
                codes = affine.quantize_affine(values, block, scales, zeros, torch.int8, least, most)
                ours = quantize(values, name, *flags)
                self.same_bits(ours["scales"], scales)
                self.same_bits(ours["codes"], packed(codes, 4) if most < 16 else codes)
                self.same_bits(ours.get("zeros", torch.zeros_like(zeros, dtype=torch.int8)), zeros.to(torch.int8))
                if name in WEIGHTS and WEIGHTS[name].rows in (block[0], 0):
                    read = dequantize_weights(name, ours["codes"], torch.atleast_2d(ours["scales"]), ours.get("zeros"))
                    self.same_bits(read, affine.dequantize_affine(codes, block, scales, zeros, torch.int8, least, most))

    def test_halves(self):
        values = sample() * 2 ** torch.randint(-20, 20, (ROWS, 1)).float()  # from fp16's subnormals to its overflow
        for name, dtype in HALVES.items():
            self.same_bits(quantize(values, name)["codes"], values.to(dtype))


if __name__ == "__main__":
    unittest.main()
