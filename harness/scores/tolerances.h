/* The checks that kernel test suites use today, each as its source defines it, to set beside the envelope. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef enum {
    /* Cosine similarity of at least 0.99. */
    TOLERANCE_COSINE,
    /* aiter's op_tests/test_moe_2stage.py: no NaN, and either allclose throughout or 1 − 2·x·y / (x·x + y·y) ≤ 0.01. */
    TOLERANCE_AITER_COSINE,
    /* assert_close of triton_kernels/testing.py: errors over max(RMS, |expected|) are at most 2e-2, and 4e-3 in RMS. */
    TOLERANCE_TRITON,
    /* The same with 0.4 and 0.04, as aiter's test_moe_gemm_a8w4.py has it for static FP8. */
    TOLERANCE_AITER_FP8,
    /* aiter's checkAllclose(expected, got): at most 5% of elements differ by more than 0.01 + 0.01·|got|. */
    TOLERANCE_ALLCLOSE,
    TOLERANCE_COUNT
} Tolerance;
/* In the enum's order; ends with NULL. */
extern const char *const TOLERANCE_NAMES[];

/* A bit for each check that rejects `got`. Both are bf16 [count]; where `expected` is NaN is padding and left out. */
unsigned tolerances_rejecting(const uint16_t *got, const uint16_t *expected, size_t count);
