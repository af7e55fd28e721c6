/* Expands packed weights, exactly. Layouts are those of WeightSource. */
#pragma once

#include "ref/format/table.h"

enum { LANES = 32 };

/* Whole rows of one matrix. The buffers have room for rows up to a multiple of LANES, and 4 bytes more. */
typedef struct {
    const Format *format;
    int rows, columns;
    uint8_t *codes;
    float *scales, *zeros; /* the scales include the tensor's */
} WeightTile;

/* What the error bound needs to know of a row. `max` and `grain` may err towards a wider bound. */
typedef struct {
    double square_sum, max;
    double grain; /* a power of two that divides every value */
} RowSummary;

/* A part of a tile. `column` and, unless it ends the row, `columns` are multiples of 32. */
typedef struct {
    int row, rows, column, columns;
} TileSlice;

/* Writes out[slice.rows][slice.columns], and adds them to summaries[slice.row...]. */
void dequantize_slice(const WeightTile *tile, TileSlice slice, double *out, RowSummary *summaries);
/* Begins the summaries, which are whole once every slice is expanded. `grain` is 0 unless it is wanted or comes free.
 */
void summarize_rows(const WeightTile *tile, bool wants_grain, RowSummary *summaries);
/* out[columns[i]][lane] = weight[row + lane][columns[i]] × factors[lane], in fp32. `columns` ascend. */
void dequantize_columns(const WeightTile *tile, int row, const int *columns, int count, const float *factors,
                        float (*out)[LANES]);
