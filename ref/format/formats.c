#include "ref/format/formats.h"

#include <math.h>

const char *const ELEMENT_NAMES[] = {"e2m1", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "fp16", "bf16", NULL};
const char *const TIES_NAMES[] = {"even", "away", NULL};

const ElementInfo *element_info(Element element) {
    static const ElementInfo table[] = {
        [ELEMENT_E2M1] = {2, 1, 1, 2, 6, SPECIALS_NONE},
        [ELEMENT_E4M3FN] = {4, 3, 7, 8, 448, SPECIALS_FN},
        [ELEMENT_E4M3FNUZ] = {4, 3, 8, 7, 240, SPECIALS_FNUZ},
        [ELEMENT_E5M2] = {5, 2, 15, 15, 57344, SPECIALS_IEEE},
        [ELEMENT_E5M2FNUZ] = {5, 2, 16, 15, 57344, SPECIALS_FNUZ},
        [ELEMENT_FP16] = {5, 10, 15, 15, 65504, SPECIALS_IEEE},
        [ELEMENT_BF16] = {8, 7, 127, 127, 0x1.fep127, SPECIALS_IEEE},
    };
    return &table[element];
}

static unsigned sign_bit(const ElementInfo *info) {
    return 1U << (info->exponent_bits + info->mantissa_bits);
}

static unsigned top_exponent_code(const ElementInfo *info) {
    return sign_bit(info) - (1U << info->mantissa_bits);
}

double element_decode(Element element, unsigned code) {
    const ElementInfo *info = element_info(element);
    unsigned sign = sign_bit(info), magnitude = code & (sign - 1), unit = 1U << info->mantissa_bits;
    if ((info->specials == SPECIALS_FN && magnitude == sign - 1) || (info->specials == SPECIALS_FNUZ && code == sign))
        return NAN;
    int exponent = (int)(magnitude >> info->mantissa_bits);
    unsigned mantissa = magnitude & (unit - 1);
    double value = exponent ? ldexp(unit + mantissa, exponent - info->bias - info->mantissa_bits)
                            : ldexp(mantissa, 1 - info->bias - info->mantissa_bits);
    if (info->specials == SPECIALS_IEEE && magnitude >= top_exponent_code(info))
        value = mantissa ? NAN : INFINITY;
    return code & sign ? -value : value;
}

static unsigned nan_code(const ElementInfo *info, unsigned sign) {
    return info->specials == SPECIALS_FNUZ ? sign_bit(info) : sign | (sign_bit(info) - 1);
}

unsigned element_encode(Element element, double value, Ties ties, bool saturate) {
    const ElementInfo *info = element_info(element);
    unsigned sign = signbit(value) ? sign_bit(info) : 0;
    if (isnan(value))
        return nan_code(info, sign);
    double magnitude = fmin(fabs(value), saturate || info->specials == SPECIALS_NONE ? info->max : 2 * info->max);
    int least_exponent = 1 - info->bias, exponent = magnitude > 0 ? ilogb(magnitude) : least_exponent;
    if (exponent < least_exponent)
        exponent = least_exponent;
    double steps = ldexp(magnitude, info->mantissa_bits - exponent);
    steps = ties == TIES_AWAY ? round(steps) : nearbyint(steps);
    if (ldexp(steps, exponent - info->mantissa_bits) > info->max)
        return info->specials == SPECIALS_IEEE ? sign | top_exponent_code(info) : nan_code(info, sign);
    /* `steps` includes the hidden bit, which carries into the exponent field. */
    unsigned code = ((unsigned)(exponent - least_exponent) << info->mantissa_bits) + (unsigned)steps;
    return info->specials == SPECIALS_FNUZ && code == 0 ? 0 : sign | code;
}

float e8m0_decode(uint8_t byte) {
    if (byte == 0 || byte == 255)
        return byte ? NAN : 0x1p-127F;
    return bf16_to_float((uint16_t)(byte << 7));
}

uint8_t e8m0_encode(float scale) {
    uint32_t bits;
    memcpy(&bits, &scale, sizeof bits);
    return (uint8_t)(bits >> 23);
}

uint16_t bf16_from_double(double value) {
    if (!(fabs(value) >= 0x1p-126 && fabs(value) < 0x1p127))
        return value == 0 ? (signbit(value) ? 0x8000 : 0) : element_encode(ELEMENT_BF16, value, TIES_EVEN, false);
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits += (1ULL << 44) - 1 + (bits >> 45 & 1);
    return (uint16_t)((bits >> 48 & 0x8000) | (((bits << 1) >> 46) - ((1023 - 127) << 7)));
}
