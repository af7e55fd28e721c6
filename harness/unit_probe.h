/* Measures how many bits a kernel's matrix unit keeps, and how often it moves its sums to fp32. The kernel is given a
 * layer whose up projection computes big + small − big; the output shows whether the small term survived. */
#pragma once

#include "cases/workload.h"
#include "harness/subject.h"

typedef struct {
    bool measured; /* false if the layer is too narrow, or the kernel declined or gave no usable answer */
    int bits, promote;
} MatrixUnit;

/* Uses the workload's shape and formats, and leaves the subject with another layer loaded. */
bool unit_probe(Subject *subject, const Workload *workload, MatrixUnit *unit, Error *error);
