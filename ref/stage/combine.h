/* The last stage: one token's expert outputs, weighted, added and rounded to its type. */
#pragma once

#include "ref/stage/product.h"

/* The drift test's allowances for one token: noise from rounding, and from codes that may fall either way. */
typedef struct {
    double rounding_variance, straddle_variance;
    double rescaling; /* the most that uncertain dynamic scales can move the token, as a length */
} TokenNoise;

typedef struct {
    Intervals z;        /* GEMM 2's result, or one tile's share of it */
    const float *norms; /* in the class: √Σ of the squares of the products in each */
    double weight, weight_error;
    ProductVariance variance;
} Term;

/* Fills out[layer->hidden] and *noise. The nominal result takes the terms in the order given. */
void combine_terms(const Term *terms, int count, const Recipe *recipe, const Layer *layer, Intervals out,
                   TokenNoise *noise);
