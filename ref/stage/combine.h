/* The last stage: one token's expert outputs, weighted, added and rounded to bf16. */
#pragma once

#include "ref/moe/reference.h"
#include "ref/stage/product.h"

typedef struct {
    Intervals z; /* GEMM 2's result */
    double weight, weight_error;
    ProductVariance variance;
} Term;

/* Fills out[hidden] and *noise. The nominal result takes the terms in the order given. */
void combine_terms(const Term *terms, int count, const Recipe *recipe, int hidden, Intervals out, TokenNoise *noise);
