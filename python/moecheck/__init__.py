"""Holds mixture-of-experts kernels, and their stages, to moecheck's reference. docs/python.md is the manual.

    moecheck.assert_moe(y, x=x, w1=w1, w2=w2, topk_ids=ids, topk_weights=weights)

The `moecheck` program does all the judging.
"""

from .operations import (
    assert_gemm,
    assert_moe,
    assert_quantized,
    assert_sorted,
    assert_stage1,
    assert_stage2,
    assert_topk,
    judge_gemm,
    judge_moe,
    judge_quantized,
    judge_sorted,
    judge_stage1,
    judge_stage2,
    judge_topk,
)
from .program import Row
from .suites import check
from .tensors import Result

__all__ = [
    "Result",
    "Row",
    "assert_gemm",
    "assert_moe",
    "assert_quantized",
    "assert_sorted",
    "assert_stage1",
    "assert_stage2",
    "assert_topk",
    "check",
    "judge_gemm",
    "judge_moe",
    "judge_quantized",
    "judge_sorted",
    "judge_stage1",
    "judge_stage2",
    "judge_topk",
]
