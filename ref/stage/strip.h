/* One slice of a few rows of weights, split into integers as split.h describes. */
#pragma once

#include "ref/format/dequantize.h"
#include "ref/stage/split.h"

enum { STRIP_ROWS = 64, MOST_REMAINDERS = STRIP_ROWS };

typedef struct {
    int row, column;
    double value;
} Remainder;

/* weight = integer × its row's unit + any remainder. A word has a pair of columns of a row, as the instruction that
 * multiplies them and adds the two wants. */
typedef struct {
    _Alignas(64) int32_t pairs[SPLIT_PAIRS][STRIP_ROWS];
    double units[STRIP_ROWS];
    Remainder remainders[MOST_REMAINDERS];
    int remainder_count;
    bool holds; /* false if the weights have too many bits */
} Strip;

bool strip_takes(const Format *format);
/* If the strip holds, the summaries have been added to as by dequantize_slice, though squares are added in fp32. */
void strip_fill(Strip *strip, const WeightTile *tile, TileSlice slice, RowSummary *summaries);
