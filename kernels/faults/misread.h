/* Where a value comes from when an expert's weights or scales are stored in one layout and read as another. Gate and
 * up are one matrix here, as in real kernels, and both sizes are padded to `align`. */
#pragma once

#include "kernels/faults/fault.h"
#include "ref/layer/layer.h"

typedef struct {
    RowOrder order;
    Tiling tiling;
} Arrangement;

enum { MISREAD_LARGEST_TILE = 512 };

typedef struct {
    Arrangement stored, read;
    const Layer *layer;
    int channels;                         /* padded */
    int columns[2], padded_columns[2];    /* of GEMM 1 and GEMM 2, in bytes or in scales */
    uint16_t cells[MISREAD_LARGEST_TILE]; /* for each place in a stored tile, its row × tile width + its column */
} Misread;

void misread_init(Misread *misread, const Layer *layer, Arrangement stored, Arrangement read, int align,
                  bool of_scales);
/* Moves `at` and `column` to the value that is read in their place. False if that is padding. */
bool misread_locate(const Misread *misread, WeightRow *at, int *column);

/* The row of the joined gate and up matrix, which has `channels` of each. A down row stays as it is. */
int joined_row(WeightRow at, RowOrder order, int channels);
/* The inverse: sets the matrix and row of `at`. False if that row is padding. */
bool unjoin_row(WeightRow *at, int joined, RowOrder order, int channels, const Layer *layer);
