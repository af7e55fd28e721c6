/* One row of an aiter fmoe table, and the cases that it stands for. */
#pragma once

#include "cases/spec/spec.h"

typedef struct {
    const char *name;     /* where it came from */
    Spec spec;            /* as written: padded sizes, one rank's intermediate, the bucket's token count */
    const char *key;      /* what aiter looks it up by */
    const char *decision; /* what it tells aiter to run, without the timings */
} AiterRow;

/* Whether aiter ever looks up this token count. */
bool aiter_is_bucket(int tokens);
/* Appends both ends of the row's token bucket, at the row's sizes and at those of a model that pads to them. */
bool aiter_row_expand(SpecList *list, const AiterRow *row, Error *error);
