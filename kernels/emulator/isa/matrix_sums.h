/* How a matrix instruction adds its products to the accumulator. */
#pragma once

#include "kernels/emulator/isa/small_floats.h"

enum { MOST_MATRIX_SIZE = 32, MOST_MATRIX_ELEMENTS = 2048 };

/* D = A × B + C. `a` and `b` are [depth][size], and `sums` is [size][size]: C before, and D after. */
typedef struct {
    _Alignas(64) double a[MOST_MATRIX_ELEMENTS];
    double b[MOST_MATRIX_ELEMENTS], sums[MOST_MATRIX_SIZE * MOST_MATRIX_SIZE];
    int size, depth;
} Product;

/* Each sum is exact, or else rounded to odd, so that rounding it to fp32 rounds the exact sum. */
void sum_exactly(Product *product);
/* As Xie and others found gfx942 to add (MMA-Sim, arXiv 2511.10909), for inputs of 8 or 16 bits. */
void sum_as_published(Product *product, SmallFloat a_format, SmallFloat b_format);
