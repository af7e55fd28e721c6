/* The fp32 multiplications that lie between the stages: routing weights and smoothing. */
#pragma once

#include "ref/format/rounding.h"

typedef struct {
    double factor, factor_error;    /* the second is relative */
    const float *factors, *addends; /* one for each value, or NULL */
} Rescaling;

/* out = row × factor × factors + addends, with no slack where fp32 is exact. The two may be the same. */
void rescale_row(Intervals row, int count, Rescaling by, Intervals out);
