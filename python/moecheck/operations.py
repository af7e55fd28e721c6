"""Each operation's arguments. `assert_…` raises unless the output passes, and `judge_…` returns a Result.

Further keyword arguments are tensors (scales, zero points, biases, smoothing), keys of a case, `recipe`, `layout` and
`strict`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec

from .arrays import Array
from .tensors import Result, judge

Arguments = ParamSpec("Arguments")
Request = tuple[str, dict[str, Array], dict[str, Any]]


def _forms(describe: Callable[Arguments, Request]) -> tuple[Callable[Arguments, None], Callable[Arguments, Result]]:
    @functools.wraps(describe)
    def asserting(*positional: Arguments.args, **named: Arguments.kwargs) -> None:
        __tracebackhide__ = True  # pytest then points at the test's own line
        result = judge(*describe(*positional, **named), with_envelope=False)
        if not result.passed:
            raise AssertionError(str(result))

    @functools.wraps(describe)
    def judging(*positional: Arguments.args, **named: Arguments.kwargs) -> Result:
        return judge(*describe(*positional, **named), with_envelope=True)

    return asserting, judging


def _moe(y: Array, *, x: Array, w1: Array, w2: Array, topk_ids: Array, topk_weights: Array, **more: Any) -> Request:
    """The layer. x and y are [T,H]; w1 is [E,2I,H], gates and then ups; w2 is [E,H,I]."""
    return "moe", {"y": y, "x": x, "w1": w1, "w2": w2, "topk_ids": topk_ids, "topk_weights": topk_weights}, more


def _stage1(y: Array, *, x: Array, w1: Array, topk_ids: Array, **more: Any) -> Request:
    """GEMM 1 and the GLU. y is [T,k,I]; if it is quantised, give y_scale."""
    return "stage1", {"y": y, "x": x, "w1": w1, "topk_ids": topk_ids}, more


def _stage2(y: Array, *, x: Array, w2: Array, topk_ids: Array, topk_weights: Array, **more: Any) -> Request:
    """GEMM 2 and the weighted sum. x is [T,k,I], and y is [T,H]."""
    return "stage2", {"y": y, "x": x, "w2": w2, "topk_ids": topk_ids, "topk_weights": topk_weights}, more


def _gemm(c: Array, *, a: Array, b: Array, **more: Any) -> Request:
    """c = a·bᵀ + bias, with b [N,K]. For a grouped one, b is [E,N,K] and expert_ids gives each row's."""
    return "gemm", {"c": c, "a": a, "b": b}, more


def _quantized(codes: Array, scales: Array, *, x: Array, **more: Any) -> Request:
    """A quantiser of the rows of x."""
    return "quantize", {"codes": codes, "scales": scales, "x": x}, more


def _topk(ids: Array, weights: Array, *, logits: Array, **more: Any) -> Request:
    """A router: softmax, not renormalised, unless `scoring` and `renormalize` say otherwise."""
    return "route", {"ids": ids, "weights": weights, "logits": logits}, more


def _sorted(
    sorted_ids: Array,
    sorted_expert_ids: Array,
    num_valid_ids: Array,
    *,
    topk_ids: Array,
    experts: int,
    sort_block: int,
    **more: Any,
) -> Request:
    """aiter's moe_sorting or vLLM's moe_align_block_size. With sorted_weights, give topk_weights."""
    lists = {"sorted_ids": sorted_ids, "sorted_expert_ids": sorted_expert_ids, "num_valid_ids": num_valid_ids}
    return "sort", lists | {"topk_ids": topk_ids}, more | {"experts": experts, "sort_block": sort_block}


assert_moe, judge_moe = _forms(_moe)
assert_stage1, judge_stage1 = _forms(_stage1)
assert_stage2, judge_stage2 = _forms(_stage2)
assert_gemm, judge_gemm = _forms(_gemm)
assert_quantized, judge_quantized = _forms(_quantized)
assert_topk, judge_topk = _forms(_topk)
assert_sorted, judge_sorted = _forms(_sorted)
