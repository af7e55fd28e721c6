/* Split operands times a strip of weights, on integer vector instructions. They are up to four times as fast as dgemm,
 * and nothing is rounded until the slices' sums are scaled and added, in fp64. */
#pragma once

#include "ref/stage/operand.h"
#include "ref/stage/strip.h"

/* Whether so many operands, with such weights, are worth splitting on this CPU. */
bool split_pays(const Format *format, int operands);

/* out[operand][row] = Σ value × weight over the slice, or that is added to it. Every operand's split holds. */
void split_multiply(const Operand *operands, int count, const Strip *strip, TileSlice slice, bool adds, double *out,
                    size_t stride);
