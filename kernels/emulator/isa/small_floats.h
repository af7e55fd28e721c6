/* Floating-point formats narrower than 32 bits, as AMD's instructions read and write them. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static inline uint32_t bits_of_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_of_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint64_t bits_of_double(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline double double_of_bits(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline double two_to_the(int exponent) {
    return double_of_bits((uint64_t)(exponent + 1023) << 52);
}

/* Of a denormal, a zero of the same sign. */
static inline uint32_t flushed_bits(uint32_t bits) {
    return bits & 0x7F800000 ? bits : bits & 0x80000000;
}

static inline float flushed(float value) {
    return float_of_bits(flushed_bits(bits_of_float(value)));
}

typedef struct {
    int bits, mantissa_bits, bias;
    uint32_t largest;  /* the code of the largest finite value */
    uint32_t overflow; /* the code of anything larger */
    uint32_t nan;      /* FNUZ has it in place of the negative zero */
    bool has_infinity;
} SmallFloat;

static const SmallFloat HALF = {16, 10, 15, 0x7BFF, 0x7C00, 0x7E00, true};
static const SmallFloat BRAIN = {16, 7, 127, 0x7F7F, 0x7F80, 0x7FC0, true};
static const SmallFloat E4M3 = {8, 3, 7, 0x7E, 0x7F, 0x7F, false};
static const SmallFloat E5M2 = {8, 2, 15, 0x7B, 0x7C, 0x7F, true};
static const SmallFloat E4M3_FNUZ = {8, 3, 8, 0x7F, 0x80, 0x80, false};
static const SmallFloat E5M2_FNUZ = {8, 2, 16, 0x7F, 0x80, 0x80, false};
static const SmallFloat E2M3 = {6, 3, 1, 0x1F, 0x1F, 0x1F, false};
static const SmallFloat E3M2 = {6, 2, 3, 0x1F, 0x1F, 0x1F, false};
static const SmallFloat E2M1 = {4, 1, 1, 0x7, 0x7, 0x7, false};

/* Bits above the code are ignored. */
static inline float small_decode(SmallFloat format, uint32_t code) {
    uint32_t sign = 1U << (format.bits - 1), magnitude = code & (sign - 1);
    uint32_t normal = (magnitude << (23 - format.mantissa_bits)) + ((uint32_t)(127 - format.bias) << 23);
    uint32_t denormal =
        bits_of_float((float)(int)magnitude * (float)two_to_the(1 - format.bias - format.mantissa_bits));
    uint32_t bits = magnitude >> format.mantissa_bits ? normal : denormal;
    bits = magnitude > format.largest || (code & (2 * sign - 1)) == (format.nan == sign ? sign : UINT32_MAX)
               ? 0x7FC00000
               : bits;
    bits = magnitude == (format.has_infinity ? format.overflow : UINT32_MAX) ? 0x7F800000 : bits;
    return float_of_bits(bits | (code & sign) << (32 - format.bits));
}

typedef enum { NEAREST, NEAREST_SATURATING, TOWARD_ZERO } Rounding;

static inline uint32_t small_encode(SmallFloat format, double value, Rounding rounding) {
    uint32_t sign = 1U << (format.bits - 1), code;
    if (isnan(value)) {
        code = format.nan;
    } else if (isinf(value)) {
        code = format.overflow;
    } else {
        int exponent = (int)(bits_of_double(value) >> 52 & 0x7FF) - 1023;
        exponent = exponent < 1 - format.bias ? 1 - format.bias : exponent;
        double steps = fabs(value) * two_to_the(format.mantissa_bits - exponent);
        steps = rounding == TOWARD_ZERO ? steps : steps + 0x1p52 - 0x1p52;
        code = ((uint32_t)(exponent + format.bias - 1) << format.mantissa_bits) + (uint32_t)steps;
        code = code <= format.largest ? code : rounding == NEAREST ? format.overflow : format.largest;
    }
    return signbit(value) && (code || format.nan != sign) ? code | sign : code;
}
