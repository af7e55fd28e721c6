"""Triton's code on the emulator gives what torch does. Triton, not this file, decides which lane holds what."""

import unittest

from moecheck_adapters import emulated

emulated.become_gpu()

import torch  # noqa: E402
import triton  # noqa: E402
import triton.language as tl  # noqa: E402
from moecheck_adapters.bundled._formats import dequantize_weights, encode_activations  # noqa: E402
from triton.tools.tensor_descriptor import TensorDescriptor  # noqa: E402

ARCH = emulated.ARCH


def small_integers(*shape, dtype=torch.bfloat16):
    return torch.randint(-4, 5, shape, generator=torch.Generator().manual_seed(sum(shape))).to("cuda", dtype)


@triton.jit
def places(rows: tl.constexpr, columns: tl.constexpr):
    return tl.arange(0, rows)[:, None] * columns + tl.arange(0, columns)


@triton.jit
def product(a, b, out, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    tl.store(out + places(M, N), tl.dot(tl.load(a + places(M, K)), tl.load(b + places(K, N))))


@triton.jit
def scaled_product(a, a_scale, b, b_scale, out, A: tl.constexpr, PACKING: tl.constexpr):
    left, left_scale = tl.load(a + places(32, 256 // PACKING)), tl.load(a_scale + places(32, 8))
    right, right_scale = tl.load(b + places(64, 128)).T, tl.load(b_scale + places(64, 8))
    tl.store(out + places(32, 64), tl.dot_scaled(left, left_scale, A, right, right_scale, "e2m1"))


@triton.jit
def move_tile(source, target):
    target.store([16, 0], source.load([8, 32]) + 1)


@triton.autotune([triton.Config({"VALUE": value}) for value in (3, 5)], key=[])
@triton.jit
def fill_through_table(table, VALUE: tl.constexpr):
    place = tl.program_id(0) + 2 * tl.program_id(1) + 6 * tl.program_id(2)
    tl.store(tl.load(table).to(tl.pointer_type(tl.int32)) + place, VALUE + place)


class Checks(unittest.TestCase):
    def multiplies(self, dtype, m, n, k, **options):
        a, b, out = small_integers(m, k, dtype=dtype), small_integers(k, n, dtype=dtype), torch.empty(m, n).cuda()
        assembly = product[(1,)](a, b, out, m, n, k, **options).asm["amdgcn"]
        self.assertTrue(torch.equal(out, a.float() @ b.float()))
        return assembly

    def test_operands_that_are_transposed_in_lds(self):
        fp8 = torch.float8_e4m3fnuz if ARCH == "gfx942" else torch.float8_e4m3fn
        for dtype in (torch.bfloat16, fp8):
            assembly = self.multiplies(dtype, 32, 64, 128)
            self.assertTrue(ARCH == "gfx942" or "_tr" in assembly)

    @unittest.skipUnless(ARCH == "gfx1250", "it alone has them")
    def test_banks_of_registers(self):
        self.assertIn("s_set_vgpr_msb", self.multiplies(torch.float16, 128, 128, 32, num_warps=1))

    @unittest.skipIf(ARCH == "gfx942", "it has no such instruction")
    def test_scaled_products(self):
        def coded(name, rows):
            sizes = 2.0 ** small_integers(rows, 8, dtype=torch.float32).clamp(-2, 2).repeat_interleave(32, dim=1)
            codes, scales = encode_activations(name, small_integers(rows, 256) * sizes, None)
            return codes, scales, dequantize_weights(name, codes, scales)

        for name, element, packing in (("mxfp8", "e4m3", 1), ("mxfp4", "e2m1", 2)):
            (*a, left), (*b, right), out = coded(name, 32), coded("mxfp4", 64), torch.empty(32, 64)
            self.assertIn("_scale_f32", scaled_product[(1,)](*a, *b, out, element, packing).asm["amdgcn"])
            self.assertTrue(torch.equal(out, left @ right.T))

    def test_a_tile_is_cut_at_its_tensors_edges(self):
        source, whole = small_integers(20, 72), torch.zeros(40, 64, dtype=torch.bfloat16)
        tiles = [TensorDescriptor.from_tensor(tensor, [16, 64]) for tensor in (source, whole[:30, :56])]
        assembly = move_tile[(1,)](*tiles).asm["amdgcn"]
        wanted = torch.zeros_like(whole)
        wanted[16:30, :56] = 1
        wanted[16:28, :40] += source[8:, 32:]
        self.assertTrue(torch.equal(whole, wanted))
        self.assertEqual("tensor_load_to_lds" in assembly, ARCH == "gfx1250")

    def test_a_grid_reaches_a_tensor_that_is_no_argument(self):
        out = torch.arange(24, dtype=torch.int32, device="cuda:0") * 0
        fill_through_table[2, 3, 4](torch.tensor([out.data_ptr()], device="cuda"))
        self.assertEqual(out.tolist(), list(range(3, 27)))


unittest.main()
