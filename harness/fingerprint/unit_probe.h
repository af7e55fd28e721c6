/* Measures how many bits a kernel's matrix unit keeps, and how often it moves its sums to fp32. The kernel is given a
 * layer whose up projection computes big + small − big; the output shows whether the small term survived. */
#pragma once

#include "ref/layer/layer.h"

typedef struct {
    bool measured; /* false if the layer is too narrow, or the kernel declined or gave no usable answer */
    int bits, promote;
} MatrixUnit;

/* Runs the kernel under test and fills y[tokens][hidden], or returns false. `logits` select the batch's ids. */
typedef bool KernelCall(void *context, const Layer *layer, const Batch *batch, const float *logits, uint16_t *y);

/* Uses the sizes and formats of `shape`, and at least `tokens` tokens, since kernels choose instructions by both. */
bool unit_probe(const Layer *shape, int tokens, KernelCall *call, void *context, MatrixUnit *unit, Error *error);
