/* Split operands times a strip of weights, on integer vector instructions. They are up to four times as fast as dgemm,
 * and nothing is rounded until the slices' sums are scaled and added, in fp64. */
#pragma once

#include "ref/stage/strip.h"

/* Whether so many operands, with such weights, are worth splitting on this CPU. */
bool split_pays(const Format *format, int operands);

/* One slice of an operand whose split holds. */
typedef struct {
    const Plane *first;
    const double *values; /* the sum of its planes */
} SplitSlice;

/* out[operand][row] += Σ value × weight over the slice. */
void split_multiply(const SplitSlice *operands, int count, const Strip *strip, TileSlice slice, double *out,
                    size_t stride);
