#include "ref/layer/activation.h"

#include "base/names.h"

const Glu GLUS[] = {
    {"swiglu", .gated = true, .is_basic = true},
    {"geglu", .gated = true, .is_basic = true},
    {0},
};

const Glu *glu_find(const char *name) {
    int index = names_find(NAMES_OF(GLUS), name);
    return index < 0 ? NULL : &GLUS[index];
}
