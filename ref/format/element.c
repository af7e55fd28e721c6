#include "ref/format/element.h"

#include <math.h>
#include <pthread.h>

const char *const TIES_NAMES[] = {"even", "away", NULL};
const char *const HALF_NAMES[] = {"bf16", "fp16", NULL};

const ElementInfo ELEMENTS[] = {
    [ELEMENT_BF16] = {"bf16", 16, 7, 127, KIND_IEEE, 0x1.fep127},
    [ELEMENT_FP16] = {"fp16", 16, 10, 15, KIND_IEEE, 65504},
    [ELEMENT_E2M1] = {"e2m1", 4, 1, 1, KIND_FINITE, 6},
    [ELEMENT_E4M3FN] = {"e4m3fn", 8, 3, 7, KIND_FN, 448},
    [ELEMENT_E4M3FNUZ] = {"e4m3fnuz", 8, 3, 8, KIND_FNUZ, 240},
    [ELEMENT_E5M2] = {"e5m2", 8, 2, 15, KIND_IEEE, 57344},
    [ELEMENT_E5M2FNUZ] = {"e5m2fnuz", 8, 2, 16, KIND_FNUZ, 57344},
    [ELEMENT_E2M3] = {"e2m3", 6, 3, 1, KIND_FINITE, 7.5},
    [ELEMENT_E3M2] = {"e3m2", 6, 2, 3, KIND_FINITE, 28},
    [ELEMENT_INT8] = {"int8", 8, 0, 0, KIND_SIGNED, 127},
    [ELEMENT_INT4] = {"int4", 4, 0, 0, KIND_SIGNED, 7},
    [ELEMENT_UINT4] = {"uint4", 4, 0, 0, KIND_UNSIGNED, 15},
    [ELEMENT_F32] = {"f32", 32, 23, 127, KIND_IEEE, 0x1.fffffep127},
    [ELEMENT_E8M0] = {"e8m0", 8, 0, 127, KIND_FN, 0x1p127},
    {0},
};

static unsigned sign_bit(const ElementInfo *info) {
    return 1U << (info->bits - 1);
}

static unsigned top_exponent_code(const ElementInfo *info) {
    return sign_bit(info) - (1U << info->mantissa_bits);
}

double element_decode(Element element, unsigned code) {
    const ElementInfo *info = &ELEMENTS[element];
    unsigned sign = sign_bit(info), magnitude = code & (sign - 1), unit = 1U << info->mantissa_bits;
    if (element_is_integer(element))
        return magnitude + (code & sign) * (info->kind == KIND_SIGNED ? -1.0 : 1.0);
    if ((info->kind == KIND_FN && magnitude == sign - 1) || (info->kind == KIND_FNUZ && code == sign))
        return NAN;
    int exponent = (int)(magnitude >> info->mantissa_bits);
    unsigned mantissa = magnitude & (unit - 1);
    double value = exponent ? ldexp(unit + mantissa, exponent - info->bias - info->mantissa_bits)
                            : ldexp(mantissa, 1 - info->bias - info->mantissa_bits);
    if (info->kind == KIND_IEEE && magnitude >= top_exponent_code(info))
        value = mantissa ? NAN : INFINITY;
    return code & sign ? -value : value;
}

/* Two 16-bit types, and the small ones. */
static float half_values[ELEMENT_FP16 + 1][1 << 16], small_values[ELEMENT_F32][1 << 8];

static float *table_of(Element element) {
    return element <= ELEMENT_FP16 ? half_values[element] : small_values[element];
}

static void fill_tables(void) {
    for (Element element = 0; element < ELEMENT_F32; element++)
        for (unsigned code = 0; code < 1U << ELEMENTS[element].bits; code++)
            table_of(element)[code] = (float)element_decode(element, code);
}

const float *element_values(Element element) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_tables);
    return table_of(element);
}

static unsigned integer_code(const ElementInfo *info, double value, Ties ties) {
    value = fmin(info->max, fmax(value, info->kind == KIND_SIGNED ? -info->max - 1 : 0));
    return (unsigned)(int)(ties == TIES_AWAY ? round(value) : nearbyint(value)) & ((1U << info->bits) - 1);
}

static unsigned nan_code(const ElementInfo *info, unsigned sign) {
    return info->kind == KIND_FNUZ ? sign_bit(info) : sign | (sign_bit(info) - 1);
}

unsigned element_encode(Element element, double value, Ties ties, bool saturate) {
    const ElementInfo *info = &ELEMENTS[element];
    if (element_is_integer(element))
        return integer_code(info, value, ties);
    unsigned sign = signbit(value) ? sign_bit(info) : 0;
    if (isnan(value))
        return nan_code(info, sign);
    double magnitude = fmin(fabs(value), saturate || info->kind == KIND_FINITE ? info->max : 2 * info->max);
    int least_exponent = 1 - info->bias, exponent = magnitude > 0 ? ilogb(magnitude) : least_exponent;
    if (exponent < least_exponent)
        exponent = least_exponent;
    double steps = ldexp(magnitude, info->mantissa_bits - exponent);
    steps = ties == TIES_AWAY ? round(steps) : nearbyint(steps);
    if (ldexp(steps, exponent - info->mantissa_bits) > info->max)
        return info->kind == KIND_IEEE ? sign | top_exponent_code(info) : nan_code(info, sign);
    /* `steps` includes the hidden bit, which carries into the exponent field. */
    unsigned code = ((unsigned)(exponent - least_exponent) << info->mantissa_bits) + (unsigned)steps;
    return info->kind == KIND_FNUZ && code == 0 ? 0 : sign | code;
}

unsigned packed_code(Element element, const uint8_t *codes, size_t index) {
    size_t bits = (size_t)ELEMENTS[element].bits, first = index * bits;
    unsigned word = codes[first / 8] | (unsigned)codes[(first + bits - 1) / 8] << 8;
    return word >> first % 8 & ((1U << bits) - 1);
}

void pack_code(Element element, uint8_t *codes, size_t index, unsigned code) {
    size_t bits = (size_t)ELEMENTS[element].bits, first = index * bits;
    unsigned mask = ((1U << bits) - 1) << first % 8;
    code <<= first % 8;
    for (size_t byte = first / 8; mask; byte++, mask >>= 8, code >>= 8)
        codes[byte] = (uint8_t)((codes[byte] & ~mask) | code);
}

uint8_t e8m0_encode(float scale) {
    return (uint8_t)(float_bits(scale) >> 23);
}

uint16_t bf16_from_double(double value) {
    if (!(fabs(value) >= 0x1p-126 && fabs(value) < 0x1p127))
        return value == 0 ? (signbit(value) ? 0x8000 : 0) : element_encode(ELEMENT_BF16, value, TIES_EVEN, false);
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits += (1ULL << 44) - 1 + (bits >> 45 & 1);
    return (uint16_t)((bits >> 48 & 0x8000) | (((bits << 1) >> 46) - ((1023 - 127) << 7)));
}
