/* A right kernel in plain fp32 loops. It shares the quantisers with the reference, and nothing else. */
#pragma once

#include "ref/layer/layer.h"
#include "ref/recipe/recipe.h"

typedef enum {
    ORDER_FORWARD,
    ORDER_BACKWARD,
    ORDER_STRIDED,     /* 8 interleaved sums */
    ORDER_SPLIT,       /* 3 parts, each started from zero */
    ORDER_MATRIX_UNIT, /* 16 products at a time, aligned to the largest and truncated to the recipe's `bits` */
    ORDER_COUNT
} SummationOrder;

/* The recipe has no `any`. `seed` decides the order of each token's terms, and how a few operations are associated. */
uint16_t *simulate_kernel(const Layer *layer, const Batch *batch, const Recipe *recipe, SummationOrder order,
                          uint64_t seed, Arena *arena);
