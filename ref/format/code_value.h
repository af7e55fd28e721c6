/* The values of the commonest codes, by arithmetic rather than tables, so that loops over them vectorise. */
#pragma once

#include "ref/format/element.h"
#include "ref/format/rounding.h"

ALWAYS_INLINE float e2m1_value(uint32_t code) {
    int32_t magnitude = (int32_t)(code & 7);
    int32_t bits = magnitude < 2 ? -magnitude & 126 << 23 : (magnitude << 22) + (126 << 23);
    return float_from_bits((uint32_t)bits | (code & 8) << 28);
}

ALWAYS_INLINE float e4m3_value(uint32_t code) {
    int32_t magnitude = (int32_t)(code & 0x7F);
    float normal = float_from_bits(((uint32_t)magnitude << 20) + (120U << 23));
    float value = magnitude < 8 ? (float)magnitude * 0x1p-9F : normal;
    uint32_t nan = magnitude == 0x7F ? INT32_MAX : 0;
    return float_from_bits(float_bits(value) | nan | (code & 0x80) << 24);
}

ALWAYS_INLINE int code_bits(Element element) {
    return element == ELEMENT_BF16 ? 16 : element == ELEMENT_E4M3FN || element == ELEMENT_INT8 ? 8 : 4;
}

/* Of the code in the lowest bits of `word`. `element` is a constant: bf16, or one of FOR_SMALL_CODE's. */
ALWAYS_INLINE float code_value(Element element, uint32_t word) {
    int spare = 32 - code_bits(element);
    return element == ELEMENT_E2M1     ? e2m1_value(word)
           : element == ELEMENT_E4M3FN ? e4m3_value(word)
           : element == ELEMENT_BF16   ? float_from_bits(word << spare)
           : element == ELEMENT_UINT4  ? (float)(int32_t)(word & 15)
                                       : (float)((int32_t)(word << spare) >> spare);
}

/* Calls function(ELEMENT, ...) with the constant that `element` equals, or gives `otherwise`. */
#define FOR_SMALL_CODE(element, otherwise, function, ...)                                                              \
    ((element) == ELEMENT_E2M1     ? function(ELEMENT_E2M1, __VA_ARGS__)                                               \
     : (element) == ELEMENT_E4M3FN ? function(ELEMENT_E4M3FN, __VA_ARGS__)                                             \
     : (element) == ELEMENT_INT8   ? function(ELEMENT_INT8, __VA_ARGS__)                                               \
     : (element) == ELEMENT_INT4   ? function(ELEMENT_INT4, __VA_ARGS__)                                               \
     : (element) == ELEMENT_UINT4  ? function(ELEMENT_UINT4, __VA_ARGS__)                                              \
                                   : (otherwise))
