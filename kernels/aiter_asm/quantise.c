#include "kernels/aiter_asm/quantise.h"

#include <math.h>
#include <string.h>

static float from_bf16(uint16_t code) {
    uint32_t bits = (uint32_t)code << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static float largest(const uint16_t *x, size_t count, float least) {
    for (size_t i = 0; i < count; i++)
        least = fmaxf(least, fabsf(from_bf16(x[i])));
    return least;
}

/* The nearest code, ties to even, of a magnitude within the format's range. A mantissa that rounds up carries. */
static unsigned encode(float magnitude, int mantissa_bits, int bias) {
    int exponent = ilogbf(fmaxf(magnitude, ldexpf(1, 1 - bias)));
    return ((exponent + bias - 1) << mantissa_bits) + (int)rintf(ldexpf(magnitude, mantissa_bits - exponent));
}

float quantise_fp8(uint8_t *codes, const uint16_t *x, size_t count, bool fnuz, float least_maximum) {
    float most = fnuz ? 240 : 448, scale = largest(x, count, least_maximum) * (1 / most);
    float inverse = scale > 0 ? 1 / scale : 0;
    for (size_t i = 0; i < count; i++) {
        float value = from_bf16(x[i]) * inverse;
        unsigned code = encode(fminf(fabsf(value), most), 3, fnuz ? 8 : 7);
        bool negative = signbit(value) && (code || !fnuz); /* FNUZ spends the negative zero on NaN */
        codes[i] = isnan(value) ? (fnuz ? 0x80 : 0x7F) : code | negative << 7;
    }
    return scale;
}

uint8_t quantise_mxfp4(uint8_t *codes, const uint16_t *x) {
    float needed = fminf(largest(x, 32, 1e-10F) * (1.0F / 6), 0x1p127F);
    int exponent = ilogbf(needed);
    exponent += needed > ldexpf(1, exponent);
    memset(codes, 0, 16);
    for (int i = 0; i < 32; i++) {
        float value = ldexpf(from_bf16(x[i]), -exponent);
        codes[i / 2] |= (encode(fminf(fabsf(value), 6), 1, 1) | (signbit(value) ? 8 : 0)) << i % 2 * 4;
    }
    return (uint8_t)(exponent + 127);
}
