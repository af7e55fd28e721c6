/* A slice of a row as 16-bit integers times a unit, and what its smallest values leave over.
 *
 * The unit is as fine as a limit on the integers' norm allows. By Cauchy–Schwarz, if two slices' limits multiply to
 * less than 2^31, then 32 bits hold the sum of their products. Quantised values have few bits, so most fit whole. */
#pragma once

#include "base/arena.h"
#include "ref/format/rounding.h"
#include "ref/format/table.h"

enum { SPLIT_COLUMNS = 128, SPLIT_PAIRS = SPLIT_COLUMNS / 2 }; /* in a slice */
enum { PAIR_DISTANCE = 4 };         /* between the columns of a pair, as between the halves of a word of 4-bit codes */
enum { MOST_PLANES = 8 };           /* of a slice */
enum { SPLIT_BYTES_PER_VALUE = 9 }; /* roughly: few slices use more than three planes */

typedef struct {
    double weights, activations;
} NormLimits;
NormLimits split_limits(const Format *weights);

typedef struct {
    double square_sum, max;
} SliceSize;

/* `scale` times a power of two; NaN if there is none. A wrong scale only leaves more over. */
ALWAYS_INLINE double split_unit(SliceSize size, double scale, double norm_limit) {
    const double rounding_norm = 6; /* at least half the root of SPLIT_COLUMNS */
    double least = greater(sqrt(size.square_sum) * (1 / (norm_limit - rounding_norm)), size.max * (1.0 / INT16_MAX));
    double unit = 2 * binade(least / scale) * scale;
    bool in_range = (size.square_sum < 0x1p800) & (unit > 0x1p-400) & (unit < 0x1p400);
    return in_range ? unit : (size.max == 0) & (size.square_sum == 0) ? 1 : NAN;
}

/* A slice of activations is a sum of these. Each takes what those before it left, so only the first is dense. The
 * others keep just the pairs that are not both 0. */
typedef struct Plane {
    struct Plane *next;
    double unit;
    int pair_count;
    uint8_t pairs[SPLIT_PAIRS];
    int16_t integers[SPLIT_COLUMNS];
} Plane;

/* Rows are multiplied one after the other, a slice at a time, so the like planes of all rows lie side by side. */
typedef struct {
    Plane *planes; /* [MOST_PLANES][slices][rows] */
    size_t slices, rows;
    bool holds; /* false if the row has too many bits to be worth it */
} Split;

/* Room for `rows` rows of up to `columns` values, and the part of it for one row. */
Split split_allocate(size_t rows, int columns, Arena *arena);
Split split_at(Split room, size_t row);
/* The first plane of the slice that has this column. */
Plane *split_plane(const Split *split, int column);

typedef struct {
    double scale;        /* what the values' codes were multiplied by */
    double largest_code; /* if not 0, each slice has a scale of its own, and its largest value has this code */
    double norm_limit;
} Splitting;
void split_row(Split *split, const double *values, int count, const Splitting *how);
