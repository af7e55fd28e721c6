#include "ref/format/dequantize.h"

#include "base/numeric.h"
#include "ref/format/code_value.h"
#include "ref/format/dequantize_mxfp4.h"
#include "ref/format/dequantize_plain.h"
#include "ref/format/rounding.h"

enum { PREFETCH_ROWS = 8 };

typedef uint32_t UnalignedWord __attribute__((aligned(1), may_alias));

ALWAYS_INLINE float code_at(FastPath path, const uint8_t *codes, int column) {
    if (path == FAST_MXFP4)
        return e2m1_value(codes[column / 2] >> (column % 2 * 4));
    if (path == FAST_BF16)
        return bf16_to_float((uint16_t)(codes[2 * column] | codes[2 * column + 1] << 8));
    return e4m3_value(codes[column]);
}

/* One row of a tile. */
typedef struct {
    const uint8_t *codes;
    const float *scales;
    int block;
} PackedRow;

ALWAYS_INLINE PackedRow packed_row(const WeightTile *tile, int row) {
    int block = tile->format->block;
    return (PackedRow){tile->codes + row * weight_row_bytes(tile->format, tile->columns),
                       tile->scales + (size_t)row * weight_row_scales(tile->format, tile->columns),
                       block ? block : tile->columns};
}

/* Works in groups of 32, which never span two scales. */
ALWAYS_INLINE double expand_row(FastPath path, PackedRow row, int first, int count, double *restrict out) {
    int block_bits = row.block == MX_BLOCK ? 5 : row.block == FP8_BLOCK ? 7 : 31, done = 0;
    const uint8_t *restrict codes = row.codes + first * (path == FAST_BF16 ? 2 : 1);
    double squares[MX_BLOCK] = {0}, square_sum = 0;
    for (; done + MX_BLOCK <= count; done += MX_BLOCK) {
        double scale = row.scales[(first + done) >> block_bits];
#pragma omp simd
        for (int i = 0; i < MX_BLOCK; i++) {
            double value = code_at(path, codes + done * (path == FAST_BF16 ? 2 : 1), i) * scale;
            out[done + i] = value;
            squares[i] += value * value;
        }
    }
    for (; done < count; done++) {
        out[done] = code_at(path, codes, done) * (double)row.scales[(first + done) >> block_bits];
        square_sum += out[done] * out[done];
    }
#pragma omp simd reduction(+ : square_sum)
    for (int i = 0; i < MX_BLOCK; i++)
        square_sum += squares[i];
    return square_sum;
}

ALWAYS_INLINE void expand_slice_body(const WeightTile *tile, TileSlice slice, double *out, RowSummary *summaries) {
    for (int row = slice.row; row < slice.row + slice.rows; row++, out += slice.columns) {
        PackedRow packed = packed_row(tile, row);
        summaries[row].square_sum += tile->format->fast == FAST_BF16
                                         ? expand_row(FAST_BF16, packed, slice.column, slice.columns, out)
                                         : expand_row(FAST_E4M3, packed, slice.column, slice.columns, out);
    }
}
VECTORISED(static, expand_slice, (const WeightTile *tile, TileSlice slice, double *out, RowSummary *summaries),
           (tile, slice, out, summaries))

/* A slice takes a few bytes from each of many rows, a pattern that the CPU does not foresee. */
static void prefetch_mxfp4(const WeightTile *tile, size_t block, int columns) {
    for (int byte = 0; byte < columns / 2; byte += CACHE_LINE)
        __builtin_prefetch(tile->codes + block * (MX_BLOCK / 2) + byte);
    __builtin_prefetch(tile->codes + block * (MX_BLOCK / 2) + columns / 2 - 1);
    __builtin_prefetch(tile->scales + block);
}

void dequantize_slice(const WeightTile *tile, TileSlice slice, double *out, RowSummary *summaries) {
    if (tile->format->fast != FAST_MXFP4) {
        (tile->format->fast ? expand_slice : plain_slice)(tile, slice, out, summaries);
        return;
    }
    Mxfp4Expander *expand = mxfp4_expander();
    size_t blocks = (size_t)tile->columns / MX_BLOCK;
    for (int row = slice.row; row < slice.row + slice.rows; row++, out += slice.columns) {
        size_t block = row * blocks + slice.column / MX_BLOCK;
        if (slice.columns < tile->columns && row + PREFETCH_ROWS < tile->rows)
            prefetch_mxfp4(tile, block + PREFETCH_ROWS * blocks, slice.columns);
        summaries[row].square_sum +=
            expand(tile->codes + block * (MX_BLOCK / 2), tile->scales + block, slice.columns / MX_BLOCK, out);
    }
}

/* Codes without their sign are ordered as their magnitudes are. Reads a word at a time, which vectorises well. */
ALWAYS_INLINE double largest_code(FastPath path, const uint8_t *codes, int columns) {
    bool wide = path == FAST_BF16;
    int per_word = wide ? 2 : 4, words = columns / per_word;
    uint32_t most = 0;
#pragma omp simd reduction(max : most)
    for (int i = 0; i < words; i++) {
        uint32_t word = ((const UnalignedWord *)codes)[i];
        uint32_t odd = word << 1, even = word << 17, larger = MAX(odd, even);
        uint32_t second = word << 9, fourth = word << 25, other = wide ? 0 : MAX(second, fourth);
        most = MAX(most, MAX(larger, other));
    }
    double largest = wide ? bf16_to_float((uint16_t)(most >> 17)) : e4m3_value(most >> 25);
    for (int column = words * per_word; column < columns; column++)
        largest = greater(largest, fabsf(code_at(path, codes, column)));
    return largest;
}

