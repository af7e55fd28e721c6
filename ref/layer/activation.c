#include "ref/layer/activation.h"

#include "base/names.h"
#include "base/numeric.h"

const Glu GLUS[] = {
    {"swiglu", CURVE_SILU, .gated = true, .is_basic = true},
    {"geglu", CURVE_GELU, .gated = true, .is_basic = true},
    {"geglu_tanh", CURVE_GELU_TANH, .gated = true},
    {"reglu2", CURVE_RELU2, .gated = true},
    {"situv2", CURVE_CAPPED_SILU, .gated = true, .gate_cap = 4, .up_cap = 25},
    {"swiglustep", CURVE_SILU, .gated = true, .limits_after = true, .limit = 7},
    {"silu_no_gate", CURVE_SILU, .gated = false},
    {"gelu_no_gate", CURVE_GELU, .gated = false},
    {"gelu_tanh_no_gate", CURVE_GELU_TANH, .gated = false},
    {"relu2_no_gate", CURVE_RELU2, .gated = false},
    {0},
};

const Glu *glu_find(const char *name) {
    int index = names_find(NAMES_OF(GLUS), name);
    return index < 0 ? NULL : &GLUS[index];
}

int glu_count(void) {
    return COUNT_OF(GLUS) - 1;
}
