#include "ref/stage/split.h"

#include "base/numeric.h"
#include "ref/format/rounding.h"
#include "ref/machine/dense_array.h"

/* The least g for a slice, over its Σ|value|. The margin covers the rounding of that sum, and of the values to g. */
#define GRAIN_PER_SUM (1.01 * SPLIT_WEIGHT_SPAN * EPSILON)

/* A remainder costs about as much as three values in a matrix product. */
static int most_remainders(int columns) {
    return columns / 4;
}

/* The slice that goes past the most is listed whole. */
static size_t remainder_room(int columns) {
    return (size_t)most_remainders(columns) + SPLIT_COLUMNS;
}

static size_t start_count(int columns) {
    return (size_t)CEIL_DIV(columns, SPLIT_COLUMNS) + 1;
}

Split split_allocate(size_t rows, int columns, Arena *arena) {
    return (Split){.coarse = dense_array(arena, rows * columns, sizeof(float)),
                   .remainders = arena_alloc(arena, rows * remainder_room(columns), sizeof(Remainder)),
                   .starts = arena_alloc(arena, rows * start_count(columns), sizeof(int))};
}

Split split_at(Split room, size_t row, int columns) {
    return (Split){.coarse = room.coarse + row * columns,
                   .remainders = room.remainders + row * remainder_room(columns),
                   .starts = room.starts + row * start_count(columns)};
}

/* codes = values / factor. Returns Σ|code|, or NaN unless that is exact. */
ALWAYS_INLINE double divide_slice(const double *values, int count, double factor, float *restrict codes) {
    double reciprocal = 1 / factor, sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < count; i++) {
        codes[i] = (float)(values[i] * reciprocal);
        sum += codes[i] * factor == values[i] ? fabs((double)codes[i]) : NAN;
    }
    return sum;
}

/* Leaves multiples of `grain` in `codes`. False unless what remains is itself coarse enough. */
ALWAYS_INLINE bool round_slice(float *restrict codes, int count, double grain, float *restrict rest) {
    double sum = 0, rest_grain = INFINITY;
#pragma omp simd reduction(+ : sum) reduction(min : rest_grain)
    for (int i = 0; i < count; i++) {
        double code = codes[i], coarse = copysign(round_to_step(fabs(code), grain), code);
        codes[i] = (float)coarse;
        rest[i] = (float)(code - coarse);
        sum += fabs(code - coarse);
        rest_grain = lesser(rest_grain, grain_of(code - coarse));
    }
    return rest_grain >= greater(SPLIT_LEAST_GRAIN, GRAIN_PER_SUM * sum);
}

ALWAYS_INLINE void split_row_body(Split *split, const double *values, int count, float scale, double max) {
    split->holds = false;
    split->factor = scale * (max > 0 ? binade(max / scale) : 1);
    Remainder *remainders = split->remainders;
    int listed = split->starts[0] = 0;
    for (int first = 0; first < count; first += SPLIT_COLUMNS) {
        int columns = MIN(SPLIT_COLUMNS, count - first);
        float rest[SPLIT_COLUMNS];
        double sum = divide_slice(values + first, columns, split->factor, split->coarse + first);
        double grain = greater(SPLIT_LEAST_GRAIN, 2 * binade(GRAIN_PER_SUM * sum));
        if (!(sum <= 4 * SPLIT_COLUMNS) || !round_slice(split->coarse + first, columns, grain, rest))
            return;
        for (int i = 0; i < columns; i++) {
            remainders[listed] = (Remainder){i, rest[i]};
            listed += rest[i] != 0;
        }
        if (listed > most_remainders(count))
            return;
        split->starts[first / SPLIT_COLUMNS + 1] = listed;
    }
    split->holds = true;
}
VECTORISED(extern, split_row, (Split * split, const double *values, int count, float scale, double max),
           (split, values, count, scale, max))
