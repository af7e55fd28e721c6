/* A built-in kernel as a subject: its state and its answers to load, run and reduce. */
#pragma once

#include "kernels/hip/catalogue.h"

/* How many channels and columns of a matrix something covers. */
typedef struct {
    int channels, columns;
} Extent;

typedef struct {
    Weights weights;
    Extent owned; /* what the loader wrote; the rest of the padding is left as 0xFF */
} StoredMatrix;

typedef struct {
    const Kernel *kernel;
    Device device;
    Options options;
    StoredMatrix gate_up, down;
} BuiltIn;

/* `state` is a BuiltIn. */
bool built_in_load(void *state, MoecheckRequest *request, const MoecheckLayer *layer);
bool built_in_run(void *state, MoecheckRequest *request, const MoecheckLayer *layer, const MoecheckBatch *batch);
bool built_in_reduce(void *state, MoecheckRequest *request, const MoecheckReduce *reduce);

/* Pads and shuffles MXFP4 weights as the kernel's storage requires, and uploads them. */
bool store_arranged(BuiltIn *self, MoecheckRequest *request, const MoecheckLayer *layer);
/* What CK computes of a padded matrix when it is given these pad arguments. */
Extent ck_extent(const Weights *weights, int hidden_pad, int intermediate_pad);
