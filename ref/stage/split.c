#include "ref/stage/split.h"

#include "base/numeric.h"

/* Weights get the bits that they need, since what they leave over costs most. */
NormLimits split_limits(const Format *weights) {
    bool scales_add_bits = format_has_ordinary_scales(weights) && weights->block % SPLIT_COLUMNS;
    double limit = weights->code == ELEMENT_E4M3FN ? 0x1.6p16 : scales_add_bits ? 0x1.6p15 : 0x1p13;
    return (NormLimits){limit, INT32_MAX / limit};
}

Split split_allocate(size_t rows, int columns, Arena *arena) {
    size_t slices = (size_t)CEIL_DIV(columns, SPLIT_COLUMNS);
    return (Split){ARENA_SCRATCH(arena, Plane, slices * rows * MOST_PLANES), slices, rows, false};
}

Split split_at(Split room, size_t row) {
    return (Split){room.planes + row, room.slices, room.rows, false};
}

Plane *split_plane(const Split *split, int column) {
    return split->planes + split->rows * (column / SPLIT_COLUMNS);
}

ALWAYS_INLINE void load_in_pairs(const double *values, int count, double *restrict out) {
    double padded[SPLIT_COLUMNS];
    if (count < SPLIT_COLUMNS) {
        memset(padded, 0, sizeof padded);
        values = memcpy(padded, values, count * sizeof *values);
    }
    for (int first = 0; first < SPLIT_COLUMNS; first += 2 * PAIR_DISTANCE)
#pragma GCC unroll 8
        for (int i = 0; i < 2 * PAIR_DISTANCE; i++)
            out[first + i] = values[first + i / 2 + i % 2 * PAIR_DISTANCE];
}

/* These take a whole slice, padded with zeros. */
ALWAYS_INLINE SliceSize split_measure(const double *values) {
    enum { WIDTH = 16 };
    double squares[WIDTH] = {0}, largest[WIDTH] = {0}, square_sum = 0, max = 0;
    for (int first = 0; first < SPLIT_COLUMNS; first += WIDTH) {
#pragma omp simd
        for (int i = 0; i < WIDTH; i++) {
            squares[i] += values[first + i] * values[first + i];
            largest[i] = greater(largest[i], fabs(values[first + i]));
        }
    }
#pragma omp simd reduction(+ : square_sum) reduction(max : max)
    for (int i = 0; i < WIDTH; i++) {
        square_sum += squares[i];
        max = greater(max, largest[i]);
    }
    return (SliceSize){square_sum, max};
}

/* Leaves in `left`, which may be `values`, what the integers do not hold, and returns whether that is anything. */
ALWAYS_INLINE bool split_round(const double *values, double unit, int16_t *restrict integers, double *left) {
    const double shifter = 0x1.8p52,
                 per_unit = 1 / unit; /* adding it rounds, and leaves the integer in the lowest bits */
    uint64_t any = 0;
#pragma omp simd reduction(| : any)
    for (int i = 0; i < SPLIT_COLUMNS; i++) {
        double shifted = values[i] * per_unit + shifter;
        integers[i] = (int16_t)double_bits(shifted);
        left[i] = values[i] - (shifted - shifter) * unit;
        any |= double_bits(left[i]);
    }
    return any << 1;
}

ALWAYS_INLINE void list_pairs(Plane *plane) {
    int count = 0;
    for (int pair = 0; pair < SPLIT_PAIRS; pair++) {
        uint32_t both;
        memcpy(&both, &plane->integers[2 * pair], sizeof both);
        memcpy(&plane->integers[2 * count], &both, sizeof both);
        plane->pairs[count] = (uint8_t)pair;
        count += both != 0;
    }
    plane->pair_count = count;
}

ALWAYS_INLINE void split_row_body(Split *split, const double *values, int count, const Splitting *how) {
    int pairs = 0;
    split->holds = false;
    for (int first = 0; first < count; first += SPLIT_COLUMNS) {
        double left[SPLIT_COLUMNS];
        load_in_pairs(values + first, count - first, left);
        SliceSize size = split_measure(left);
        double scale = how->largest_code ? size.max / how->largest_code : how->scale;
        Plane *plane = split_plane(split, first);
        for (int depth = 0; plane; depth++, plane = plane->next) {
            if (isnan(plane->unit = split_unit(size, scale, how->norm_limit)))
                return;
            bool more = split_round(left, plane->unit, plane->integers, left);
            if (depth) {
                list_pairs(plane);
                pairs += plane->pair_count;
            }
            if (pairs > count || (more && depth + 1 == MOST_PLANES))
                return;
            if (more)
                size = split_measure(left);
            plane->next = more ? plane + split->slices * split->rows : NULL;
        }
    }
    split->holds = true;
}
VECTORISED(extern, split_row, (Split * split, const double *values, int count, const Splitting *how),
           (split, values, count, how))
