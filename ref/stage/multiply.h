/* Operands times one tile of an expert's matrix, in fp64 on OpenBLAS or in integers. */
#pragma once

#include "ref/stage/operand.h"
#include "ref/stage/split_product.h"
#include "ref/stage/spread.h"

enum { TILE_ROWS = 384, GROUP_OPERANDS = 256 };

/* One thread's working memory. */
typedef struct {
    WeightTile tile;
    RowSummary *summaries;
    float *bias;
    double *slice;
    SplitSlice *split_slices; /* [operands] */
    /* Each [operands][TILE_ROWS]: see multiply_in_blocks. */
    double *block_sums, *unpromoted, *block_squares, *scale_radius;
    double *term_squares; /* likewise: Σ (value × weight)² */
    double *squared_values;
    Element dtype; /* the layer's */
    SpreadScratch spread_scratch;
    Spread spread;
    bool multiplies_unpacked;
} ProductScratch;
/* For at most `operands` at a time. On failure arena->failed is set. */
ProductScratch product_scratch(const Layer *layer, int operands, Arena *arena);

/* The tile height for a matrix of `rows`, when so many groups of operands are left. Tall tiles multiply faster, but
 * short ones let the threads finish together. */
int product_tile_rows(int rows, int groups);
/* Reads the rows of the window that the matrix has, at most TILE_ROWS, into scratch->tile and scratch->bias. */
void product_load_tile(ProductScratch *scratch, const Layer *layer, WeightWindow window);

/* For the drift test, summed over a product's elements. */
typedef struct {
    double accumulation, straddle, rescaling;
} ProductVariance;

typedef struct {
    const Operand *operands;
    const double *values; /* [count][length], of which the tile's columns are used */
    int count, length;
    Intervals out; /* [count][stride]; the tile's rows are written */
    size_t stride;
    ProductVariance *variances; /* [count], added to atomically; may be NULL */
    /* For GEMM 2, whose partial sums are the last stage's concern: in the class it gets √Σ (value × weight)², laid out
     * as `out` is. NULL for GEMM 1. */
    float *term_norms;
} Product;

/* Fills out.nominal and the summaries. Returns whether it has the sums of blocks along K too. */
bool multiply_operands(const ProductScratch *scratch, const Product *product);
/* Fills scratch->term_squares. */
void multiply_squares(const ProductScratch *scratch, const Product *product);
