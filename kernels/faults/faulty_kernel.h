/* A subject that computes the reference with a fault, under the name and formats of a built-in kernel. */
#pragma once

#include "kernels/faults/fault.h"
#include "ref/layer.h"

typedef struct {
    const char *name;
    WeightFormat weights;
    ActivationFormat activations[2]; /* the same twice if it takes one */
    bool reduces;                    /* it takes all-reduces, and no layer */
} KernelFormats;

/* NULL, with an error that lists the names, if there is no such kernel. */
const KernelFormats *faulty_kernel_find(const char *name, Error *error);
bool faulty_kernel_takes(const KernelFormats *kernel, WeightFormat weights, ActivationFormat activations);
/* Serves stdin and stdout until the end of input, and returns a status for main. */
int faulty_kernel_serve(const KernelFormats *kernel, const Fault *fault);
