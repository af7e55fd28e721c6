/* Split operands times a tile of MXFP4 weights, on sgemm. That is twice as fast as dgemm, and nothing is rounded until
 * the slices' sums are added and scaled, in fp64. */
#pragma once

#include "ref/format/dequantize.h"
#include "ref/stage/operand.h"

/* One thread's working memory. */
typedef struct {
    float *slice; /* weights, column by column */
    float *sums;  /* [operand][row] */
    bool multiplies_unpacked;
} SplitScratch;
SplitScratch split_scratch(int rows, int operands, bool multiplies_unpacked, Arena *arena);

/* Whether so many operands, with such weights, are worth splitting. */
bool split_pays(const Format *format, int operands);

/* out[operand][row] = Σ value × weight, and adds to the summaries' square sums as dequantize_slice does.
 * False, with nothing written, unless every operand is split and every row of weights keeps to the limits. */
bool split_multiply(const SplitScratch *scratch, const WeightTile *tile, RowSummary *summaries, const Operand *operands,
                    int count, double *out, size_t stride);
