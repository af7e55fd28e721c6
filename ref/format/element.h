/* The types of single codes and scales. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef enum {
    ELEMENT_BF16,
    ELEMENT_FP16,
    ELEMENT_E2M1,
    ELEMENT_E4M3FN,
    ELEMENT_E4M3FNUZ,
    ELEMENT_E5M2,
    ELEMENT_E5M2FNUZ,
    ELEMENT_E2M3,
    ELEMENT_E3M2,
    ELEMENT_INT8,
    ELEMENT_INT4,
    ELEMENT_UINT4,
    ELEMENT_F32, /* these two are only ever scales, and have no codec here */
    ELEMENT_E8M0
} Element;

typedef enum { TIES_EVEN, TIES_AWAY } Ties;
extern const char *const TIES_NAMES[];

/* The floating-point kinds differ in their infinities and NaNs. */
typedef enum { KIND_FINITE, KIND_FN, KIND_FNUZ, KIND_IEEE, KIND_SIGNED, KIND_UNSIGNED } ElementKind;

typedef struct {
    const char *name;
    int bits, mantissa_bits, bias;
    ElementKind kind;
    double max;
} ElementInfo;
/* Indexed by Element; the last row has no name. */
extern const ElementInfo ELEMENTS[];

static inline bool element_is_integer(Element element) {
    return ELEMENTS[element].kind >= KIND_SIGNED;
}

double element_decode(Element element, unsigned code);
/* The same, as a table with an entry for every code. */
const float *element_values(Element element);
/* Rounds to nearest. Past the range: ±max if `saturate`, else Inf or NaN as the format has them.
 * Integers always saturate, signed ones at −max − 1. */
unsigned element_encode(Element element, double value, Ties ties, bool saturate);

/* Codes are packed with no gaps, little-endian: code 0 has the lowest bits of byte 0. */
unsigned packed_code(Element element, const uint8_t *codes, size_t index);
void pack_code(Element element, uint8_t *codes, size_t index, unsigned code);

static inline uint32_t float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* 2^(byte − 127), and NaN for 255. */
static inline float e8m0_decode(uint8_t byte) {
    return float_from_bits((uint32_t)byte << 23 | (uint32_t)(byte == 0 || byte == 255) << 22);
}
/* The inverse, for a value that e8m0_decode can return. */
uint8_t e8m0_encode(float scale);

static inline float bf16_to_float(uint16_t code) {
    return float_from_bits((uint32_t)code << 16);
}

/* To nearest even, in one rounding. */
uint16_t bf16_from_double(double value);

/* A layer's inputs and outputs are of one of the two 16-bit types, its `dtype`. These names are indexed by Element. */
extern const char *const HALF_NAMES[];

static inline float half_to_float(Element half, uint16_t code) {
    int32_t magnitude = code & 0x7FFF;
    float normal = float_from_bits(((uint32_t)magnitude << 13) + ((magnitude < 0x7C00 ? 112U : 224U) << 23));
    float fp16 = magnitude < 0x400 ? (float)magnitude * 0x1p-24F : normal;
    return half == ELEMENT_BF16 ? bf16_to_float(code) : code & 0x8000 ? -fp16 : fp16;
}

static inline uint16_t half_from_double(Element half, double value) {
    return half == ELEMENT_BF16 ? bf16_from_double(value) : (uint16_t)element_encode(half, value, TIES_EVEN, false);
}
