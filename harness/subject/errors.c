#include "harness/subject/errors.h"

#include "base/names.h"

#include <string.h>

static const char *const RESHAPE_PHRASES[] = {
    "is invalid for input of size", /* torch's view and reshape */
    "view size is not compatible",
    "cannot view a tensor",
    "divisible by",         /* torch's view as a wider type; aiter's and vLLM's shuffles */
    "don't multiply up to", /* torch's unflatten */
    "reshape",              /* numpy, Triton, and torch on an empty tensor */
    "shape mismatch",
    "must match the size of tensor",
    "must match the existing size",
    "sizes of tensors must match",
    "shapes cannot be multiplied",
    "cannot make_shape_compatible", /* Triton */
    NULL,
};

static const char *const DEVICE_PHRASES[] = {"cuda",    "hip",    "hsa",    "gpu",    "blas", "device",
                                             "illegal", "launch", "memory", "captur", NULL};

static bool mentions(const char *text, const char *const *phrases) {
    for (; *phrases; phrases++)
        if (strcasestr(text, *phrases))
            return true;
    return false;
}

Cause subject_error_cause(const char *declared, const char *text) {
    int cause = declared ? names_find(CAUSE_NAMES, declared) : -1;
    if (cause > CAUSE_NONE && cause != CAUSE_ERROR)
        return (Cause)cause;
    return mentions(text, RESHAPE_PHRASES) ? CAUSE_RESHAPE : CAUSE_ERROR;
}

bool subject_error_needs_restart(Cause cause, const char *text) {
    return cause <= CAUSE_PROTOCOL || cause == CAUSE_OVERRUN || mentions(text, DEVICE_PHRASES);
}
