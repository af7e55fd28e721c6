#include "ref/dequantize.h"

#include "base/numeric.h"
#include "ref/dequantize_mxfp4.h"
#include "ref/rounding.h"

ALWAYS_INLINE float float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Arithmetic rather than tables, so that these vectorise. */
ALWAYS_INLINE float e2m1_value(uint32_t code) {
    uint32_t magnitude = code & 7;
    uint32_t bits = magnitude < 2 ? magnitude * (126U << 23) : (magnitude << 22) + (126U << 23);
    return float_from_bits(bits | (code & 8) << 28);
}

ALWAYS_INLINE float e4m3_value(uint32_t code) {
    int32_t magnitude = (int32_t)(code & 0x7F);
    float normal = float_from_bits(((uint32_t)magnitude << 20) + (120U << 23));
    float value = magnitude < 8 ? (float)magnitude * 0x1p-9F : magnitude == 0x7F ? NAN : normal;
    return code & 0x80 ? -value : value;
}

ALWAYS_INLINE float code_at(WeightFormat format, const uint8_t *codes, int column) {
    if (format == WEIGHTS_MXFP4)
        return e2m1_value(codes[column / 2] >> (column % 2 * 4));
    if (format == WEIGHTS_BF16)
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
    int block = weight_block(tile->format);
    return (PackedRow){tile->codes + row * weight_row_bytes(tile->format, tile->columns),
                       tile->scales + (size_t)row * weight_row_scales(tile->format, tile->columns),
                       block ? block : tile->columns};
}

ALWAYS_INLINE double expand_row(WeightFormat format, PackedRow row, int first, int count, double *restrict out) {
    for (int start = first; start < first + count;) {
        int end = MIN(first + count, (start / row.block + 1) * row.block);
        double scale = row.scales[start / row.block];
#pragma omp simd
        for (int column = start; column < end; column++)
            out[column - first] = code_at(format, row.codes, column) * scale;
        start = end;
    }
    double square_sum = 0;
#pragma omp simd reduction(+ : square_sum) simdlen(32)
    for (int i = 0; i < count; i++)
        square_sum += out[i] * out[i];
    return square_sum;
}

ALWAYS_INLINE void expand_slice_body(const WeightTile *tile, TileSlice slice, double *out, RowSummary *summaries) {
    for (int row = slice.row; row < slice.row + slice.rows; row++, out += slice.columns) {
        PackedRow packed = packed_row(tile, row);
        summaries[row].square_sum += tile->format == WEIGHTS_BF16
                                         ? expand_row(WEIGHTS_BF16, packed, slice.column, slice.columns, out)
                                         : expand_row(WEIGHTS_MXFP8, packed, slice.column, slice.columns, out);
    }
}
VECTORISED(static, expand_slice, (const WeightTile *tile, TileSlice slice, double *out, RowSummary *summaries),
           (tile, slice, out, summaries))

void dequantize_slice(const WeightTile *tile, TileSlice slice, double *out, RowSummary *summaries) {
    if (tile->format != WEIGHTS_MXFP4) {
        expand_slice(tile, slice, out, summaries);
        return;
    }
    Mxfp4Expander *expand = mxfp4_expander();
    size_t blocks = (size_t)tile->columns / MX_BLOCK;
    for (int row = slice.row; row < slice.row + slice.rows; row++, out += slice.columns) {
        size_t block = row * blocks + slice.column / MX_BLOCK;
        summaries[row].square_sum +=
            expand(tile->codes + block * (MX_BLOCK / 2), tile->scales + block, slice.columns / MX_BLOCK, out);
    }
}

/* E2M1 has so few values that the scales say nearly all. */
ALWAYS_INLINE RowSummary summarize_mxfp4(PackedRow row, int columns) {
    float least = INFINITY, most = 0;
#pragma omp simd reduction(min : least) reduction(max : most)
    for (int block = 0; block < columns / MX_BLOCK; block++) {
        least = MIN(least, row.scales[block]);
        most = MAX(most, row.scales[block]);
    }
    return (RowSummary){.max = 6.0 * most, .grain = 0.5 * least};
}

