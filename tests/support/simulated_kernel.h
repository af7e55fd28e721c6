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

/* Places where a kernel may round to the layer's type, though no key of a recipe says so. */
typedef enum {
    PLACE_ARGUMENT,    /* alpha·g */
    PLACE_EXPONENTIAL, /* within the sigmoid */
    PLACE_DENOMINATOR, /* likewise */
    PLACE_SIGMOID,
    PLACE_UP,         /* up + beta */
    PLACE_PRODUCT,    /* gate × up, before the routing weight */
    PLACE_SMOOTHED,   /* m × its smoothing */
    PLACE_WEIGHTS,    /* dequantised, though the activations are not rounded */
    PLACE_PARTIALS_1, /* GEMM 1's two or three partial sums, which are added in fp32 */
    PLACE_PARTIALS_2,
    PLACE_COUNT
} Place;
enum { EVERY_PLACE = (1 << PLACE_COUNT) - 1 };

/* `places` has a bit for each that is rounded. */
uint16_t *simulate_kernel_with(const Layer *layer, const Batch *batch, const Recipe *recipe, SummationOrder order,
                               unsigned places, uint64_t seed, Arena *arena);
