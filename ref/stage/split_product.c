#include "ref/stage/split_product.h"

#include "base/numeric.h"
#include "ref/format/dequantize_mxfp4.h"

#include <cblas.h>

/* Rows whose remainders are summed together, in registers. */
enum { STRIP = 64 };
/* OpenBLAS's AVX-512 kernels do not pack a product of up to this many multiplications. */
enum { MOST_UNPACKED = 1000000 };
enum { LEAST_OPERANDS = 2 };

/* An odd number of cache lines, so that a strip's columns do not compete for the same cache sets. */
static int slice_stride(int rows) {
    return rows > STRIP ? ROUND_UP(rows, STRIP) + LANES : STRIP;
}

SplitScratch split_scratch(int rows, int operands, bool multiplies_unpacked, Arena *arena) {
    return (SplitScratch){arena_alloc(arena, slice_stride(rows), sizeof(float[SPLIT_COLUMNS])),
                          arena_alloc(arena, (size_t)operands * slice_stride(rows), sizeof(float)),
                          multiplies_unpacked};
}

bool split_pays(const Format *format, int operands) {
    return format->fast == FAST_MXFP4 && operands >= LEAST_OPERANDS;
}

static bool is_exact(const WeightTile *tile, const RowSummary *summaries, const Operand *operands, int count) {
    bool exact = tile->format->fast == FAST_MXFP4;
    for (int i = 0; exact && i < count; i++)
        exact = operands[i].split.holds;
    for (const RowSummary *row = summaries; exact && row < summaries + tile->rows; row++)
        exact = row->max <= SPLIT_WEIGHT_SPAN * row->grain && row->grain >= SPLIT_LEAST_GRAIN && row->grain <= 0x1p40;
    return exact;
}

static void expand(const WeightTile *tile, TileSlice slice, float *out, RowSummary *summaries) {
    Mxfp4Transposer *transpose = mxfp4_loops().transpose;
    int row_blocks = tile->columns / MX_BLOCK, stride = slice_stride(slice.rows);
    for (int row = 0; row < slice.rows; row += LANES) {
        size_t block = (size_t)(slice.row + row) * row_blocks + slice.column / MX_BLOCK;
        float squares[LANES];
        transpose((Mxfp4Rows){tile->codes + block * (MX_BLOCK / 2), tile->scales + block, row_blocks},
                  slice.columns / MX_BLOCK, out + row, stride, squares);
        for (int lane = 0; lane < MIN(LANES, slice.rows - row); lane++)
            summaries[slice.row + row + lane].square_sum += squares[lane];
    }
}

/* Adds the coarse values' sums and the remainders' to `out`, which the first slice sets and the last scales. */
ALWAYS_INLINE void add_slice_body(const SplitScratch *scratch, TileSlice slice, bool last, const Operand *operands,
                                  int count, double *out, size_t out_stride) {
    size_t stride = (size_t)slice_stride(slice.rows);
    for (int row = 0; row < slice.rows; row += STRIP)
        for (int i = 0; i < count; i++) {
            const Split *split = &operands[i].split;
            const int *start = split->starts + slice.column / SPLIT_COLUMNS;
            float fine[STRIP];
#pragma GCC unroll 64
            for (int lane = 0; lane < STRIP; lane++)
                fine[lane] = 0;
            for (const Remainder *rest = split->remainders + start[0]; rest < split->remainders + start[1]; rest++) {
                const float *weights = scratch->slice + rest->column * stride + row;
#pragma GCC unroll 64
                for (int lane = 0; lane < STRIP; lane++)
                    fine[lane] += rest->value * weights[lane];
            }
            const float *coarse = scratch->sums + i * stride + row;
            double *sums = out + i * out_stride + slice.row + row, factor = last ? split->factor : 1;
            int lanes = MIN(STRIP, slice.rows - row);
            if (!slice.column)
                memset(sums, 0, lanes * sizeof *sums);
#pragma omp simd
            for (int lane = 0; lane < lanes; lane++)
                sums[lane] = (sums[lane] + ((double)coarse[lane] + fine[lane])) * factor;
        }
}
VECTORISED(static, add_slice,
           (const SplitScratch *scratch, TileSlice slice, bool last, const Operand *operands, int count, double *out,
            size_t out_stride),
           (scratch, slice, last, operands, count, out, out_stride))

bool split_multiply(const SplitScratch *scratch, const WeightTile *tile, RowSummary *summaries, const Operand *operands,
                    int count, double *out, size_t stride) {
    if (!is_exact(tile, summaries, operands, count))
        return false;
    int height = scratch->multiplies_unpacked ? STRIP : tile->rows;
    int most = scratch->multiplies_unpacked ? MOST_UNPACKED / (STRIP * SPLIT_COLUMNS) / 6 * 6 : count;
    for (int column = 0; column < tile->columns; column += SPLIT_COLUMNS)
        for (int row = 0; row < tile->rows; row += height) {
            TileSlice slice = {row, MIN(height, tile->rows - row), column, MIN(SPLIT_COLUMNS, tile->columns - column)};
            expand(tile, slice, scratch->slice, summaries);
            for (int first = 0; first < count; first += most) {
                int part = MIN(most, count - first);
                cblas_sgemm(CblasColMajor, CblasNoTrans, CblasNoTrans, slice.rows, part, slice.columns, 1,
                            scratch->slice, slice_stride(slice.rows), operands[first].split.coarse + column,
                            tile->columns, 0, scratch->sums, slice_stride(slice.rows));
                add_slice(scratch, slice, column + slice.columns == tile->columns, operands + first, part,
                          out + first * stride, stride);
            }
        }
    return true;
}
