/* What aiter's quantisation kernels make of x, computed on the host. It shares nothing with the reference. */
#pragma once

#include "kernels/aiter_asm/families.h"

/* A row of FP8 codes with one scale, which it returns. NaN stays NaN and is left out of the scale. */
float quantise_fp8(uint8_t *codes, const uint16_t *x, size_t count, bool fnuz, float least_maximum);
/* 32 values into 16 bytes, the first in a low nibble. Returns the least E8M0 scale that clips none. */
uint8_t quantise_mxfp4(uint8_t *codes, const uint16_t *x);
