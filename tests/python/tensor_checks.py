"""The assert_… and judge_… functions, on right outputs, on wrong ones and on bad arguments."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import moecheck
import numpy as np
import plain
import pytest
import torch


def without(tensors, *names):
    return {name: tensor for name, tensor in tensors.items() if name not in names}


def passes_and_a_gain_fails(assertion, output, *more, **arguments):
    assertion(output, *more, **arguments)
    with pytest.raises(AssertionError):
        assertion((output.float() * 1.01).to(output.dtype), *more, **arguments)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_layer_and_stages(dtype):
    given = plain.layer(dtype=dtype)
    passes_and_a_gain_fails(moecheck.assert_moe, plain.moe(**given), **given)
    first = without(given, "w2", "topk_weights")
    mid = plain.stage1(**first).to(dtype)
    passes_and_a_gain_fails(moecheck.assert_stage1, mid, **first)
    second = without(given, "w1") | {"x": mid}
    passes_and_a_gain_fails(moecheck.assert_stage2, plain.stage2(**second).to(dtype), **second)


def test_a_gain_shows_in_a_few_tokens():
    given = plain.layer(tokens=4)
    passes_and_a_gain_fails(moecheck.assert_moe, plain.moe(**given), **given)
    first = without(plain.layer(tokens=1), "w2", "topk_weights")
    passes_and_a_gain_fails(moecheck.assert_stage1, plain.stage1(**first).bfloat16(), **first)
    a, b = first["x"], first["w1"][0]
    passes_and_a_gain_fails(moecheck.assert_gemm, a @ b.T, a=a, b=b)


def test_eager_bf16_stage1_needs_no_recipe():
    given = without(plain.layer(), "w2", "topk_weights")
    gate, up = torch.einsum("th,tknh->tkn", given["x"], given["w1"][given["topk_ids"]]).chunk(2, dim=2)
    passes_and_a_gain_fails(moecheck.assert_stage1, gate * torch.sigmoid(gate) * up, **given)


def test_a_failure_names_the_fault():
    given = plain.layer()
    swapped = given | {"w1": given["w1"].roll(128, dims=1)}
    with pytest.raises(AssertionError, match="gate-up-swap"):
        moecheck.assert_moe(plain.moe(**swapped), **given)


def test_no_verdict_is_no_pass():
    given = plain.layer() | {"x": torch.zeros(16, 256, dtype=torch.bfloat16)}
    with pytest.raises(AssertionError, match="no verdict"):
        moecheck.assert_moe(plain.moe(**given), **given)


def test_the_envelope_holds_the_output():
    given = plain.layer()
    y = plain.moe(**given)
    result = moecheck.judge_moe(y, **given)
    assert result.passed and result.row["elements"] == y.numel()
    assert ((result.lo <= y) & (y <= result.hi)).all() and (result.hi - result.lo).mean() < 0.02 * y.abs().mean()
    y[3, 5] += 1
    result = moecheck.judge_moe(y, **given)
    assert not result and (result.mismatches[0]["token"], result.mismatches[0]["column"]) == (3, 5)


def test_numpy_and_strides():
    given = plain.layer()
    y = plain.moe(**given)
    arrays = {name: np.asfortranarray((t.float() if t.is_floating_point() else t).numpy()) for name, t in given.items()}
    assert isinstance(moecheck.judge_moe(y.float().numpy(), **arrays).lo, np.ndarray)
    moecheck.assert_moe(y.float().numpy(), **arrays, alpha=np.float32(1))
    strided = {name: t.mT.contiguous().mT for name, t in given.items()}
    moecheck.assert_moe(y.repeat(1, 2)[:, :256], **strided | {"w2": torch.nn.Parameter(given["w2"])})


def test_one_rank_of_two():
    given = plain.layer()
    ids = given["topk_ids"]
    y = plain.moe(**given | {"topk_ids": torch.where(ids >= 2, ids, -1)})
    share = given | {"w1": given["w1"][2:], "w2": given["w2"][2:]}
    passes_and_a_gain_fails(moecheck.assert_moe, y, **share, ep=2, rank=1)
    mid = plain.stage1(given["x"], given["w1"], ids).bfloat16().masked_fill((ids < 2)[..., None], torch.nan)
    moecheck.assert_stage1(mid, **without(share, "w2", "topk_weights"), ep=2, rank=1)
    assert moecheck.judge_stage2(y, **without(share, "w1") | {"x": mid}, ep=2, rank=1).row["elements"] == y.numel()


def test_mxfp4_is_inferred_and_a_layout_undone():
    given = plain.layer()
    (w1, s1, v1), (w2, s2, v2) = plain.mxfp4(4, 256, 256), plain.mxfp4(4, 256, 128)
    y = plain.moe(**given | {"w1": v1, "w2": v2})
    coded = given | {"w1": w1, "w2": w2, "w1_scale": s1, "w2_scale": s2}
    assert "weights=mxfp4" in moecheck.judge_moe(y, **coded).row["spec"]
    passes_and_a_gain_fails(moecheck.assert_moe, y, **coded)

    def shuffle(w):
        return w.unflatten(1, (-1, 16)).unflatten(3, (-1, 16)).transpose(2, 3).reshape(w.shape)

    def interleave(w):
        return w.unflatten(1, (2, -1)).transpose(1, 2).flatten(1, 2)

    arranged = coded | {"w1": shuffle(interleave(w1)), "w2": shuffle(w2), "w1_scale": interleave(s1)}
    moecheck.assert_moe(y, **arranged, layout=["gate_up_interleave", "ck_weight_16x16"])
    assert not moecheck.judge_moe(y, **arranged, layout="ck_weight_16x16")


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e4m3fnuz])
def test_gemm_of_quantised_inputs(dtype):
    torch.manual_seed(0)
    (a, a_scale, a_values), (b, b_scale, b_values) = (plain.fp8(torch.randn(n, 384), dtype) for n in (33, 200))
    bias = torch.randn(200)
    c = (a_values @ b_values.T + bias).bfloat16()
    passes_and_a_gain_fails(moecheck.assert_gemm, c, a=a, b=b, a_scale=a_scale, b_scale=b_scale, bias=bias)


def test_large_weights_are_read_where_they_lie():
    torch.manual_seed(0)
    a, b = torch.randn(24, 1024).half(), torch.randn(1024, 2100).half().T
    passes_and_a_gain_fails(moecheck.assert_gemm, a.float() @ b.float().T, a=a, b=b)
    passes_and_a_gain_fails(moecheck.assert_gemm, a.float() @ b.float().T, a=a, b=b.numpy(), recipe="tile=256")


def test_grouped_gemm():
    torch.manual_seed(0)
    a, b, ids = torch.randn(40, 96).half(), torch.randn(3, 72, 96).half(), torch.arange(40) % 3
    c = torch.einsum("mk,mnk->mn", a.float(), b.float()[ids])
    passes_and_a_gain_fails(moecheck.assert_gemm, c, a=a, b=b, expert_ids=ids)
    passes_and_a_gain_fails(moecheck.assert_gemm, a @ b[0].T, a=a, b=b[0])


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e4m3fnuz])
@pytest.mark.parametrize("block", [None, 128])
def test_quantiser(dtype, block):
    x = plain.layer()["x"]
    codes, scales, _ = plain.fp8(x, dtype, block)
    moecheck.assert_quantized(codes, scales, x=x)
    assert not moecheck.judge_quantized(codes, scales * 1.01, x=x)
    codes.view(torch.uint8)[2, 7] ^= 2
    assert not moecheck.judge_quantized(codes, scales, x=x)


def test_static_scale_may_be_a_number():
    x = plain.layer()["x"]
    codes = (x.float() / 0.03).to(torch.float8_e4m3fn)
    moecheck.assert_quantized(codes, torch.tensor(0.03), x=x, x_scale=0.03)
    assert not moecheck.judge_quantized(codes, torch.tensor(0.03), x=x)


def test_stage1_may_quantise_its_output():
    given = without(plain.layer(channels=256), "w2", "topk_weights")
    x, x_scale, values = plain.fp8(given["x"], block=128)
    y, y_scale, _ = plain.fp8(plain.stage1(**given | {"x": values}), block=128)
    given |= {"x": x, "x_scale": x_scale}
    moecheck.assert_stage1(y, y_scale=y_scale, **given)
    assert not moecheck.judge_stage1(y, y_scale=y_scale * 1.01, **given)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("renormalize", [False, True])
def test_router(dtype, renormalize):
    torch.manual_seed(0)
    logits = torch.randn(64, 32).to(dtype)
    weights, ids = logits.softmax(1).topk(4)
    weights = weights / weights.sum(1, keepdim=True) if renormalize else weights
    moecheck.assert_topk(ids.flip(1).short(), weights.flip(1), logits=logits, renormalize=renormalize)
    assert not moecheck.judge_topk(ids, weights * 1.01, logits=logits, renormalize=renormalize)
    assert not moecheck.judge_topk(ids, weights, logits=logits, renormalize=not renormalize)
    assert not moecheck.judge_topk(ids.flip(1), weights, logits=logits, renormalize=renormalize)


def test_router_ties_and_padding():
    logits = torch.tensor([[1.0, 3, 1, 0], [-torch.inf] * 4])

    def judged(ids):
        ids = torch.tensor(ids)
        return moecheck.judge_topk(ids, logits.softmax(1).gather(1, ids.clamp(0, 3)), logits=logits)

    assert judged([[1, 0], [0, 0]]) and judged([[2, 1], [-1, 3]])
    assert "does not get expert 0" in str(judged([[1, 3], [0, 1]]))
    assert "expert 1 twice" in str(judged([[1, 1], [0, 1]]))
    assert "gets expert 127" in str(judged([[1, 0], [127, 0]]))


def test_grouped_router():
    logits, bias = torch.tensor([[3.0, -9, 2, 1, 0, 0.5, -1, -2]]), torch.zeros(8)

    def judged(ids, kept_groups, **more):
        ids = torch.tensor([ids])
        keys = {"scoring": "sigmoid", "expert_groups": 4, "kept_groups": kept_groups}
        return moecheck.judge_topk(ids, logits.sigmoid().gather(1, ids), logits=logits, **keys, **more).passed

    assert judged([0, 1], 1) and not judged([2, 3], 1) and not judged([0, 2], 1)
    assert judged([0, 2], 2) and not judged([2, 3], 2) and not judged([0, 1], 2)
    # With a bias, a group counts as its best two.
    assert judged([2, 3], 2, selection_bias=bias) and not judged([0, 2], 2, selection_bias=bias)
    assert judged([0, 2], 3, selection_bias=bias) and not judged([2, 3], 3, selection_bias=bias)


def test_sort():
    given = plain.layer(tokens=40, experts=6)
    routes = {"topk_ids": given["topk_ids"], "topk_weights": given["topk_weights"], "experts": 6, "sort_block": 16}
    entries, owners, counts, weights = plain.moe_sorting(given["topk_ids"], given["topk_weights"], 6, 16)

    def judged(entries=entries, owners=owners, counts=counts, weights=weights):
        return moecheck.judge_sorted(entries, owners, counts, sorted_weights=weights, **routes)

    flat = torch.where(entries >> 24 == 2, 80, (entries & 0xFFFFFF) * 2 + (entries >> 24))
    assert judged() and judged(flat) and judged(entries.flip(0), owners.flip(0), weights=weights.flip(0))
    assert "lies in a block" in str(judged(owners=owners.roll(1)))
    assert "has the weight" in str(judged(weights=weights * 1.01))
    assert "in no block" in str(judged(counts=counts - torch.tensor([16, 0])))
    assert "listed twice" in str(judged(torch.cat([entries[:1], entries[:1], entries[2:]])))
    assert "more than the lists hold" in str(judged(counts=counts + torch.tensor([16, 0])))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda t: {"w2": t["w2"].mT}, "w2"),
        (lambda t: {"w1": t["w1"].mT[:, :, :100]}, "w1"),
        (lambda t: {"x": t["x"][:5]}, "'x'"),
        (lambda t: {"x": t["x"].half()}, "'x'"),
        (lambda t: {"x": torch.randn(16, 256)}, "'x'.*not exact"),
        (lambda t: {"x": [1.0]}, "x is a list"),
        (lambda t: {"topk_ids": t["topk_ids"] + 3}, "topk_ids"),
        (lambda t: {"topk_ids": t["topk_weights"]}, "topk_ids"),
        (lambda t: {"topk_weights": t["topk_weights"][:, :1]}, "topk_weights"),
        (lambda t: {"w1": t["w1"].to(torch.float8_e4m3fn)}, "w1.*no scales"),
        (lambda t: {"w1": t["w1"].to(torch.float8_e5m2)}, "w1 is float8_e5m2"),
        (lambda t: {"b1": torch.zeros(4, 7)}, "b1"),
        (lambda t: {"w1_scales": torch.ones(4)}, "w1_scales"),
        (lambda t: {"alfa": 2}, "alfa"),
        (lambda t: {"limit": -1}, "limit"),
        (lambda t: {"hidden": 64}, "hidden"),
        (lambda t: {"ep": 2}, "rank"),
        (lambda t: {"activations": "fp8_static"}, "x_scale"),
        (lambda t: {"recipe": "glu=wide"}, "recipe"),
        (lambda t: {"layout": "zigzag"}, "layout"),
    ],
)
def test_bad_arguments_are_named(change, named):
    given = plain.layer()
    with pytest.raises(ValueError, match=named):
        moecheck.assert_moe(plain.moe(**given), **given | change(given))


def children(pid):
    return [child for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()]


def test_calls_leave_nothing_behind():
    given = plain.layer()
    y = plain.moe(**given)
    before = os.listdir("/proc/self/fd")
    for output in (y, -y):
        moecheck.judge_moe(output, **given)
    assert os.listdir("/proc/self/fd") == before and not children(os.getpid())


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_test_leaves_no_child(stop):
    script = "import moecheck, numpy\na = numpy.ones((4096, 2048), 'f2')\n"
    script += "while True: moecheck.judge_gemm(a, a=a, b=a[:2048])"
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.DEVNULL) as test:
        while not (found := children(test.pid)) or "libopenblas" not in Path(f"/proc/{found[0]}/maps").read_text():
            assert test.poll() is None
            time.sleep(0.01)
        time.sleep(0.1)
        os.kill(int(found[0]), signal.SIGSTOP)  # so that it cannot simply finish
        test.send_signal(stop)
    status = Path(f"/proc/{found[0]}/status")
    for _ in range(500):
        if not status.exists() or "zombie" in status.read_text():
            return
        time.sleep(0.01)
    os.kill(int(found[0]), signal.SIGKILL)
    pytest.fail("the child is still there")
