/* The loop that is written by hand for each instruction set, since small batches spend most of their time in it. */
#pragma once

#include <stdint.h>

/* out[i] = e2m1(code i) × scales[i / 32], for `blocks` blocks. Returns the sum of their squares. */
typedef double Mxfp4Expander(const uint8_t *codes, const float *scales, int blocks, double *out);

/* The one for simd_level(). */
Mxfp4Expander *mxfp4_expander(void);
