#include "ref/stage/product.h"

#include "base/numeric.h"
#include "ref/stage/chain.h"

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
 * With promotion every P terms: that at 24 bits, plus u·(16·√Σ(block sum)² + P/8·|out| + 48·‖x‖‖w‖·√P/K). A block's sum
 * can cancel while its terms do not, so the root is at least its typical value, ‖x‖‖w‖/√K. The last term is for a short
 * K, whose few blocks do not average out.
 * If no partial sum needs more than `bits` bits above the common grain, there is no error at all. */
ALWAYS_INLINE void bound_row(const ProductScratch *scratch, const RowBounds *rows, const Product *product, int index,
                             bool has_spread, int promote) {
    static const double zeros[TILE_ROWS];
    Operand x = product->operands[index];
    int length = scratch->tile.columns, count = scratch->tile.rows;
    double unit = ldexp(1, -x.recipe->bits), sum_unit = promote ? EPSILON : unit, block_unit = promote ? unit : 0;
    double growth = length_factor(length), typical = x.norm / sqrt(length), error_squares = 0, rescaling_squares = 0;
    double few_blocks = 48 * sqrt(MIN(promote, length)) / length;
    const double *shift = has_spread ? scratch->spread.shift + index * TILE_ROWS : zeros;
    const double *radius = has_spread ? scratch->spread.radius + index * TILE_ROWS : zeros;
    const double *block_squares = scratch->block_squares + index * TILE_ROWS;
    /* Uncertain scales add Σ error × |block sum|; without the sums, ‖x‖‖w‖ bounds them. */
    bool by_block = x.scale_count > 1 && rows->has_block_sums;
    const double *scale_radius = by_block ? scratch->scale_radius + index * TILE_ROWS : zeros;
    double error_of_sum = x.scale_count == 1 ? x.largest_scale_error : 0;
    double error_of_norms = x.scale_count > 1 && !by_block ? x.largest_scale_error : 0;
    const float *biases = scratch->bias;
    Intervals out = intervals_at(product->out, index * product->stride);
#pragma omp simd reduction(+ : error_squares, rescaling_squares)
    for (int row = 0; row < count; row++) {
        double bias = biases[row] * x.bias_factor, nominal = out.nominal[row] + bias, centre = nominal + shift[row];
        double norms = x.norm * rows->norm[row], size = fabs(centre) + radius[row] + fabs(bias);
        double blocks = greater(promote ? sqrt(block_squares[row]) : 0, typical * rows->norm[row]);
        double error = sum_unit * (16 * norms + growth * (size + x.max * rows->max[row])) +
                       block_unit * (16 * blocks + promote / 8.0 * size + few_blocks * norms);
        double grain = lesser(norms > 0 ? x.grain * rows->grain[row] : INFINITY, grain_of(bias));
        error = unit * (norms + fabs(bias)) < grain ? 0 : error;
        double rescaling = scale_radius[row] + error_of_sum * fabs(out.nominal[row]) + error_of_norms * norms;
        double width = error + radius[row] + rescaling;
        error_squares += error * error;
        rescaling_squares += rescaling * rescaling;
        out.nominal[row] = nominal;
        out.lo[row] = (float)(centre - width);
        out.hi[row] = (float)(centre + width);
    }
    if (product->variances) {
#pragma omp atomic
        product->variances[index].accumulation += error_squares / 12;
#pragma omp atomic
        product->variances[index].straddle += has_spread ? scratch->spread.variance[index] : 0;
#pragma omp atomic
        product->variances[index].rescaling += rescaling_squares;
    }
}

ALWAYS_INLINE void bound_products_body(const ProductScratch *scratch, const RowBounds *rows, const Product *product,
                                       int index, bool has_spread) {
    int promote = product->operands[index].recipe->promote;
    if (promote) /* apart, so that the usual loop has no square root */
        bound_row(scratch, rows, product, index, has_spread, promote);
    else
        bound_row(scratch, rows, product, index, has_spread, 0);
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

/* GEMM 1's partial sums in 16 bits. In the class there are four, of terms whose factors may both have been rounded.
 * The bound is less than a chain's, since the allowances of gate, up and the later steps add, and their errors do not.
 */
static void allow_partial_sums(const ProductScratch *scratch, const Product *product, int index) {
    const Operand *x = &product->operands[index];
    bool class = x->recipe->class;
    Intervals out = intervals_at(product->out, index * product->stride);
    for (int row = 0; row < scratch->tile.rows; row++) {
        Chain chain = {MAX(x->recipe->split_k, class ? 4 : 0), class ? 3 : 1,
                       out.nominal[row] - scratch->bias[row] * x->bias_factor,
                       scratch->term_squares[index * TILE_ROWS + row]};
        double error = 0.7 * chain_error(half_of(scratch->dtype), chain);
        out.lo[row] = (float)(out.lo[row] - error);
        out.hi[row] = (float)(out.hi[row] + error);
    }
}

static void round_before_bias(const ProductScratch *scratch, const Operand *x, Intervals out) {
    for (int row = 0; row < scratch->tile.rows; row++) {
        double bias = scratch->bias[row] * x->bias_factor;
        out.nominal[row] = round_to(x->before_bias, out.nominal[row] - bias) + bias;
        out.lo[row] = (float)(round_to(x->before_bias, out.lo[row] - bias) + bias);
        out.hi[row] = (float)(round_to(x->before_bias, out.hi[row] - bias) + bias);
    }
}

static bool needs_squares(const Product *product, const Operand *x) {
    return x->recipe->class || (x->recipe->split_k > 1 && !product->term_norms);
}

static void add_narrow_steps(const ProductScratch *scratch, const Product *product) {
    bool has_squares = false;
    for (int i = 0; i < product->count; i++) {
        const Operand *x = &product->operands[i];
        if (needs_squares(product, x)) {
            if (!has_squares)
                multiply_squares(scratch, product);
            has_squares = true;
            for (int row = 0; product->term_norms && row < scratch->tile.rows; row++)
                product->term_norms[i * product->stride + row] =
                    (float)sqrt(scratch->term_squares[i * TILE_ROWS + row]);
            if (!product->term_norms)
                allow_partial_sums(scratch, product, i);
        }
        if (precision_rounds(x->before_bias))
            round_before_bias(scratch, x, intervals_at(product->out, i * product->stride));
    }
}

void product_compute(const ProductScratch *scratch, const Product *product) {
    const WeightTile *tile = &scratch->tile;
    summarize_rows(tile, may_be_exact(product), scratch->summaries);
    RowBounds rows;
    rows.has_block_sums = multiply_operands(scratch, product);
    bool has_spread = spread_compute(&scratch->spread_scratch, tile, scratch->summaries, product->operands,
                                     product->count, scratch->spread);
    for (int row = 0; row < tile->rows; row++) {
        rows.norm[row] = sqrt(scratch->summaries[row].square_sum);
        rows.max[row] = lesser(scratch->summaries[row].max, rows.norm[row]);
        rows.grain[row] = scratch->summaries[row].grain;
    }
    for (int i = 0; i < product->count; i++)
        bound_products(scratch, &rows, product, i, has_spread);
    add_narrow_steps(scratch, product);
}
