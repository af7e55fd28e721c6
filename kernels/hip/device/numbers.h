/* The kernels' own number formats. They share nothing with the reference, so that a mistake in either shows.
 * NaN passes through every function. */
#pragma once

#include "kernels/hip/device/platform.h"
#include "kernels/hip/stages.h"

DEVICE float as_float(uint32_t bits) {
    float value;
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

DEVICE uint32_t as_bits(float value) {
    uint32_t bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits;
}

constexpr uint32_t SIGN = 0x80000000, EXPONENT = 0x7F800000, MANTISSA = 0x007FFFFF, QUIET_NAN = 0x7FC00000;

DEVICE float magnitude(float value) {
    return as_float(as_bits(value) & ~SIGN);
}

DEVICE float at_most(float value, float limit) {
    return value > limit ? limit : value;
}

DEVICE float clamp(float value, float least, float most) {
    return value < least ? least : at_most(value, most);
}

DEVICE float from_bf16(uint16_t code) {
    return as_float(uint32_t(code) << 16);
}

DEVICE uint16_t to_bf16(float value) {
    uint32_t bits = as_bits(value);
    return ((bits & ~SIGN) > EXPONENT ? QUIET_NAN : bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

/* Two values that are exact in bf16, the first in the low half. */
DEVICE uint32_t pack_pair(float first, float second) {
    return as_bits(first) >> 16 | (as_bits(second) & 0xFFFF0000);
}

/* 2^(byte − 127); byte 0 is an fp32 subnormal and 255 is NaN. */
DEVICE float from_e8m0(uint32_t byte) {
    return as_float(byte == 0 ? 0x00400000 : byte == 255 ? QUIET_NAN : byte << 23);
}

template <int MANTISSA_BITS_, int BIAS_, int MAX_> struct Minifloat {
    static constexpr int MANTISSA_BITS = MANTISSA_BITS_, BIAS = BIAS_;
    static constexpr float MAX = MAX_;

    /* The value of a code without its sign. Read as if it were normal, a subnormal comes out as the mean of its value
     * and the least normal one. */
    DEVICE static float decode_magnitude(uint32_t code) {
        float as_normal = as_float((code << (23 - MANTISSA_BITS)) + ((127 - BIAS) << 23));
        return smaller(as_normal, as_normal + as_normal - as_float((128 - BIAS) << 23));
    }

    /* The inverse, for a value of the format. */
    DEVICE static uint32_t encode_magnitude(float value) {
        float least_normal = as_float((128 - BIAS) << 23);
        bool subnormal = magnitude(value) < least_normal;
        uint32_t bits = as_bits(magnitude(value) + (subnormal ? least_normal : 0));
        return (bits - ((127 - BIAS + subnormal) << 23)) >> (23 - MANTISSA_BITS);
    }

    /* To nearest even, by adding a number whose last place is the format's step. Does not saturate; |value| < 2^100. */
    DEVICE static float round(float value) {
        uint32_t exponent = as_bits(value) & EXPONENT, least = (128 - BIAS) << 23;
        float shifter = as_float((exponent < least ? least : exponent) + ((23 - MANTISSA_BITS) << 23));
        return as_float(as_bits(magnitude(value) + shifter - shifter) | (as_bits(value) & SIGN));
    }

    DEVICE static float round_saturating(float value) { return round(clamp(value, -MAX, MAX)); }
};

using E2M1 = Minifloat<1, 1, 6>;
using E4M3 = Minifloat<3, 7, 448>;
using E4M3Fnuz = Minifloat<3, 8, 240>;
using Fp16 = Minifloat<10, 15, 65504>;

DEVICE float from_e2m1(uint32_t code) {
    return as_float(as_bits(E2M1::decode_magnitude(code & 7)) | (code & 8) << 28);
}

DEVICE float from_e4m3(uint32_t code) {
    uint32_t nan = (code & 0x7F) == 0x7F ? QUIET_NAN : 0;
    return as_float(as_bits(E4M3::decode_magnitude(code & 0x7F)) | nan | (code & 0x80) << 24);
}

DEVICE bool is_nan(float value) {
    return (as_bits(value) & ~SIGN) > EXPONENT;
}

/* These two take a value of the format. E2M1 has no NaN. */
DEVICE uint32_t to_e2m1(float value) {
    return (E2M1::encode_magnitude(value) & 7) | as_bits(value) >> 31 << 3;
}

DEVICE uint32_t to_e4m3(float value) {
    return is_nan(value) ? 0x7F : E4M3::encode_magnitude(value) | as_bits(value) >> 31 << 7;
}

/* 32 values of a row in bf16, or else their codes from the first word on and an E8M0 scale in SCALE_WORD. */
constexpr int SCALE_WORD = 8;
constexpr uint32_t E8M0_ONE = 127, E8M0_NAN = 255;
struct alignas(16) Slice {
    uint32_t pairs[SLICE / 2];
};

/* The first `available` elements, then zeros; in wide loads where the address allows. */
template <class T, int COUNT> DEVICE void load_run(T (&to)[COUNT], const T *from, int available) {
    struct alignas(16) Run {
        T elements[COUNT];
    };
    if (available >= COUNT && (EMULATED || reinterpret_cast<uintptr_t>(from) % 16 == 0)) {
        if constexpr (EMULATED) {
            __builtin_memcpy(to, from, sizeof to);
        } else {
            Run run = *reinterpret_cast<const Run *>(from);
            __builtin_memcpy(to, &run, sizeof to);
        }
        return;
    }
    UNROLL for (int i = 0; i < COUNT; i++) to[i] = i < available ? from[i] : T(0);
}
