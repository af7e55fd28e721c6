#include "ref/layer/operation.h"

#include <stddef.h>

const char *const OPERATION_NAMES[] = {"moe", "stage1", "stage2", "gemm", "quantize", "route", "sort", NULL};

static const unsigned STEPS[] = {
    [OPERATION_MOE] = STEPS_QUANTIZE | STEPS_GEMM,
    [OPERATION_STAGE1] = STEP_QUANTIZE_X | STEP_FIRST_GEMM,
    [OPERATION_STAGE2] = STEP_QUANTIZE_MID | STEP_SECOND_GEMM,
    [OPERATION_GEMM] = STEP_QUANTIZE_X | STEP_SECOND_GEMM,
    [OPERATION_QUANTIZE] = STEP_QUANTIZE_X,
    [OPERATION_ROUTE] = STEP_ROUTE,
    [OPERATION_SORT] = STEP_SORT,
};

bool operation_has(Operation operation, unsigned steps) {
    return STEPS[operation] & steps;
}
