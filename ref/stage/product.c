#include "ref/stage/product.h"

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
        .tile = {.codes = arena_alloc(arena, TILE_ROWS * weight_row_bytes(WEIGHTS_BF16, columns) + 4, 1),
                 .scales = ARENA_NEW(arena, float, scales),
                 .zeros = ARENA_NEW(arena, float, scales)},
        .summaries = ARENA_NEW(arena, RowSummary, TILE_ROWS),
        .bias = ARENA_NEW(arena, float, TILE_ROWS),
        .slice = ARENA_NEW(arena, double, MAX(TILE_ROWS * PACKED_COLUMNS, SMALL_SLICE_ROWS * LONG_COLUMNS)),
        .block_sums = ARENA_NEW(arena, double, results),
        .unpromoted = ARENA_NEW(arena, double, results),
        .scale_radius = ARENA_NEW(arena, double, results),
        .block_squares = ARENA_NEW(arena, double, results),
        .split_scratch = split_scratch(TILE_ROWS, operands, unpacked, arena),
        .spread_scratch = spread_scratch(columns, arena),
        .spread = {ARENA_NEW(arena, double, results), ARENA_NEW(arena, double, results), TILE_ROWS,
                   ARENA_NEW(arena, double, operands)}};
}

int product_tile_rows(int rows, int groups) {
    enum { TASKS_PER_THREAD = 7, LEAST_ROWS = TILE_ROWS / 4 };
    int height = TILE_ROWS;
    while (height > LEAST_ROWS && groups * (rows / height) < TASKS_PER_THREAD * omp_get_max_threads())
        height /= 2;
    return height;
}

void product_load_tile(ProductScratch *scratch, const Layer *layer, int expert, Matrix matrix, int row, int rows) {
    WeightTile *tile = &scratch->tile;
    tile->format = layer_expert_format(layer, expert);
    tile->rows = MIN(rows, layer_matrix_rows(layer, matrix) - row);
    tile->columns = layer_matrix_columns(layer, matrix);
    layer_read_weights(layer, expert, matrix, row, tile->rows, tile->codes, tile->scales);
    WeightWindow window = layer_rows(layer, expert, matrix, row, tile->rows);
    if (tile->format->has_zeros)
        layer_read_part(layer, PART_ZEROS, window, tile->zeros);
    if (tile->format->has_tensor_scale) { /* multiplied in fp32, as the libraries that dequantise do */
        float tensor_scale = 1;
        layer_read_part(layer, PART_TENSOR_SCALE, window, &tensor_scale);
        cblas_sscal(tile->rows * weight_row_scales(tile->format, tile->columns), tensor_scale, tile->scales, 1);
    }
    layer_read_bias(layer, expert, matrix, row, tile->rows, scratch->bias);
}

static void multiply_slice(const ProductScratch *scratch, const Product *product, TileSlice slice, bool adds,
                           double *out, size_t stride) {
    int length = scratch->tile.columns;
    const double *values = product->values + slice.column;
    if (scratch->multiplies_unpacked || product->count > FEW_OPERANDS)
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, product->count, slice.rows, slice.columns, 1, values,
                    length, scratch->slice, slice.columns, adds, out + slice.row, (int)stride);
    else
        for (int i = 0; i < product->count; i++)
            cblas_dgemv(CblasRowMajor, CblasNoTrans, slice.rows, slice.columns, 1, scratch->slice, slice.columns,
                        values + (size_t)i * length, 1, adds, out + i * stride + slice.row, 1);
}

/* out[operand][row] = Σ values[operand][column] × weight[row][column], over `columns` from `first`. */
static void multiply(const ProductScratch *scratch, const Product *product, int first, int columns, double *out,
                     size_t stride) {
    const WeightTile *tile = &scratch->tile;
    bool packs = product->count > (scratch->multiplies_unpacked ? UNPACKED_OPERANDS : FEW_OPERANDS);
    Precision dequant = product->operands->recipe->dequant;
    int height = packs ? TILE_ROWS : SMALL_SLICE_ROWS;
    int width = packs ? PACKED_COLUMNS : scratch->multiplies_unpacked ? UNPACKED_COLUMNS : LONG_COLUMNS;
    for (int column = first; column < first + columns; column += width)
        for (int row = 0; row < tile->rows; row += height) {
            TileSlice slice = {row, MIN(height, tile->rows - row), column, MIN(width, first + columns - column)};
            dequantize_slice(tile, slice, scratch->slice, scratch->summaries);
            if (precision_rounds(dequant))
                for (int i = 0; i < slice.rows * slice.columns; i++)
                    scratch->slice[i] = round_half(precision_half(dequant, ELEMENT_BF16), (float)scratch->slice[i]);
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
        multiply(scratch, product, first, end - first, scratch->block_sums, TILE_ROWS);
        add_block(scratch, product, first, promote && (end % promote == 0 || end == length));
    }
}

static double length_factor(int length) {
    return fmax(8 * sqrt(length), length / 8.0);
}

double product_relative_error(const Recipe *recipe, int length) {
    double unit = ldexp(1, -recipe->bits);
    return recipe->promote ? EPSILON * length_factor(length) + unit * recipe->promote / 8
                           : unit * length_factor(length);
}

