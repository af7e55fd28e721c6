#include "ref/stage/strip.h"

#include "base/numeric.h"

#include <stdlib.h>

typedef int16_t Integers[STRIP_ROWS][SPLIT_COLUMNS];

/* In squares of eight words. Three rounds of interleaving transpose one. */
ALWAYS_INLINE void transpose(Strip *strip, Integers integers) {
    typedef int32_t Eight __attribute__((vector_size(32), may_alias));
    for (int row = 0; row < STRIP_ROWS; row += 8)
        for (int pair = 0; pair < SPLIT_PAIRS; pair += 8) {
            Eight a[8], b[8];
#pragma GCC unroll 8
            for (int i = 0; i < 8; i++)
                a[i] = *(const Eight *)&integers[row + i][2 * pair];
#pragma GCC unroll 4
            for (int i = 0; i < 8; i += 2) {
                b[i] = __builtin_shufflevector(a[i], a[i + 1], 0, 8, 1, 9, 4, 12, 5, 13);
                b[i + 1] = __builtin_shufflevector(a[i], a[i + 1], 2, 10, 3, 11, 6, 14, 7, 15);
            }
#pragma GCC unroll 4
            for (int i = 0; i < 8; i += 2) {
                int from = i / 4 * 4 + i / 2 % 2;
                a[i] = __builtin_shufflevector(b[from], b[from + 2], 0, 1, 8, 9, 4, 5, 12, 13);
                a[i + 1] = __builtin_shufflevector(b[from], b[from + 2], 2, 3, 10, 11, 6, 7, 14, 15);
            }
#pragma GCC unroll 4
            for (int i = 0; i < 4; i++) {
                *(Eight *)&strip->pairs[pair + i][row] =
                    __builtin_shufflevector(a[i], a[i + 4], 0, 1, 2, 3, 8, 9, 10, 11);
                *(Eight *)&strip->pairs[pair + i + 4][row] =
                    __builtin_shufflevector(a[i], a[i + 4], 4, 5, 6, 7, 12, 13, 14, 15);
            }
        }
}

/* Twice the value of an E2M1 code is a whole number. */
ALWAYS_INLINE int16_t whole_value(Element element, int16_t code) {
    if (element == ELEMENT_INT4)
        return (int16_t)((code ^ 8) - 8);
    int16_t size = (int16_t)(code & 7);
    size = (int16_t)(size + (int16_t)MAX((int16_t)(size - 4), 0) + (size == 7 ? 2 : 0));
    return (int16_t)(code & 8 ? -size : size);
}

ALWAYS_INLINE void expand_block(Element element, const uint8_t *restrict codes, int16_t factor, int16_t *restrict out) {
    int16_t nibbles[MX_BLOCK];
    for (int i = 0; element != ELEMENT_INT8 && i < MX_BLOCK / 2; i++) {
        uint32_t byte = codes[i], both = (byte | byte << 12) & 0x000F000F;
        memcpy(&nibbles[2 * i], &both, sizeof both);
    }
#pragma omp simd
    for (int i = 0; i < MX_BLOCK; i++)
        out[i] = (int16_t)(factor * (element == ELEMENT_INT8 ? (int8_t)codes[i] : whole_value(element, nibbles[i])));
}

/* Finds a unit that the row's scales are small multiples of. */
ALWAYS_INLINE bool expand_row(Element element, const WeightTile *tile, TileSlice slice, int row, int16_t *integers,
                              double *unit) {
    enum { BLOCKS = SPLIT_COLUMNS / MX_BLOCK, CACHE_LINE = 64 };
    int bits = element == ELEMENT_INT8 ? 8 : 4, block = tile->format->block, blocks = slice.columns / MX_BLOCK;
    const float *scales = tile->scales + (size_t)row * weight_row_scales(tile->format, tile->columns);
    const uint8_t *codes = tile->codes + ((size_t)row * tile->columns + slice.column) * bits / 8;
    /* The CPU does not foresee that the next strip takes a few bytes from each of many rows. */
    for (int byte = 0; row + STRIP_ROWS < tile->rows && byte < SPLIT_COLUMNS * bits / 8 + CACHE_LINE - 1;
         byte += CACHE_LINE)
        __builtin_prefetch(codes + (size_t)STRIP_ROWS * tile->columns * bits / 8 + byte);
    double own[BLOCKS], least = INFINITY;
    for (int i = 0; i < blocks; i++) {
        own[i] = scales[block ? (slice.column + i * MX_BLOCK) / block : 0];
        least = lesser(least, block % SPLIT_COLUMNS ? grain_of(own[i]) : fabs(own[i]));
    }
    double most_factor = element == ELEMENT_E2M1 ? 256 : INT16_MAX >> (bits - 1); /* see below */
    for (int i = 0; i < blocks; i++) {
        double factor = own[i] / least;
        if (!(fabs(factor) <= most_factor))
            return false;
        expand_block(element, codes + i * MX_BLOCK * bits / 8, (int16_t)factor, integers + i * MX_BLOCK);
    }
    *unit = element == ELEMENT_E2M1 ? least / 2 : least;
    return isfinite(least);
}

