#include "ref/format/dequantize_plain.h"

#include "base/numeric.h"
#include "ref/format/rounding.h"

/* As packed_code, but it may read a byte beyond the code. */
ALWAYS_INLINE unsigned code_at(unsigned bits, const uint8_t *codes, unsigned index) {
    uint16_t word;
    memcpy(&word, codes + index * bits / 8, sizeof word);
    return word >> index * bits % 8 & ((1U << bits) - 1);
}

/* Goes in runs of LEAST_BLOCK, which begin on a byte. */
ALWAYS_INLINE void look_up(unsigned bits, const float *values, const uint8_t *codes, int count, double *out) {
    int done = 0;
    for (; done + LEAST_BLOCK <= count; done += LEAST_BLOCK, codes += LEAST_BLOCK * bits / 8)
#pragma GCC unroll 16
        for (int i = 0; i < LEAST_BLOCK; i++)
            out[done + i] = values[code_at(bits, codes, i)];
    for (int i = 0; done + i < count; i++)
        out[done + i] = values[code_at(bits, codes, i)];
}

ALWAYS_INLINE void apply_scales(const WeightTile *tile, int row, TileSlice slice, double *out) {
    int block = tile->format->block ? tile->format->block : tile->columns;
    size_t index = (size_t)row * weight_row_scales(tile->format, tile->columns) + slice.column / block;
    for (int start = 0, end = block - slice.column % block; start < slice.columns; start = end, end += block, index++) {
        double scale = tile->scales[index], zero = tile->format->has_zeros ? tile->zeros[index] : 0;
        int last = MIN(end, slice.columns);
#pragma omp simd
        for (int i = start; i < last; i++)
            out[i] = (out[i] - zero) * scale;
    }
}

ALWAYS_INLINE void add_to_summary(const double *values, int count, RowSummary *summary) {
    double square_sum = 0, max = summary->max, grain = summary->grain;
#pragma omp simd reduction(+ : square_sum) reduction(max : max)
    for (int i = 0; i < count; i++) {
        square_sum += values[i] * values[i];
        max = greater(max, fabs(values[i]));
    }
    if (grain > 0) {
#pragma omp simd reduction(min : grain)
        for (int i = 0; i < count; i++)
            grain = lesser(grain, grain_of(values[i]));
    }
    *summary = (RowSummary){summary->square_sum + square_sum, max, grain};
}

ALWAYS_INLINE void plain_slice_body(const WeightTile *tile, TileSlice slice, double *out, RowSummary *summaries) {
    const Format *format = tile->format;
    const float *values = element_values(format->code);
    size_t row_bytes = weight_row_bytes(format, tile->columns), first_byte = weight_row_bytes(format, slice.column);
    for (int row = slice.row; row < slice.row + slice.rows; row++, out += slice.columns) {
        const uint8_t *codes = tile->codes + row * row_bytes + first_byte;
        switch (ELEMENTS[format->code].bits) { /* a constant width is several times as fast */
        case 4: look_up(4, values, codes, slice.columns, out); break;
        case 6: look_up(6, values, codes, slice.columns, out); break;
        case 8: look_up(8, values, codes, slice.columns, out); break;
        default: look_up(ELEMENTS[format->code].bits, values, codes, slice.columns, out);
        }
        apply_scales(tile, row, slice, out);
        add_to_summary(out, slice.columns, &summaries[row]);
    }
}
VECTORISED(extern, plain_slice, (const WeightTile *tile, TileSlice slice, double *out, RowSummary *summaries),
           (tile, slice, out, summaries))

void plain_columns(const WeightTile *tile, int row, const int *columns, int count, const float *factors,
                   float (*out)[LANES]) {
    const Format *format = tile->format;
    const float *values = element_values(format->code);
    unsigned bits = ELEMENTS[format->code].bits;
    size_t row_bytes = weight_row_bytes(format, tile->columns), row_scales = weight_row_scales(format, tile->columns);
    for (int i = 0; i < count; i++) {
        size_t index = row * row_scales + (format->block ? columns[i] / format->block : 0);
        for (int lane = 0; lane < LANES; lane++, index += row_scales) {
            float value = values[code_at(bits, tile->codes + (row + lane) * row_bytes, columns[i])];
            out[columns[i]][lane] =
                (value - (format->has_zeros ? tile->zeros[index] : 0)) * (tile->scales[index] * factors[lane]);
        }
    }
}
