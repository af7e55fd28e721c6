/* Bit manipulation that the scalar and vector units have in common. */
#pragma once

#include <stdint.h>

static inline uint64_t low_bits(unsigned count) {
    return count < 64 ? (UINT64_C(1) << count) - 1 : UINT64_MAX;
}

static inline int64_t sign_extended(uint64_t value, unsigned bits) {
    return bits == 0 ? 0 : bits >= 64 ? (int64_t)value : (int64_t)(value << (64 - bits)) >> (64 - bits);
}

static inline uint64_t reversed(uint64_t value, int bits) {
    uint64_t result = 0;
    for (int bit = 0; bit < bits; bit++)
        result |= (value >> bit & 1) << (bits - 1 - bit);
    return result;
}

/* Both are -1 if no bit is set. */
static inline int leading_zeros(uint64_t value, int bits) {
    return value ? __builtin_clzll(value) - (64 - bits) : -1;
}

static inline int trailing_zeros(uint64_t value) {
    return value ? __builtin_ctzll(value) : -1;
}

static inline int64_t clamped(int64_t value, int64_t least, int64_t most) {
    return value < least ? least : value > most ? most : value;
}
