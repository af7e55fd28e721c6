/* Minima and maxima of floats in which -0 is less than +0, and a NaN loses to a number. */
#pragma once

#include <math.h>

#define DEFINE_EXTREMES(type)                                                                                          \
    static inline type least_##type(type a, type b) {                                                                  \
        return isnan(a) || b < a || (b == a && copysign(1, b) < 0) ? b : a;                                            \
    }                                                                                                                  \
    static inline type greatest_##type(type a, type b) {                                                               \
        return isnan(a) || b > a || (b == a && copysign(1, b) > 0) ? b : a;                                            \
    }
DEFINE_EXTREMES(float)
DEFINE_EXTREMES(double)
#undef DEFINE_EXTREMES
