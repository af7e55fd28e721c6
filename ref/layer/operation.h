/* What a kernel is asked for: the whole layer, or one stage of it. docs/stages.md defines each. */
#pragma once

#include <stdbool.h>

typedef enum {
    OPERATION_MOE,
    OPERATION_STAGE1,
    OPERATION_STAGE2,
    OPERATION_GEMM,
    OPERATION_QUANTIZE,
    OPERATION_ROUTE,
    OPERATION_SORT
} Operation;
/* In the enum's order; it ends with NULL. */
extern const char *const OPERATION_NAMES[];

/* The parts that an operation is made of. A plain GEMM is GEMM 2 with one expert for each row and no weight. */
typedef enum {
    STEP_QUANTIZE_X = 1,
    STEP_FIRST_GEMM = 2, /* with the GLU */
    STEP_QUANTIZE_MID = 4,
    STEP_SECOND_GEMM = 8, /* with the sum over experts */
    STEP_ROUTE = 16,
    STEP_SORT = 32,
    STEPS_GEMM = STEP_FIRST_GEMM | STEP_SECOND_GEMM,
    STEPS_QUANTIZE = STEP_QUANTIZE_X | STEP_QUANTIZE_MID
} OperationStep;

/* Whether it has any of the steps. */
bool operation_has(Operation operation, unsigned steps);
