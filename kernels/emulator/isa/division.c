/* The three instructions around the Newton steps into which a compiler expands a correctly rounded division. */
#include "kernels/emulator/isa/vector.h"

typedef struct {
    int precision, least_exponent; /* of a normal number */
    int scale;                     /* the power of two by which v_div_scale moves an operand */
} Width;

static const Width SINGLE = {24, -126, 64}, DOUBLE = {53, -1022, 128};

/* As stored, less the bias: a denormal has one less than the least. */
static int stored_exponent(double value, Width width) {
    return fabs(value) < two_to_the(width.least_exponent) ? width.least_exponent - 1
                                                          : ilogb(fmin(fabs(value), 0x1p1023));
}

/* The flag says that the quotient is scaled, since only one of the two operands is. */
static double scaled(double value, double denominator, double numerator, Width width, uint32_t *flag) {
    if (numerator == 0 || denominator == 0)
        return NAN;
    double least = two_to_the(width.least_exponent);
    int above = stored_exponent(numerator, width), below = stored_exponent(denominator, width);
    bool tiny_reciprocal = 1 / fabs(denominator) < least, tiny_quotient = fabs(numerator / denominator) < least;
    bool huge_quotient = above - below >= (2 - width.least_exponent) * 3 / 4;
    int power = 0;
    if (huge_quotient)
        power = value == denominator;
    else if (fabs(denominator) < least)
        power = 1;
    else if (tiny_reciprocal)
        power = !tiny_quotient || value == denominator ? -1 : 0;
    else if (tiny_quotient)
        power = value == numerator;
    else
        power = above < width.least_exponent + width.precision;
    *flag = huge_quotient || (tiny_quotient && fabs(denominator) >= least);
    return ldexp(value, power * width.scale);
}

/* Undoes the scaling before the one rounding. */
static float last_step_f32(float a, float b, float quotient, bool flag) {
    double scale = flag ? two_to_the(fabsf(quotient) >= 1 ? SINGLE.scale : -SINGLE.scale) : 1;
    double product = (double)a * b, sum = product + quotient, lost = product - (sum - quotient);
    if (flag && isfinite(sum) && lost != 0 && !(bits_of_double(sum) & 1))
        sum = nextafter(sum, copysign(INFINITY, lost)); /* rounding to odd makes the second rounding harmless */
    return flag ? (float)(sum * scale) : fmaf(a, b, quotient);
}

static double last_step_f64(double a, double b, double quotient, bool flag) {
    if (!flag || fabs(quotient) >= 1)
        return ldexp(fma(a, b, quotient), flag ? DOUBLE.scale : 0);
    return (double)ldexpl((long double)a * b + quotient, -DOUBLE.scale);
}

static double fixed_up(double quotient, double denominator, double numerator, Width width) {
    double sign = !signbit(denominator) == !signbit(numerator) ? 1 : -1;
    if (!isfinite(numerator) || !isfinite(denominator) || numerator == 0 || denominator == 0)
        return numerator / denominator;
    if (stored_exponent(numerator, width) - stored_exponent(denominator, width) <
        width.least_exponent - width.precision)
        return sign * 0;
    return copysign(isnan(quotient) ? INFINITY : quotient, sign); /* the steps give NaN where the quotient overflows */
}

// clang-format off
#define OPERATIONS(X) \
    X(v_div_scale_f32, F32, F32, F32, F32, FLAG_OUT, scaled(a, b, c, SINGLE, &flag)) \
    X(v_div_scale_f64, F64, F64, F64, F64, FLAG_OUT, scaled(a, b, c, DOUBLE, &flag)) \
    X(v_div_fmas_f32,  F32, F32, F32, F32, FLAG_IN,  last_step_f32(a, b, c, flag)) \
    X(v_div_fmas_f64,  F64, F64, F64, F64, FLAG_IN,  last_step_f64(a, b, c, flag)) \
    X(v_div_fixup_f16, F16, F16, F16, F16, KEEPS_REST, fixed_up(a, b, c, SINGLE)) \
    X(v_div_fixup_f32, F32, F32, F32, F32, 0,        fixed_up(a, b, c, SINGLE)) \
    X(v_div_fixup_f64, F64, F64, F64, F64, 0,        fixed_up(a, b, c, DOUBLE))
// clang-format on

OPERATIONS(VECTOR_DEFINE)
const Opcode DIVISION_OPCODES[] = {OPERATIONS(VECTOR_ROW){0}};