/* Codes without their sign are ordered as their magnitudes are. */
ALWAYS_INLINE double largest_code(WeightFormat format, const uint8_t *codes, int start, int end) {
    if (format == WEIGHTS_BF16) {
        uint16_t most = 0;
        for (int column = start; column < end; column++) {
            uint16_t code;
            memcpy(&code, codes + 2 * column, sizeof code);
            most = MAX(most, (uint16_t)(code & 0x7FFF));
        }
        return bf16_to_float(most);
    }
    uint8_t most = 0;
    for (int column = start; column < end; column++)
        most = MAX(most, (uint8_t)(codes[column] & 0x7F));
    return e4m3_value(most);
}

ALWAYS_INLINE double least_grain(WeightFormat format, const uint8_t *codes, int start, int end) {
    double grain = INFINITY;
#pragma omp simd reduction(min : grain)
    for (int column = start; column < end; column++)
        grain = lesser(grain, grain_of(code_at(format, codes, column)));
    return grain;
}

ALWAYS_INLINE RowSummary summarize_wide(WeightFormat format, PackedRow row, int columns, bool wants_grain) {
    RowSummary summary = {.grain = wants_grain ? INFINITY : 0};
    for (int start = 0, block = 0; start < columns; start += row.block, block++) {
        int end = MIN(columns, start + row.block);
        double scale = fabsf(row.scales[block]);
        summary.max = greater(summary.max, scale * largest_code(format, row.codes, start, end));
        if (summary.grain > 0) {
            double grain = scale == binade(scale) ? scale * least_grain(format, row.codes, start, end) : 0;
            summary.grain = lesser(grain, summary.grain);
        }
    }
    return summary;
}

ALWAYS_INLINE void summarize_rows_body(const WeightTile *tile, bool wants_grain, RowSummary *summaries) {
    for (int row = 0; row < tile->rows; row++) {
        PackedRow packed = packed_row(tile, row);
        if (tile->format == WEIGHTS_MXFP4)
            summaries[row] = summarize_mxfp4(packed, tile->columns);
        else if (tile->format == WEIGHTS_BF16)
            summaries[row] = summarize_wide(WEIGHTS_BF16, packed, tile->columns, wants_grain);
        else
            summaries[row] = summarize_wide(WEIGHTS_MXFP8, packed, tile->columns, wants_grain);
    }
}
VECTORISED(extern, summarize_rows, (const WeightTile *tile, bool wants_grain, RowSummary *summaries),
           (tile, wants_grain, summaries))

/* Reads one 32-bit word of each row at a time, and keeps it while the columns stay within it. */
ALWAYS_INLINE void gather_columns(int code_bits, const WeightTile *tile, int row, const int *columns, int count,
                                  const float *factors, float (*restrict out)[LANES]) {
    PackedRow first = packed_row(tile, row);
    size_t row_bytes = weight_row_bytes(tile->format, tile->columns);
    size_t row_scales = (size_t)weight_row_scales(tile->format, tile->columns);
    uint32_t words[LANES] = {0};
    float scales[LANES] = {0};
    for (int i = 0, held_word = -1, block_end = 0; i < count; i++) {
        int word = columns[i] * code_bits / 32, shift = columns[i] * code_bits % 32;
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
#pragma omp simd
        for (int lane = 0; lane < LANES; lane++) {
            uint32_t code = words[lane] >> shift;
            float value = code_bits == 4   ? e2m1_value(code)
                          : code_bits == 8 ? e4m3_value(code)
                                           : float_from_bits(code << 16);
            out[i][lane] = value * scales[lane];
        }
    }
}

ALWAYS_INLINE void dequantize_columns_body(const WeightTile *tile, int row, const int *columns, int count,
                                           const float *factors, float (*out)[LANES]) {
    if (tile->format == WEIGHTS_MXFP4)
        gather_columns(4, tile, row, columns, count, factors, out);
    else if (tile->format == WEIGHTS_BF16)
        gather_columns(16, tile, row, columns, count, factors, out);
    else
        gather_columns(8, tile, row, columns, count, factors, out);
}
VECTORISED(extern, dequantize_columns,
           (const WeightTile *tile, int row, const int *columns, int count, const float *factors, float (*out)[LANES]),
           (tile, row, columns, count, factors, out))
