/* Q(·): a row of intervals, quantised, as the input of a dot product. Rounding is monotonic, so it is applied to both
 * ends. Nearly all intervals collapse to one value; those that straddle a step are listed. */
#pragma once

#include "ref/format/rounding.h"
#include "ref/layer/layer.h"
#include "ref/recipe/recipe.h"
#include "ref/stage/split.h"
#include "ref/stage/straddle.h"

typedef struct {
    const Recipe *recipe;
    double bias_factor;
    Precision before_bias; /* what the sum is rounded to before a late bias is added */
    Straddle *straddles;   /* room for one in every channel; they ascend */
    int straddle_count;
    float scale;         /* the one that all its codes were multiplied by, or 1 */
    double largest_code; /* if each block has a dynamic scale, the code of its largest value; else 0 */
    double unit;         /* a power of two near `max`, which keeps fp32 squares from underflowing */
    double reach_factor; /* Σ (|shift| + radius)² over Σ radius² */
    /* A dynamic scale is itself uncertain, and moves all the values that share it together: by at most this fraction.
     */
    float *scale_errors;          /* room for one in every MX_BLOCK channels */
    int scale_count, scale_block; /* 0, or 1 for the whole row, or one for each block of this length */
    double largest_scale_error;
    double norm, max;
    double grain; /* a power of two that divides every value that the row can take, or 0 */
    /* As a product wants them. */
    Split split;
    SortedStraddles sorted;
} Operand;

/* The largest magnitude in a row, which is itself an interval. */
typedef struct {
    double lo, nominal, hi;
} Amax;
Amax amax_of(Intervals row, int count);
Amax amax_merge(Amax a, Amax b);

typedef struct {
    const Format *format;
    ScaleRule rule;
    double static_scale;
    Amax tensor_amax; /* for a dynamic scale of the whole batch */
    int block;        /* in place of one scale for the token, unless 0 */
    double fp8_max;   /* unless 0 */
    bool keeps_row;   /* 16-bit activations have been rounded already, or are not to be */
} Quantizer;

/* Quantises `row` in place and describes it in `operand`, whose `recipe` and arrays are set already. */
void operand_quantize(Operand *operand, Intervals row, int count, const Quantizer *quantizer);
/* The operand of `count` channels of the row, from `first` on. It takes over their straddles, so the parts of one
 * operand are to be taken in order. */
Operand operand_take_part(Operand *whole, Intervals row, int first, int count);
