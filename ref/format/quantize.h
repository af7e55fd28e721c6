/* Quantisers: values to codes and scales. A value is decode(code) × scale. Inputs are finite. */
#pragma once

#include "ref/format/table.h"

#include <stddef.h>

typedef enum {
    RULE_FLOOR,
    RULE_RCEIL,
    RULE_EVEN,
    RULE_CEIL,
    RULE_EVEN175,
    RULE_NEAR15,
    RULE_NOEMAX,
    RULE_RFLOOR,
    RULE_ANY /* one of the first three */
} ScaleRule;
extern const char *const SCALE_RULE_NAMES[];

/* The power-of-two scale of an MX block whose largest magnitude is `amax`; at least 2^-127. Monotonic in `amax`. */
double mx_scale(Element element, ScaleRule rule, double amax);

/* `count` is a multiple of 32. E2M1 codes are packed two to a byte, the even element low. Scales are E8M0. */
void mx_quantize(const float *values, size_t count, Element element, ScaleRule rule, Ties ties, uint8_t *codes,
                 uint8_t *scales);

/* The ways in which FP8 quantisers with ordinary scales differ. All arithmetic is fp32, as theirs is. */
typedef struct {
    Element element;
    Ties ties;
    size_t block_rows, block_columns; /* what shares a scale; blocks at the edges may be partial */
    float max;                        /* scale = amax / max */
    float least_amax, least_scale;
    float static_scale; /* used for every block unless 0 */
    bool power_of_two;  /* the scale is rounded up to one */
    bool by_reciprocal; /* values are multiplied by 1 / scale, not divided */
} Fp8Scheme;

/* `scales` is [⌈rows / block_rows⌉][⌈columns / block_columns⌉]. A scale that would be 0 is 1. */
void fp8_quantize(const float *values, size_t rows, size_t columns, const Fp8Scheme *scheme, uint8_t *codes,
                  float *scales);
