"""A Gluon kernel for gfx1250 that waits for all of its tensor copies but argv[1]."""

import sys

from moecheck_adapters import emulated

emulated.become_gpu()

import torch  # noqa: E402
from triton.experimental import gluon  # noqa: E402
from triton.experimental.gluon import language as gl  # noqa: E402


@gluon.jit
def copy(source, target, PENDING: gl.constexpr):
    in_lds: gl.constexpr = gl.PaddedSharedLayout.with_identity_for([[32, 4]], [16, 32], [1, 0])
    in_lanes: gl.constexpr = gl.BlockedLayout([1, 4], [4, 8], [4, 1], [1, 0])
    tile = gl.amd.gfx1250.tdm.make_tensor_descriptor(source, (16, 32), (32, 1), (16, 32), in_lds)
    shared = gl.allocate_shared_memory(gl.float32, (16, 32), in_lds)
    gl.amd.gfx1250.tdm.async_load(tile, [0, 0], shared)
    gl.amd.gfx1250.tdm.async_wait(PENDING)
    rows, columns = gl.arange(0, 16, gl.SliceLayout(1, in_lanes)), gl.arange(0, 32, gl.SliceLayout(0, in_lanes))
    gl.store(target + rows[:, None] * 32 + columns[None, :], shared.load(in_lanes))


source, target = torch.arange(512.0), torch.zeros(512)
copy[(1,)](source, target, int(sys.argv[1]))
assert torch.equal(source, target)
