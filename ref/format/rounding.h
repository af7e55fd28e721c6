/* Rounding on doubles, without branches or calls, so that loops over it vectorise. Each function is monotonic. */
#pragma once

#include "ref/format/element.h"
#include "ref/machine/simd.h"

#include <math.h>

/* Half the distance between neighbouring fp32 values near 1. */
#define EPSILON 0x1p-24

ALWAYS_INLINE uint64_t double_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

ALWAYS_INLINE double double_from_bits(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Unlike fmin and fmax these are one instruction. A NaN in `b` comes through. */
ALWAYS_INLINE double lesser(double a, double b) {
    return a < b ? a : b;
}
ALWAYS_INLINE double greater(double a, double b) {
    return a > b ? a : b;
}

/* The largest and the smallest magnitude in [lo, hi]. */
ALWAYS_INLINE double far_end(double lo, double hi) {
    return greater(-lo, hi);
}
ALWAYS_INLINE double near_end(double lo, double hi) {
    return greater(0, greater(lo, -hi));
}

/* The power of two at or below |value|; 0 for 0. */
ALWAYS_INLINE double binade(double value) {
    return double_from_bits(double_bits(value) & 0x7FF0000000000000);
}

/* The largest power of two that divides `value`; infinite for 0. */
ALWAYS_INLINE double grain_of(double value) {
    double magnitude = fabs(value);
    uint64_t bits = double_bits(magnitude);
    double lowest_bit = magnitude == binade(magnitude) ? magnitude : magnitude - double_from_bits(bits & (bits - 1));
    return magnitude == 0 ? INFINITY : lowest_bit;
}

/* Adding 2^52 steps leaves no room for a fraction of a step. */
ALWAYS_INLINE double round_to_step(double magnitude, double step) {
    double shifter = step * 0x1p52;
    return (magnitude + shifter) - shifter;
}

/* The values of a 16-bit type, with overflow. bf16 overflows only where fp32 does. */
typedef struct {
    double relative_step, least_step, max;
} Half;

ALWAYS_INLINE Half half_of(Element element) {
    return element == ELEMENT_FP16 ? (Half){0x1p-10, 0x1p-24, 65504} : (Half){0x1p-7, 0x1p-133, INFINITY};
}

/* 0 for 0. */
ALWAYS_INLINE double half_ulp(Half half, double value) {
    return value == 0 ? 0 : greater(half.least_step, binade(value) * half.relative_step);
}

ALWAYS_INLINE double round_half(Half half, double value) {
    double magnitude = round_to_step(fabs(value), greater(half.least_step, binade(value) * half.relative_step));
    return copysign(magnitude > half.max ? INFINITY : magnitude, value);
}

ALWAYS_INLINE double truncate_half(Half half, double value) {
    double step = half_ulp(half, value), magnitude = round_to_step(fabs(value), step);
    return copysign(lesser(half.max, magnitude > fabs(value) ? magnitude - step : magnitude), value);
}

/* A way of rounding to a 16-bit type. */
typedef struct {
    Half half;
    double tie_nudge, shortfall; /* as in Grid, in steps */
} Rounding;

ALWAYS_INLINE double round_as(Rounding way, double value) {
    double step = greater(way.half.least_step, binade(value) * way.half.relative_step);
    double magnitude = round_to_step(greater(0, fabs(value) * way.tie_nudge - way.shortfall * step), step);
    return copysign(magnitude > way.half.max ? (way.shortfall > 0 ? way.half.max : INFINITY) : magnitude, value);
}

/* The type's neighbours of a value. No way of rounding it, and no finer type, gives a result outside them. */
ALWAYS_INLINE double half_below(Half half, double value) {
    double nearest = round_half(half, value);
    return nearest > value ? lesser(half.max, nearest - half_ulp(half, value)) : nearest;
}
ALWAYS_INLINE double half_above(Half half, double value) {
    return -half_below(half, -value);
}

ALWAYS_INLINE double round_bf16(double value) {
    return round_half(half_of(ELEMENT_BF16), value);
}

/* The values of a small format, with saturation. */
typedef struct {
    double least_normal, relative_step, max;
    double tie_nudge; /* a factor just above 1 sends ties away from zero */
    double shortfall; /* just under half a step makes a grid of integers truncate */
} Grid;

static inline Grid grid_of(Element element, Ties ties) {
    const ElementInfo *info = &ELEMENTS[element];
    double nudge = ties == TIES_AWAY ? 1 + 0x1p-50 : 1;
    if (element_is_integer(element)) /* as if they were all subnormal */
        return (Grid){ldexp(1, info->bits), ldexp(1, -info->bits), info->max, nudge, 0};
    return (Grid){ldexp(1, 1 - info->bias), ldexp(1, -info->mantissa_bits), info->max, nudge, 0};
}

ALWAYS_INLINE double grid_step(Grid grid, double value) {
    return greater(grid.least_normal, binade(value)) * grid.relative_step;
}

ALWAYS_INLINE double round_to_grid(Grid grid, double value) {
    double magnitude = lesser(grid.max, fabs(value));
    return copysign(round_to_step(greater(0, magnitude * grid.tie_nudge - grid.shortfall), grid_step(grid, magnitude)),
                    value);
}

/* A row of values, each with the interval that a right kernel's fp32 value lies in. */
typedef struct {
    double *nominal;
    float *lo, *hi;
} Intervals;

ALWAYS_INLINE Intervals intervals_at(Intervals row, size_t offset) {
    return (Intervals){row.nominal + offset, row.lo + offset, row.hi + offset};
}

ALWAYS_INLINE void round_row(Rounding way, Intervals row, int count) {
#pragma omp simd
    for (int i = 0; i < count; i++) {
        row.nominal[i] = round_as(way, row.nominal[i]);
        row.lo[i] = (float)round_as(way, row.lo[i]);
        row.hi[i] = (float)round_as(way, row.hi[i]);
    }
}

/* Makes room for `roundings` to the nearest at unknown places in a product, and one more, of any kind, at its end. */
ALWAYS_INLINE void loosen_row(Half half, int roundings, Intervals row, int count) {
    double share = roundings * half.relative_step / 2, least = roundings * half.least_step / 2;
#pragma omp simd
    for (int i = 0; i < count; i++) {
        double floor = row.lo[i] == 0 && row.hi[i] == 0 ? 0 : least;
        row.lo[i] = (float)half_below(half, row.lo[i] - greater(floor, share * fabsf(row.lo[i])));
        row.hi[i] = (float)half_above(half, row.hi[i] + greater(floor, share * fabsf(row.hi[i])));
    }
}
