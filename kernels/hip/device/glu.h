/* m = act(min(g, limit)) · (clamp(u, ±limit) + beta), in fp32. */
#pragma once

#include "kernels/hip/device/numbers.h"

/* To a few fp32 ulps of the result. AMD's erfcf is in a device library that not every toolchain has. */
DEVICE double complementary_error(double z) {
    constexpr int TERMS = 30;
    constexpr double ROOT_PI = 1.7724538509055160273;
    double size = z < 0 ? -z : z, square = z * z;
    if (!(size >= 2)) { /* erf's Taylor series */
        double power = z, sum = z;
        for (int n = 1; n < TERMS; n++) {
            power *= -square / n;
            sum += power / (2 * n + 1);
        }
        return 1 - 2 / ROOT_PI * sum;
    }
    double tail = 0;
    if (size < 11) { /* Laplace's continued fraction */
        double fraction = size;
        for (int n = TERMS; n > 0; n--)
            fraction = size + 0.5 * n / fraction;
        float rounded = float(square);
        tail = exponential(-rounded) * (1 + (rounded - square)) / (ROOT_PI * fraction);
    }
    return z < 0 ? 2 - tail : tail;
}

DEVICE float apply_glu(const GluShape &shape, float gate, float up) {
    constexpr double ROOT_HALF = 0.70710678118654752440;
    gate = at_most(gate, shape.limit);
    float activated = shape.gelu ? float(0.5 * gate * complementary_error(-ROOT_HALF * gate))
                                 : gate / (1 + exponential(-shape.alpha * gate));
    return activated * (clamp(up, -shape.limit, shape.limit) + shape.beta);
}
