/* The vector unit's floating-point arithmetic. Functions that hardware approximates are rounded as libm rounds them. */
#include "kernels/emulator/isa/extremes.h"
#include "kernels/emulator/isa/vector.h"

#include <float.h>

static inline double median(double a, double b, double c) {
    double low = least_double(a, b), high = greatest_double(a, b);
    return isnan(a) || isnan(b) || isnan(c) ? least_double(low, c) : greatest_double(low, least_double(high, c));
}

static inline int exponent_of(double value) {
    int exponent = 0;
    frexp(value, &exponent);
    return isfinite(value) ? exponent : 0;
}

static inline double mantissa_of(double value) {
    int exponent;
    return frexp(value, &exponent);
}

static inline double fraction_of(double value, double largest) {
    double fraction = value - floor(value);
    return fraction > largest ? largest : fraction;
}

/* `C` is the C type in which the format is computed, and `f` the suffix of its functions. */
#define ARITHMETIC(X, type, T, C, f, traits)                                                                           \
    X(v_add_##type, T, T, T, NO, 0, a + b)                                                                             \
    X(v_mul_##type, T, T, T, NO, 0, (a * b))                                                                           \
    X(v_fma_##type, T, T, T, T, traits, fma##f(a, b, c))                                                               \
    X(v_min_##type, T, T, T, NO, 0, least_##C(a, b))                                                                   \
    X(v_max_##type, T, T, T, NO, 0, greatest_##C(a, b))                                                                \
    X(v_minimum_##type, T, T, T, NO, 0, isunordered(a, b) ? NAN : least_##C(a, b))                                     \
    X(v_maximum_##type, T, T, T, NO, 0, isunordered(a, b) ? NAN : greatest_##C(a, b))                                  \
    X(v_trunc_##type, T, T, NO, NO, 0, trunc##f(a))                                                                    \
    X(v_floor_##type, T, T, NO, NO, 0, floor##f(a))                                                                    \
    X(v_ceil_##type, T, T, NO, NO, 0, ceil##f(a))                                                                      \
    X(v_rndne_##type, T, T, NO, NO, 0, rint##f(a))                                                                     \
    X(v_frexp_mant_##type, T, T, NO, NO, 0, mantissa_of(a))

/* The fp32 transcendental unit flushes denormals whatever MODE says. */
// clang-format off
#define OPERATIONS(X) \
    ARITHMETIC(X, f16, F16, double, , KEEPS_REST) \
    ARITHMETIC(X, f32, F32, float, f, 0) \
    ARITHMETIC(X, f64, F64, double, , 0) \
    X(v_sub_f32,           F32, F32, F32, NO,  0, a - b) \
    X(v_sub_f16,           F16, F16, F16, NO,  0, a - b) \
    X(v_subrev_f32,        F32, F32, F32, NO,  0, b - a) \
    X(v_subrev_f16,        F16, F16, F16, NO,  0, b - a) \
    X(v_fmac_f32,          F32, F32, F32, F32, 0, fmaf(a, b, c)) \
    X(v_fmamk_f32,         F32, F32, F32, F32, 0, fmaf(a, b, c)) \
    X(v_fmaak_f32,         F32, F32, F32, F32, 0, fmaf(a, b, c)) \
    X(v_mad_f32,           F32, F32, F32, F32, 0, flushed(flushed(flushed(a) * flushed(b)) + flushed(c))) \
    X(v_mac_f32,           F32, F32, F32, F32, 0, flushed(flushed(flushed(a) * flushed(b)) + flushed(c))) \
    X(v_madmk_f32,         F32, F32, F32, F32, 0, flushed(flushed(flushed(a) * flushed(b)) + flushed(c))) \
    X(v_madak_f32,         F32, F32, F32, F32, 0, flushed(flushed(flushed(a) * flushed(b)) + flushed(c))) \
    X(v_fmac_f16,          F16, F16, F16, F16, 0, fma(a, b, c)) \
    X(v_fmamk_f16,         F16, F16, F16, F16, 0, fma(a, b, c)) \
    X(v_fmaak_f16,         F16, F16, F16, F16, 0, fma(a, b, c)) \
    X(v_fmamk_f64,         F64, F64, F64, F64, 0, fma(a, b, c)) \
    X(v_fmaak_f64,         F64, F64, F64, F64, 0, fma(a, b, c)) \
    X(v_fmac_f64,          F64, F64, F64, F64, 0, fma(a, b, c)) \
    X(v_fma_mix_f32,       F32, F32, F32, F32, MIXED, fmaf(a, b, c)) \
    X(v_fma_mixlo_f16,     F16, F32, F32, F32, MIXED | KEEPS_REST, fmaf(a, b, c)) \
    X(v_fma_mixhi_f16,     F16, F32, F32, F32, MIXED | KEEPS_REST | WRITES_HIGH, fmaf(a, b, c)) \
    X(v_fma_mix_f32_bf16,  F32, F32, F32, F32, MIXED | MIXES_BF16, fmaf(a, b, c)) \
    X(v_fma_mixlo_bf16,    BF16, F32, F32, F32, MIXED | MIXES_BF16 | KEEPS_REST, fmaf(a, b, c)) \
    X(v_fma_mixhi_bf16,    BF16, F32, F32, F32, MIXED | MIXES_BF16 | KEEPS_REST | WRITES_HIGH, fmaf(a, b, c)) \
    X(v_min3_f32,          F32, F32, F32, F32, 0, least_float(least_float(a, b), c)) \
    X(v_max3_f32,          F32, F32, F32, F32, 0, greatest_float(greatest_float(a, b), c)) \
    X(v_minmax_f32,        F32, F32, F32, F32, 0, greatest_float(least_float(a, b), c)) \
    X(v_maxmin_f32,        F32, F32, F32, F32, 0, least_float(greatest_float(a, b), c)) \
    X(v_minmax_f16,        F16, F16, F16, F16, 0, greatest_double(least_double(a, b), c)) \
    X(v_maxmin_f16,        F16, F16, F16, F16, 0, least_double(greatest_double(a, b), c)) \
    X(v_med3_f32,          F32, F32, F32, F32, 0, median(a, b, c)) \
    X(v_min3_f16,          F16, F16, F16, F16, KEEPS_REST, least_double(least_double(a, b), c)) \
    X(v_max3_f16,          F16, F16, F16, F16, KEEPS_REST, greatest_double(greatest_double(a, b), c)) \
    X(v_med3_f16,          F16, F16, F16, F16, KEEPS_REST, median(a, b, c)) \
    X(v_minimum3_f32,      F32, F32, F32, F32, 0, isnan(a) || isunordered(b, c) ? NAN : least_float(least_float(a, b), c)) \
    X(v_maximum3_f32,      F32, F32, F32, F32, 0, isnan(a) || isunordered(b, c) ? NAN : greatest_float(greatest_float(a, b), c)) \
    X(v_ldexp_f32,         F32, F32, I32, NO,  0, ldexpf(a, b)) \
    X(v_ldexp_f64,         F64, F64, I32, NO,  0, ldexp(a, b)) \
    X(v_ldexp_f16,         F16, F16, I16, NO,  0, ldexp(a, b > 64 ? 64 : b)) \
    X(v_frexp_exp_i32_f32, I32, F32, NO,  NO,  0, exponent_of(a)) \
    X(v_frexp_exp_i32_f64, I32, F64, NO,  NO,  0, exponent_of(a)) \
    X(v_fract_f32,         F32, F32, NO,  NO,  0, fraction_of(a, 1 - FLT_EPSILON / 2)) \
    X(v_fract_f64,         F64, F64, NO,  NO,  0, fraction_of(a, 1 - DBL_EPSILON / 2)) \
    X(v_rcp_f32,           F32, F32, NO,  NO,  0, flushed(1 / flushed(a))) \
    X(v_rcp_iflag_f32,     F32, F32, NO,  NO,  0, flushed(1 / flushed(a))) \
    X(v_sqrt_f32,          F32, F32, NO,  NO,  0, sqrtf(flushed(a))) \
    X(v_rsq_f32,           F32, F32, NO,  NO,  0, 1 / sqrt((double)flushed(a))) \
    X(v_exp_f32,           F32, F32, NO,  NO,  0, flushed(exp2f(a))) \
    X(v_log_f32,           F32, F32, NO,  NO,  0, log2f(flushed(a))) \
    X(v_tanh_f32,          F32, F32, NO,  NO,  0, tanhf(a)) \
    X(v_rcp_f64,           F64, F64, NO,  NO,  0, 1 / a) \
    X(v_sqrt_f64,          F64, F64, NO,  NO,  0, sqrt(a)) \
    X(v_rsq_f64,           F64, F64, NO,  NO,  0, 1 / sqrt(a)) \
    X(v_rcp_f16,           F16, F16, NO,  NO,  0, 1 / a) \
    X(v_sqrt_f16,          F16, F16, NO,  NO,  0, sqrt(a)) \
    X(v_exp_f16,           F16, F16, NO,  NO,  0, exp2(a)) \
    X(v_log_f16,           F16, F16, NO,  NO,  0, log2(a))
// clang-format on

OPERATIONS(VECTOR_DEFINE)
const Opcode REAL_OPCODES[] = {OPERATIONS(VECTOR_ROW){0}};
