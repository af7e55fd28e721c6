/* Fills the keys of a case that were not given, from its model or checkpoint and from each other. A key means the same
 * with a model as without, and what is filled in yields to what was given: `experts=4` lowers a model's top_k of 9. */
#pragma once

#include "cases/models.h"
#include "cases/spec/spec_keys.h"

/* Remembers the last model, so that a sweep reads its files once. Start from {0}. */
typedef struct {
    const char *source;
    int layer;
    Model model;
} SpecFiller;

/* `given` is indexed by SpecKey. */
bool spec_fill(Spec *spec, const bool *given, SpecFiller *filler, Arena *arena, Error *error);
