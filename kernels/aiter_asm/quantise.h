/* The quantisers that aiter runs before an object, on the host. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

float widen(uint16_t code, bool is_fp16);
/* Each returns the scale. */
float quantise_fp8(uint8_t *codes, const float *x, size_t count, bool fnuz, float least_maximum);
float quantise_int8(uint8_t *codes, const float *x, size_t count);
uint8_t quantise_mxfp4(uint8_t *codes, const float *x); /* 32 values */
