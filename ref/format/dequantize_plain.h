/* The decoder of every format that has no fast path. The contracts are those of dequantize.h. */
#pragma once

#include "ref/format/dequantize.h"

void plain_slice(const WeightTile *tile, TileSlice slice, double *out, RowSummary *summaries);
void plain_columns(const WeightTile *tile, int row, const int *columns, int count, const float *factors,
                   float (*out)[LANES]);
