/* A row of activations in two parts, each so coarse that fp32 adds up its products with MXFP4 weights exactly.
 *
 * If every value of a slice is a multiple of g, and every weight a multiple of h, then every partial sum of their
 * products is a multiple of g·h. fp32 holds each of them as long as Σ|value| · max|weight| ≤ 2^24·g·h. So values are
 * rounded to the least g for which that holds. Quantised values have few bits, and only the smallest leave a remainder.
 */
#pragma once

#include "base/arena.h"

enum { SPLIT_COLUMNS = 192 };       /* in a slice */
enum { SPLIT_BYTES_PER_VALUE = 6 }; /* roughly, with the remainders */

/* What a row of weights must keep to: its largest magnitude over h, and a range in which nothing underflows. */
#define SPLIT_WEIGHT_SPAN 48.0
#define SPLIT_LEAST_GRAIN 0x1p-60

typedef struct {
    int column; /* within its slice */
    float value;
} Remainder;

/* value = (coarse + remainder) × factor, exactly. */
typedef struct {
    float *coarse;
    Remainder *remainders;
    int *starts; /* of each slice's remainders, and then their count */
    double factor;
    bool holds; /* false if the row has too many bits, or too many remainders to be worth it */
} Split;

/* Room for `rows` rows of up to `columns` values, and the part of it for one row. Rows' coarse values are contiguous.
 */
Split split_allocate(size_t rows, int columns, Arena *arena);
Split split_at(Split room, size_t row, int columns);

/* `scale` is what the values' codes were multiplied by, and `max` at least their largest magnitude. Neither is trusted.
 */
void split_row(Split *split, const double *values, int count, float scale, double max);
