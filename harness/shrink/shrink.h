/* Makes a failing case smaller, one key at a time, until no key can be made smaller and still fail the same way. */
#pragma once

#include "cases/spec/spec.h"

typedef struct {
    /* Is given only valid specs. False if it could not find out. */
    bool (*fails_alike)(void *context, const Spec *spec, bool *fails, Error *error);
    void *context;
} ShrinkTest;

/* `spec` is one failing row. It is the smallest found so far when this returns, even with an error. */
bool shrink_spec(Spec *spec, ShrinkTest test, Error *error);
