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

/* `count` is a multiple of 32. Codes are packed as by pack_code. Scales are E8M0. */
void mx_quantize(const float *values, size_t count, Element element, ScaleRule rule, Ties ties, uint8_t *codes,
                 uint8_t *scales);

/* The ways in which quantisers with ordinary scales differ. All arithmetic is fp32, as theirs is. */
typedef struct {
    Element element;
    Ties ties;
    size_t block_rows, block_columns; /* what shares a scale; blocks at the edges may be partial */
    float max;                        /* scale = amax / max */
    float least_amax, least_scale;
    float static_scale; /* used for every block unless 0 */
    float tensor_scale; /* unless 0, scales are relative to it and rounded to E4M3 */
    bool truncates;     /* integer codes are rounded towards zero */
    bool power_of_two;  /* the scale is rounded up to one */
    bool by_reciprocal; /* values are multiplied by 1 / scale, not divided */
} BlockScheme;

/* `scales` is [⌈rows / block_rows⌉][⌈columns / block_columns⌉]. A scale that would be 0 is 1.
 * With `zeros`, which is laid out likewise, codes span a block's range and 0, and not only its largest magnitude. */
void block_quantize(const float *values, size_t rows, size_t columns, const BlockScheme *scheme, uint8_t *codes,
                    float *scales, uint8_t *zeros);