ALWAYS_INLINE double least_grain(FastPath path, const uint8_t *codes, int columns) {
    double grain = INFINITY;
#pragma omp simd reduction(min : grain)
    for (int column = 0; column < columns; column++)
        grain = lesser(grain, grain_of(code_at(path, codes, column)));
    return grain;
}

/* Takes the extremes of the scales and of the codes apart, which is much faster than block by block. */
ALWAYS_INLINE RowSummary summarize_row(FastPath path, PackedRow row, int columns, bool wants_grain) {
    int blocks = CEIL_DIV(columns, row.block);
    uint32_t least = UINT32_MAX, most = 0, mantissas = 0;

#pragma omp simd reduction(min : least) reduction(max : most) reduction(| : mantissas)
    for (int block = 0; block < blocks; block++) {
        uint32_t bits = ((const UnalignedWord *)row.scales)[block] & INT32_MAX;
        least = MIN(least, bits);
        most = MAX(most, bits);
        mantissas |= bits << 9;
    }
    double scale_grain = mantissas ? 0 : float_from_bits(least);
    if (path == FAST_NONE)
        return (RowSummary){.grain = wants_grain && scale_grain > 0 ? INFINITY : 0};
    if (path == FAST_MXFP4)
        return (RowSummary){.max = 6.0 * float_from_bits(most), .grain = 0.5 * scale_grain};
    return (RowSummary){.max = float_from_bits(most) * largest_code(path, row.codes, columns),
                        .grain =
                            wants_grain && scale_grain > 0 ? scale_grain * least_grain(path, row.codes, columns) : 0};
}

ALWAYS_INLINE void summarize_rows_body(const WeightTile *tile, bool wants_grain, RowSummary *summaries) {
    for (int row = 0; row < tile->rows; row++) {
        PackedRow packed = packed_row(tile, row);
        summaries[row] =
            tile->format->fast == FAST_MXFP4  ? summarize_row(FAST_MXFP4, packed, tile->columns, wants_grain)
            : tile->format->fast == FAST_BF16 ? summarize_row(FAST_BF16, packed, tile->columns, wants_grain)
            : tile->format->fast == FAST_E4M3 ? summarize_row(FAST_E4M3, packed, tile->columns, wants_grain)
                                              : summarize_row(FAST_NONE, packed, tile->columns, wants_grain);
    }
}
VECTORISED(extern, summarize_rows, (const WeightTile *tile, bool wants_grain, RowSummary *summaries),
           (tile, wants_grain, summaries))

/* Reads one 32-bit word of each row at a time, and keeps it while the columns stay within it. */
ALWAYS_INLINE void gather_columns(Element element, const WeightTile *tile, int row, const int *columns, int count,
                                  const float *factors, float (*restrict out)[LANES]) {
    PackedRow first = packed_row(tile, row);
    size_t row_bytes = weight_row_bytes(tile->format, tile->columns);
    size_t row_scales = (size_t)weight_row_scales(tile->format, tile->columns);
    uint32_t words[LANES] = {0};
    float scales[LANES] = {0};
    for (int i = 0, held_word = -1, block_end = 0; i < count; i++) {
        int word = columns[i] * code_bits(element) / 32, shift = columns[i] * code_bits(element) % 32;
        if (word != held_word)
            for (int lane = 0; lane < LANES; lane++)
                memcpy(&words[lane], first.codes + lane * row_bytes + 4 * word, 4);
        held_word = word;
        if (columns[i] >= block_end) {
            int block = columns[i] / first.block;
            block_end = (block + 1) * first.block;
            for (int lane = 0; lane < LANES; lane++)
                scales[lane] = first.scales[lane * row_scales + block] * factors[lane];
        }
        float *column = out[columns[i]];
#pragma omp simd
        for (int lane = 0; lane < LANES; lane++)
            column[lane] = code_value(element, words[lane] >> shift) * scales[lane];
    }
}

ALWAYS_INLINE void dequantize_columns_body(const WeightTile *tile, int row, const int *columns, int count,
                                           const float *factors, float (*out)[LANES]) {
    if (tile->format->fast == FAST_BF16)
        gather_columns(ELEMENT_BF16, tile, row, columns, count, factors, out);
    else if (tile->format->has_zeros)
        plain_columns(tile, row, columns, count, factors, out);
    else
        FOR_SMALL_CODE(tile->format->code, plain_columns(tile, row, columns, count, factors, out), gather_columns, tile,
                       row, columns, count, factors, out);
}
VECTORISED(extern, dequantize_columns,
           (const WeightTile *tile, int row, const int *columns, int count, const float *factors, float (*out)[LANES]),
           (tile, row, columns, count, factors, out))
