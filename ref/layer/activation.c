#include "ref/layer/activation.h"

#include "base/names.h"
#include "base/numeric.h"

const Glu GLUS[] = {
    {"swiglu", "g * sigmoid(alpha * g) * (u + beta)", CURVE_SILU, .gated = true, .is_basic = true},
    {"geglu", "gelu(g) * (u + beta)", CURVE_GELU, .gated = true, .is_basic = true},
    {"geglu_tanh", "gelu_tanh(g) * (u + beta)", CURVE_GELU_TANH, .gated = true},
    {"reglu2", "relu(g)^2 * (u + beta)", CURVE_RELU2, .gated = true},
    {"situv2", "b * tanh(g / b) * sigmoid(alpha * g) * (c * tanh(u / c) + beta)", CURVE_CAPPED_SILU, .gated = true,
     .gate_cap = 4, .up_cap = 25},
    {"swiglustep", "min(g * sigmoid(alpha * g), limit) * (u + beta)", CURVE_SILU, .gated = true, .limits_after = true,
     .limit = 7},
    {"silu_no_gate", "g * sigmoid(alpha * g)", CURVE_SILU, .gated = false},
    {"gelu_no_gate", "gelu(g)", CURVE_GELU, .gated = false},
    {"gelu_tanh_no_gate", "gelu_tanh(g)", CURVE_GELU_TANH, .gated = false},
    {"relu2_no_gate", "relu(g)^2", CURVE_RELU2, .gated = false},
    {0},
};

const Glu *glu_find(const char *name) {
    int index = names_find(NAMES_OF(GLUS), name);
    return index < 0 ? NULL : &GLUS[index];
}

int glu_count(void) {
    return COUNT_OF(GLUS) - 1;
}
