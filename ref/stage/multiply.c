#include "ref/stage/multiply.h"

#include "base/numeric.h"

#include <cblas.h>
#include <omp.h>

/* OpenBLAS packs both matrices first, which pays only for a large slice and many operands. Its AVX-512 kernels multiply
 * small matrices in place, so weights can go from a slice in the first-level cache straight into the product. With its
 * other kernels, a few operands are best served one at a time, along whole rows. */
enum { UNPACKED_OPERANDS = 150, FEW_OPERANDS = 8 };
enum { SMALL_SLICE_ROWS = 8, UNPACKED_COLUMNS = 384, PACKED_COLUMNS = 128, LONG_COLUMNS = 3072 };

ProductScratch product_scratch(const Layer *layer, int operands, Arena *arena) {
    int columns = layer_longest_row(layer);
    bool unpacked = openblas_simd_level() == SIMD_AVX512;
    size_t scales = (size_t)TILE_ROWS * CEIL_DIV(columns, LEAST_BLOCK);
    size_t results = (size_t)operands * TILE_ROWS;
    return (ProductScratch){
        .multiplies_unpacked = unpacked,
        .tile = {.codes = arena_scratch(arena, TILE_ROWS * weight_row_bytes(WEIGHTS_BF16, columns) + 4, 1),
                 .scales = ARENA_SCRATCH(arena, float, scales),
                 .zeros = ARENA_SCRATCH(arena, float, scales)},
        .summaries = ARENA_NEW(arena, RowSummary, TILE_ROWS),
        .bias = ARENA_NEW(arena, float, TILE_ROWS),
        .slice = ARENA_SCRATCH(arena, double, MAX(TILE_ROWS * PACKED_COLUMNS, SMALL_SLICE_ROWS * LONG_COLUMNS)),
        .split_slices = ARENA_NEW(arena, SplitSlice, operands),
        .block_sums = ARENA_SCRATCH(arena, double, results),
        .unpromoted = ARENA_SCRATCH(arena, double, results),
        .scale_radius = ARENA_SCRATCH(arena, double, results),
        .block_squares = ARENA_SCRATCH(arena, double, results),
        .term_squares = ARENA_SCRATCH(arena, double, results),
        .squared_values = ARENA_SCRATCH(arena, double, (size_t)operands *columns),
        .dtype = layer->dtype,
        .spread_scratch = spread_scratch(columns, arena),
        .spread = {ARENA_NEW(arena, double, results), ARENA_NEW(arena, double, results), TILE_ROWS,
                   ARENA_NEW(arena, double, operands)}};
}

int product_tile_rows(int rows, int groups) {
    enum { TASKS_PER_THREAD = 7 };
    int height = TILE_ROWS;
    while (height > STRIP_ROWS && groups * (rows / height) < TASKS_PER_THREAD * omp_get_max_threads())
        height -= STRIP_ROWS;
    return height;
}

void product_load_tile(ProductScratch *scratch, const Layer *layer, WeightWindow window) {
    WeightTile *tile = &scratch->tile;
    tile->format = layer_expert_format(layer, window.expert);
    tile->rows = window.rows = MIN(window.rows, layer_matrix_rows(layer, window.matrix) - window.row);
    tile->columns = window.columns;
    layer_read_window(layer, window, tile->codes, tile->scales);
    if (tile->format->has_zeros)
        layer_read_part(layer, PART_ZEROS, window, tile->zeros);
    if (tile->format->has_tensor_scale) { /* multiplied in fp32, as the libraries that dequantise do */
        float tensor_scale = 1;
        layer_read_part(layer, PART_TENSOR_SCALE, window, &tensor_scale);
        cblas_sscal(tile->rows * weight_row_scales(tile->format, tile->columns), tensor_scale, tile->scales, 1);
    }
    layer_read_bias(layer, window.expert, window.matrix, window.row, tile->rows, scratch->bias);
}

static void multiply_slice(const ProductScratch *scratch, const Product *product, TileSlice slice, bool adds,
                           double *out, size_t stride) {
    int length = product->length;
    const double *values = product->values + slice.column;
    if (scratch->multiplies_unpacked || product->count > FEW_OPERANDS)
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, product->count, slice.rows, slice.columns, 1, values,
                    length, scratch->slice, slice.columns, adds, out + slice.row, (int)stride);
    else
        for (int i = 0; i < product->count; i++)
            cblas_dgemv(CblasRowMajor, CblasNoTrans, slice.rows, slice.columns, 1, scratch->slice, slice.columns,
                        values + (size_t)i * length, 1, adds, out + i * stride + slice.row, 1);
}

static bool is_split(const Product *product, int first, int columns, int length) {
    bool split = first % SPLIT_COLUMNS == 0 && (columns % SPLIT_COLUMNS == 0 || first + columns == length);
    for (int i = 0; split && i < product->count; i++)
        split = product->operands[i].split.holds;
    return split;
}

/* A strip that does not hold goes to dgemm. */
static void multiply_in_integers(const ProductScratch *scratch, const Product *product, int first, int columns,
                                 double *out, size_t stride) {
    const WeightTile *tile = &scratch->tile;
    for (int i = 0; i < product->count; i++)
        memset(out + i * stride, 0, (size_t)tile->rows * sizeof *out);
    for (int column = first; column < first + columns; column += SPLIT_COLUMNS) {
        for (int i = 0; i < product->count; i++)
            scratch->split_slices[i] = (SplitSlice){split_plane(&product->operands[i].split, column),
                                                    product->values + (size_t)i * product->length + column};
        for (int row = 0; row < tile->rows; row += STRIP_ROWS) {
            TileSlice slice = {row, MIN(STRIP_ROWS, tile->rows - row), column,
                               MIN(SPLIT_COLUMNS, first + columns - column)};
            Strip strip;
            strip_fill(&strip, tile, slice, scratch->summaries);
            if (strip.holds) {
                split_multiply(scratch->split_slices, product->count, &strip, slice, out, stride);
            } else {
                dequantize_slice(tile, slice, scratch->slice, scratch->summaries);
                multiply_slice(scratch, product, slice, true, out, stride);
            }
        }
    }
}

