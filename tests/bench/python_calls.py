"""The time of assert_moe, and what a thousand calls leave behind. The argument is `moecheck ref`'s seconds."""

import os
import sys
import timeit
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "python"))

import moecheck
import plain
import torch


def resident_kib():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") // 1024


def small_layer():
    given = plain.layer()
    y = plain.moe(**given)
    timeit.timeit(lambda: moecheck.assert_moe(y, **given), number=20)
    memory, files = resident_kib(), len(os.listdir("/proc/self/fd"))
    times = sorted(timeit.repeat(lambda: moecheck.assert_moe(y, **given), number=1, repeat=1000))
    children = sum(len((task / "children").read_text().split()) for task in Path("/proc/self/task").iterdir())
    print(f"assert_moe, 256 x 128, 4 experts, 16 tokens: median {1000 * times[500]:.1f} ms")
    print(
        f"  after 1,000 calls: {resident_kib() - memory:+} KiB, {len(os.listdir('/proc/self/fd')) - files:+} files,",
        end="",
    )
    print(f" {children} children")


def gpt_oss(ref_seconds):
    experts, size = 32, 2880
    given = plain.layer(hidden=32, channels=32, experts=experts, top_k=4) | {"x": torch.randn(16, size).bfloat16()}
    (w1, s1, v1), (w2, s2, v2) = plain.mxfp4(1, 2 * size, size), plain.mxfp4(1, size, size)
    # Every expert is a copy of one, which keeps the output quick to make. moecheck does not know that.
    gate, up = (given["x"].float() @ v1[0].T).chunk(2, dim=1)
    mid = (torch.nn.functional.silu(gate) * up).bfloat16().float()
    y = (mid @ v2[0].T * given["topk_weights"].sum(1, keepdim=True)).bfloat16()
    given |= {name: t.repeat(experts, 1, 1) for name, t in {"w1": w1, "w2": w2, "w1_scale": s1, "w2_scale": s2}.items()}
    seconds = min(timeit.repeat(lambda: moecheck.assert_moe(y, **given), number=1, repeat=4))
    print(
        f"assert_moe, gpt-oss-20b, 16 tokens: {seconds:.3f} s, "
        f"{seconds / ref_seconds:.2f} times moecheck ref's {ref_seconds} s"
    )


small_layer()
gpt_oss(float(sys.argv[1]))
