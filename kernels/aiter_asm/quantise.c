#include "kernels/aiter_asm/quantise.h"

#include <math.h>
#include <string.h>

float widen(uint16_t code, bool is_fp16) {
    int exponent = code >> 10 & 31, mantissa = code & 1023;
    if (is_fp16)
        return (code >> 15 ? -1.0F : 1.0F) * (exponent == 31 ? (mantissa ? NAN : INFINITY)
                                              : exponent     ? ldexpf((float)(1024 + mantissa), exponent - 25)
                                                             : ldexpf((float)mantissa, -24));
    uint32_t bits = (uint32_t)code << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static float largest(const float *x, size_t count, float least) {
    for (size_t i = 0; i < count; i++)
        least = fmaxf(least, fabsf(x[i]));
    return least;
}

/* The nearest code, ties to even, of a magnitude within the format's range. A mantissa that rounds up carries. */
static unsigned encode(float magnitude, int mantissa_bits, int bias) {
    int exponent = ilogbf(fmaxf(magnitude, ldexpf(1, 1 - bias)));
    return ((exponent + bias - 1) << mantissa_bits) + (int)rintf(ldexpf(magnitude, mantissa_bits - exponent));
}

float quantise_fp8(uint8_t *codes, const float *x, size_t count, bool fnuz, float least_maximum) {
    float most = fnuz ? 240 : 448, scale = largest(x, count, least_maximum) * (1 / most);
    float inverse = scale > 0 ? 1 / scale : 0;
    for (size_t i = 0; i < count; i++) {
        float value = x[i] * inverse;
        unsigned code = encode(fminf(fabsf(value), most), 3, fnuz ? 8 : 7);
        bool negative = signbit(value) && (code || !fnuz); /* FNUZ spends the negative zero on NaN */
        codes[i] = isnan(value) ? (fnuz ? 0x80 : 0x7F) : code | negative << 7;
    }
    return scale;
}

/* Towards zero. */
float quantise_int8(uint8_t *codes, const float *x, size_t count) {
    float scale = largest(x, count, 0) / 127;
    for (size_t i = 0; i < count; i++)
        codes[i] = scale > 0 && isfinite(x[i]) ? (uint8_t)(int8_t)(x[i] / scale) : 0;
    return scale;
}

uint8_t quantise_mxfp4(uint8_t *codes, const float *x) {
    float needed = fminf(largest(x, 32, 1e-10F) * (1.0F / 6), 0x1p127F);
    int exponent = ilogbf(needed);
    exponent += needed > ldexpf(1, exponent);
    memset(codes, 0, 16);
    for (int i = 0; i < 32; i++) {
        float value = ldexpf(x[i], -exponent);
        codes[i / 2] |= (encode(fminf(fabsf(value), 6), 1, 1) | (signbit(value) ? 8 : 0)) << i % 2 * 4;
    }
    return (uint8_t)(exponent + 127);
}