/* The tile's rows, column by column, as the loop below wants them. */
typedef struct {
    double norm[TILE_ROWS], max[TILE_ROWS], grain[TILE_ROWS];
    bool has_block_sums;
} RowBounds;

/* With u = 2^−bits, a dot product of length K gets ± u·(16·‖x‖‖w‖ + max(8√K, K/8)·(|out| + |bias| + max|x|·max|w|)).
 * With promotion every P terms: that at 24 bits, plus u·(16·√Σ(block sum)² + P/8·|out|). A block's sum can cancel while
 * its terms do not, so the root is at least its typical value, ‖x‖‖w‖/√K.
 * If no partial sum needs more than `bits` bits above the common grain, there is no error at all. */
ALWAYS_INLINE void bound_products_body(const ProductScratch *scratch, const RowBounds *rows, const Product *product,
                                       int index, bool has_spread) {
    static const double zeros[TILE_ROWS];
    Operand x = product->operands[index];
    int length = scratch->tile.columns, count = scratch->tile.rows, promote = x.recipe->promote;
    double unit = ldexp(1, -x.recipe->bits), sum_unit = promote ? EPSILON : unit, block_unit = promote ? unit : 0;
    double growth = length_factor(length), typical = x.norm / sqrt(length), variance = 0, rescaling_squares = 0;
    const double *shift = has_spread ? scratch->spread.shift + index * TILE_ROWS : zeros;
    const double *radius = has_spread ? scratch->spread.radius + index * TILE_ROWS : zeros;
    const double *block_squares = promote ? scratch->block_squares + index * TILE_ROWS : zeros;
    /* Uncertain scales add Σ error × |block sum|; without the sums, ‖x‖‖w‖ bounds them. */
    bool by_block = x.scale_count > 1 && rows->has_block_sums;
    const double *scale_radius = by_block ? scratch->scale_radius + index * TILE_ROWS : zeros;
    double error_of_sum = x.scale_count == 1 ? x.largest_scale_error : 0;
    double error_of_norms = x.scale_count > 1 && !by_block ? x.largest_scale_error : 0;
    const float *biases = scratch->bias;
    Intervals out = intervals_at(product->out, index * product->stride);
#pragma omp simd reduction(+ : variance, rescaling_squares)
    for (int row = 0; row < count; row++) {
        double bias = biases[row] * x.bias_factor, nominal = out.nominal[row] + bias, centre = nominal + shift[row];
        double norms = x.norm * rows->norm[row], size = fabs(centre) + radius[row] + fabs(bias);
        double blocks = greater(sqrt(block_squares[row]), typical * rows->norm[row]);
        double error = sum_unit * (16 * norms + growth * (size + x.max * rows->max[row])) +
                       block_unit * (16 * blocks + promote / 8.0 * size);
        double grain = lesser(norms > 0 ? x.grain * rows->grain[row] : INFINITY, grain_of(bias));
        error = unit * (norms + fabs(bias)) < grain ? 0 : error;
        double rescaling = scale_radius[row] + error_of_sum * fabs(out.nominal[row]) + error_of_norms * norms;
        double width = error + radius[row] + rescaling;
        variance += error * error / 12;
        rescaling_squares += rescaling * rescaling;
        out.nominal[row] = nominal;
        out.lo[row] = (float)(centre - width);
        out.hi[row] = (float)(centre + width);
    }
    if (product->variances) {
#pragma omp atomic
        product->variances[index].accumulation += variance;
#pragma omp atomic
        product->variances[index].straddle += has_spread ? scratch->spread.variance[index] : 0;
#pragma omp atomic
        product->variances[index].rescaling += rescaling_squares;
    }
}
VECTORISED(static, bound_products,
           (const ProductScratch *scratch, const RowBounds *rows, const Product *product, int index, bool has_spread),
           (scratch, rows, product, index, has_spread))

/* Finding the weights' grain costs a pass over them, and is of use only if an operand has few enough bits. */
static bool may_be_exact(const Product *product) {
    for (const Operand *x = product->operands; x < product->operands + product->count; x++)
        if (x->norm > 0 && ldexp(x->norm, 8 - x->recipe->bits) < x->grain)
            return true;
    return false;
}

void product_compute(const ProductScratch *scratch, const Product *product) {
    const WeightTile *tile = &scratch->tile;
    summarize_rows(tile, may_be_exact(product), scratch->summaries);
    int block = block_length(product);
    if (block)
        multiply_in_blocks(scratch, product, block);
    else if (!split_multiply(&scratch->split_scratch, tile, scratch->summaries, product->operands, product->count,
                             product->out.nominal, product->stride))
        multiply(scratch, product, 0, tile->columns, product->out.nominal, product->stride);

    bool has_spread = spread_compute(&scratch->spread_scratch, tile, scratch->summaries, product->operands,
                                     product->count, scratch->spread);
    RowBounds rows;
    rows.has_block_sums = block > 0;
    for (int row = 0; row < tile->rows; row++) {
        rows.norm[row] = sqrt(scratch->summaries[row].square_sum);
        rows.max[row] = lesser(scratch->summaries[row].max, rows.norm[row]);
        rows.grain[row] = scratch->summaries[row].grain;
    }
    for (int i = 0; i < product->count; i++)
        bound_products(scratch, &rows, product, i, has_spread);
}
