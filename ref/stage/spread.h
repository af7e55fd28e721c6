/* How far an operand's straddling channels can move its dot products with a tile's rows. Few channels straddle, so
 * only their columns of the weights are read. */
#pragma once

#include "ref/format/dequantize.h"
#include "ref/stage/operand.h"

/* One thread's working memory, for rows of up to `columns` values. */
typedef struct {
    int *channels;
    bool *is_listed;         /* [channel] */
    float (*columns)[LANES]; /* likewise */
    const float *zeros;      /* [LANES]: GCC would clear sums with a slow string instruction */
} SpreadScratch;
SpreadScratch spread_scratch(int columns, Arena *arena);

/* Each array is [operand][stride]. A product lies within nominal + shift ± radius. */
typedef struct {
    double *shift, *radius;
    size_t stride;
    double *variance; /* [operand]: Σ over rows and channels of (the channel's reach × weight)² */
} Spread;

/* Reads the operands' sorted straddles. False, with nothing written, if no operand has a straddle. */
bool spread_compute(const SpreadScratch *scratch, const WeightTile *tile, const RowSummary *summaries,
                    const Operand *operands, int count, Spread spread);

/* sums[i] += Σ over the tile's rows of direction[row] × weight[row][channel of straddle i]. */
void spread_project(const SpreadScratch *scratch, const WeightTile *tile, const Operand *operand, Element dtype,
                    const uint16_t *direction, double *sums);
