/* What a kernel loses in all: its RMS error against the layer with nothing quantised or rounded. A change of recipe can
 * raise that while the kernel still matches its own reference. */
#pragma once

#include "harness/judge/reference_cache.h"

/* Over the first few tokens that reach an expert. NaN if there are none, or their output is not finite. */
bool total_error(const Call *call, const uint16_t *y, double *total, Error *error);
