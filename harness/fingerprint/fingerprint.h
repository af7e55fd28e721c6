/* Finds a kernel's recipe, and the activation format that it really uses, from its outputs alone. */
#pragma once

#include "harness/fingerprint/unit_probe.h"
#include "harness/trial/trial.h"

typedef struct {
    Recipe recipe;
    const Format *activations;
    bool explains; /* every output is inside the envelope of this recipe and format */
    int64_t elements, outside;
    const char *undecided; /* keys on which these outputs have no bearing; they keep the more precise value */
} Fingerprint;

/* `calls` share their formats. The first should have `normal` data. */
bool fingerprint_find(const CallRecord *calls, int call_count, MatrixUnit unit, Fingerprint *found, Error *error);