ALWAYS_INLINE bool expand_rows(Element element, Strip *strip, const WeightTile *tile, TileSlice slice,
                               RowSummary *summaries) {
    _Alignas(64) Integers integers;
    if (slice.rows < STRIP_ROWS || slice.columns < SPLIT_COLUMNS)
        memset(integers, 0, sizeof integers);
    for (int row = 0; row < slice.rows; row++)
        if ((element != ELEMENT_E2M1 && summaries[row].grain > 0) ||
            !expand_row(element, tile, slice, slice.row + row, integers[row], &strip->units[row]))
            return false;
    transpose(strip, integers);
    uint32_t square_sums[STRIP_ROWS] = {0};
    int32_t maxima[STRIP_ROWS] = {0};
    float rough_sums[STRIP_ROWS] = {0}; /* to tell whether the exact ones have wrapped, which E2M1's cannot */
    for (int pair = 0; pair < SPLIT_PAIRS; pair++)
#pragma omp simd
        for (int row = 0; row < STRIP_ROWS; row++) {
            int32_t even = (int16_t)strip->pairs[pair][row], odd = strip->pairs[pair][row] >> 16;
            square_sums[row] += (uint32_t)(even * even + odd * odd);
            if (element != ELEMENT_E2M1) {
                maxima[row] = MAX(maxima[row], MAX(abs(even), abs(odd)));
                rough_sums[row] += (float)(even * even + odd * odd);
            }
        }
    double limit = split_limits(tile->format).weights;
    for (int row = 0; row < slice.rows; row++)
        if (square_sums[row] > limit * limit || rough_sums[row] > 0x1.8p31F)
            return false;
    for (int row = 0; row < slice.rows; row++) {
        double unit = strip->units[row];
        summaries[row].square_sum += square_sums[row] * unit * unit;
        summaries[row].max = greater(summaries[row].max, maxima[row] * unit);
    }
    return true;
}

ALWAYS_INLINE void strip_of_codes_body(Strip *strip, const WeightTile *tile, TileSlice slice, RowSummary *summaries) {
    const Format *format = tile->format;
    strip->remainder_count = 0;
    summaries += slice.row;
    strip->holds = !format->has_zeros && slice.columns % MX_BLOCK == 0 && format->block % MX_BLOCK == 0 &&
                   (format->fast == FAST_MXFP4 ? expand_rows(ELEMENT_E2M1, strip, tile, slice, summaries)
                    : format->code == ELEMENT_INT4
                        ? expand_rows(ELEMENT_INT4, strip, tile, slice, summaries)
                        : format->code == ELEMENT_INT8 && expand_rows(ELEMENT_INT8, strip, tile, slice, summaries));
}
VECTORISED(extern, strip_of_codes, (Strip * strip, const WeightTile *tile, TileSlice slice, RowSummary *summaries),
           (strip, tile, slice, summaries))

ALWAYS_INLINE bool list_remainders(Strip *strip, int row, const double *left) {
    enum { RUN = 16 };
    for (int first = 0; first < SPLIT_COLUMNS; first += RUN) {
        uint64_t any = 0;
#pragma omp simd reduction(| : any)
        for (int i = 0; i < RUN; i++)
            any |= double_bits(left[first + i]);
        for (int column = first; any << 1 && column < first + RUN; column++) {
            if (left[column] == 0)
                continue;
            if (strip->remainder_count == MOST_REMAINDERS)
                return false;
            strip->remainders[strip->remainder_count++] = (Remainder){row, column, left[column]};
        }
    }
    return true;
}

/* Each step is taken for all rows before the next, so that one row's need not wait for its last. */
ALWAYS_INLINE bool split_strip(Strip *strip, const WeightTile *tile, TileSlice slice, const double *weights) {
    const Format *format = tile->format;
    size_t row_scales = weight_row_scales(format, tile->columns),
           block = format->block ? slice.column / format->block : 0;
    double limit = split_limits(format).weights, scales[STRIP_ROWS], square_sums[STRIP_ROWS], maxima[STRIP_ROWS];
    for (int row = 0; row < STRIP_ROWS; row++) {
        SliceSize size = split_measure(weights + row * SPLIT_COLUMNS);
        square_sums[row] = size.square_sum;
        maxima[row] = size.max;
        bool has_one = row < slice.rows && format->block % SPLIT_COLUMNS == 0;
        scales[row] = has_one ? fabsf(tile->scales[(slice.row + row) * row_scales + block]) : 1;
    }
#pragma omp simd
    for (int row = 0; row < STRIP_ROWS; row++)
        strip->units[row] = split_unit((SliceSize){square_sums[row], maxima[row]}, scales[row], limit);
    _Alignas(64) Integers integers;
    strip->remainder_count = 0;
    for (int row = 0; row < STRIP_ROWS; row++) {
        _Alignas(64) double left[SPLIT_COLUMNS];
        if (isnan(strip->units[row]) ||
            (split_round(weights + row * SPLIT_COLUMNS, strip->units[row], integers[row], left) &&
             !list_remainders(strip, row, left)))
            return false;
    }
    transpose(strip, integers);
    return true;
}

ALWAYS_INLINE void strip_of_values_body(Strip *strip, const WeightTile *tile, TileSlice slice, const double *values) {
    double padded[STRIP_ROWS][SPLIT_COLUMNS];
    bool is_whole = slice.rows == STRIP_ROWS && slice.columns == SPLIT_COLUMNS;
    if (!is_whole)
        memset(padded, 0, sizeof padded);
    for (int row = 0; !is_whole && row < slice.rows; row++)
        memcpy(padded[row], values + row * slice.columns, slice.columns * sizeof *values);
    strip->holds = split_strip(strip, tile, slice, is_whole ? values : (const double *)padded);
}
VECTORISED(extern, strip_of_values, (Strip * strip, const WeightTile *tile, TileSlice slice, const double *values),
           (strip, tile, slice, values))
