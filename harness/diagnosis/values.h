/* What a failed call's wrong values look like: NaN, zeros, a gain, an offset, or a copy of something else. */
#pragma once

#include "harness/diagnosis/evidence.h"

/* Counts of the sample's elements that are outside, and sums over its wrong tokens. Each token is scaled to the same
 * size, so that loud ones do not drown the rest. */
typedef struct {
    int elements, not_finite, unwritten, zeros, towards_zero;
    double got_got, got_right, right_right;
} Shape;

Shape shape_of(const Evidence *evidence);
/* "at 2.5 times the right values" */
void describe_values(const Evidence *evidence, Shape shape, Text *text);
/* Whether the output is only NaN or zeros, which any number of faults would explain. */
bool is_featureless(const Evidence *evidence);
