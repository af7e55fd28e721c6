/* Random small cases whose sizes and token counts lie near the boundaries of tiles and buckets. */
#pragma once

#include "cases/spec/spec.h"

/* Appends one case, of one data family and one rank. It depends only on the seed and the formats. */
bool random_case_draw(SpecList *list, uint64_t seed, const Format *weights, const Format *activations, Error *error);