/* out[operand][row] = Σ values[operand][column] × weight[row][column], over `columns` from `first`. With `squared`,
 * the weights are squared first. */
static void multiply(const ProductScratch *scratch, const Product *product, int first, int columns, bool squared,
                     double *out, size_t stride) {
    RowSummary unused[TILE_ROWS];
    if (squared)
        memcpy(unused, scratch->summaries, scratch->tile.rows * sizeof *unused);
    const WeightTile *tile = &scratch->tile;
    bool packs = product->count > (scratch->multiplies_unpacked ? UNPACKED_OPERANDS : FEW_OPERANDS);
    Precision dequant = product->operands->recipe->dequant;
    if (!squared && !precision_rounds(dequant) && is_split(product, first, columns, tile->columns)) {
        multiply_in_integers(scratch, product, first, columns, out, stride);
        return;
    }
    int height = packs ? TILE_ROWS : SMALL_SLICE_ROWS;
    int width = packs ? PACKED_COLUMNS : scratch->multiplies_unpacked ? UNPACKED_COLUMNS : LONG_COLUMNS;
    for (int column = first; column < first + columns; column += width)
        for (int row = 0; row < tile->rows; row += height) {
            TileSlice slice = {row, MIN(height, tile->rows - row), column, MIN(width, first + columns - column)};
            dequantize_slice(tile, slice, scratch->slice, squared ? unused : scratch->summaries);
            if (precision_rounds(dequant))
                for (int i = 0; i < slice.rows * slice.columns; i++)
                    scratch->slice[i] = round_to(dequant, (float)scratch->slice[i]);
            for (int i = 0; squared && i < slice.rows * slice.columns; i++)
                scratch->slice[i] *= scratch->slice[i];
            multiply_slice(scratch, product, slice, column > first, out, stride);
        }
}

ALWAYS_INLINE void add_block_body(const ProductScratch *scratch, const Product *product, int first, bool promotes) {
    int rows = scratch->tile.rows;
    for (int i = 0; i < product->count; i++) {
        const Operand *x = &product->operands[i];
        double scale_error = x->scale_count > 1 ? x->scale_errors[first / x->scale_block] : 0, ends = promotes;
        const double *sums = scratch->block_sums + i * TILE_ROWS;
        double *out = product->out.nominal + i * product->stride, *unpromoted = scratch->unpromoted + i * TILE_ROWS;
        double *squares = scratch->block_squares + i * TILE_ROWS, *radius = scratch->scale_radius + i * TILE_ROWS;
        for (int row = 0; !first && row < rows; row++)
            out[row] = unpromoted[row] = squares[row] = radius[row] = 0;
#pragma omp simd
        for (int row = 0; row < rows; row++) {
            double held = unpromoted[row] + sums[row];
            out[row] += sums[row];
            radius[row] += scale_error * fabs(sums[row]);
            squares[row] += ends * held * held;
            unpromoted[row] = (1 - ends) * held;
        }
    }
}
VECTORISED(static, add_block, (const ProductScratch *scratch, const Product *product, int first, bool promotes),
           (scratch, product, first, promotes))

/* Two errors depend on the sums of blocks along K: that of a unit which promotes its sums to fp32, and that of block
 * scales which are uncertain. Returns 0 if neither applies, else a length that divides the blocks of both. */
static int block_length(const Product *product) {
    int promote = product->operands->recipe->promote;
    for (const Operand *x = product->operands; x < product->operands + product->count; x++)
        if (x->scale_count > 1 && x->largest_scale_error > 16 * EPSILON)
            return promote % x->scale_block ? MX_BLOCK : x->scale_block;
    return promote;
}

static void multiply_in_blocks(const ProductScratch *scratch, const Product *product, int block) {
    int length = scratch->tile.columns, promote = product->operands->recipe->promote;
    for (int first = 0; first < length; first += block) {
        int end = MIN(length, first + block);
        multiply(scratch, product, first, end - first, false, scratch->block_sums, TILE_ROWS);
        add_block(scratch, product, first, promote && (end % promote == 0 || end == length));
    }
}

bool multiply_operands(const ProductScratch *scratch, const Product *product) {
    const WeightTile *tile = &scratch->tile;
    int block = block_length(product);
    if (block)
        multiply_in_blocks(scratch, product, block);
    else
        multiply(scratch, product, 0, tile->columns, false, product->out.nominal, product->stride);
    return block > 0;
}

void multiply_squares(const ProductScratch *scratch, const Product *product) {
    Product squared = *product;
    squared.values = scratch->squared_values;
    squared.length = scratch->tile.columns;
    for (size_t i = 0; i < (size_t)product->count; i++)
        for (size_t k = 0; k < (size_t)squared.length; k++) {
            double value = product->values[i * product->length + k];
            scratch->squared_values[i * squared.length + k] = value * value;
        }
    multiply(scratch, &squared, 0, squared.length, true, scratch->term_squares, TILE_ROWS);
}
