/* Counter-based random numbers: a draw is a pure function of the seed and of what it is for. Only integer arithmetic
 * and correctly rounded operations are used, so it is the same on every machine. */
#pragma once

#include <Random123/philox.h>
#include <stdint.h>

typedef enum {
    STREAM_TABLES,
    STREAM_CODES,
    STREAM_SCALES,
    STREAM_BIAS,
    STREAM_EXPERT,
    STREAM_LAYER,
    STREAM_TOKEN,
    STREAM_TOKEN_BLOCK,
    STREAM_ROUTE,
    STREAM_FUZZ,
    STREAM_SMOOTHING,
    STREAM_ZEROS
} Stream;

typedef struct {
    uint32_t word[4];
} Draw;

static inline Draw draw(uint64_t seed, Stream stream, uint32_t a, uint32_t b, uint32_t c) {
    philox4x32_ctr_t counter = {{stream, a, b, c}};
    philox4x32_key_t key = {{(uint32_t)seed, (uint32_t)(seed >> 32)}};
    philox4x32_ctr_t result = philox4x32(counter, key);
    return (Draw){{result.v[0], result.v[1], result.v[2], result.v[3]}};
}

/* From 0 to count − 1. */
static inline int pick(uint32_t word, int count) {
    return (int)((uint64_t)word * (uint64_t)count >> 32);
}

/* In [0, 1). */
static inline double uniform(uint32_t word) {
    return word * 0x1p-32;
}

/* The sum of four bytes is close to normal: variance 1, and within ±GAUSSIAN_REACH. */
#define GAUSSIAN_REACH 3.46
static inline double gaussian(uint32_t word) {
    uint32_t sum = (word & 255) + (word >> 8 & 255) + (word >> 16 & 255) + (word >> 24);
    return (sum - 510.5 + uniform(word * 2654435761U)) / 147.8;
}
