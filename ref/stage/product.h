/* Operands times one tile of an expert's matrix, plus the bias, in fp64 on OpenBLAS, with the interval that fp32
 * accumulation in any order stays within. */
#pragma once

#include "ref/stage/split_product.h"
#include "ref/stage/spread.h"

enum { TILE_ROWS = 384, GROUP_OPERANDS = 256 };

/* One thread's working memory. */
typedef struct {
    WeightTile tile;
    RowSummary *summaries;
    float *bias;
    double *slice;
    /* Each [operands][TILE_ROWS]: see multiply_in_blocks. */
    double *block_sums, *unpromoted, *block_squares, *scale_radius;
    SplitScratch split_scratch;
    SpreadScratch spread_scratch;
    Spread spread;
    bool multiplies_unpacked;
} ProductScratch;
/* For at most `operands` at a time. On failure arena->failed is set. */
ProductScratch product_scratch(const Layer *layer, int operands, Arena *arena);

/* The tile height for a matrix of `rows`, when so many groups of operands are left. Tall tiles multiply faster, but
 * short ones let the threads finish together. */
int product_tile_rows(int rows, int groups);
/* Reads up to `rows` rows, at most TILE_ROWS, from `row` on, into scratch->tile and scratch->bias. */
void product_load_tile(ProductScratch *scratch, const Layer *layer, int expert, Matrix matrix, int row, int rows);

/* For the drift test, summed over a product's elements. */
typedef struct {
    double accumulation, straddle, rescaling;
} ProductVariance;

typedef struct {
    const Operand *operands;
    const double *values; /* [count][the tile's columns] */
    int count;
    Intervals out; /* [count][stride]; the tile's rows are written */
    size_t stride;
    ProductVariance *variances; /* [count], added to atomically; may be NULL */
} Product;
void product_compute(const ProductScratch *scratch, const Product *product);

/* The share of |out| that a dot product of this length may lose. Matrix units truncate, hence the linear term. */
double product_relative_error(const Recipe *recipe, int length);
