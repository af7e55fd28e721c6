#include "ref/stage/glu.h"

/* Where g·sigmoid(g) and gelu(g) are least. */
#define SILU_LOWEST_AT (-1.278464542761074)
#define GELU_LOWEST_AT (-0.7517915246935645)

/* e^x to within 2 ulp. libm's would stop the loop from vectorising, and differs between machines. */
ALWAYS_INLINE double exponential(double x) {
    x = lesser(700, greater(-700, x));
    double shifted = x * M_LOG2E + 0x1.8p52, power = shifted - 0x1.8p52;
    double r = (x - power * 0x1.62e42fee00000p-1) - power * 0x1.a39ef35793c76p-33, r2 = r * r, r4 = r2 * r2;
    double low = (1.0 / 2 + r * (1.0 / 6)) + r2 * (1.0 / 24 + r * (1.0 / 120));
    double middle = (1.0 / 720 + r * (1.0 / 5040)) + r2 * (1.0 / 40320 + r * (1.0 / 362880));
    double high = (1.0 / 3628800 + r * (1.0 / 39916800)) + r2 * (1.0 / 479001600 + r * (1.0 / 6227020800));
    double series = 1 + (r + r2 * (low + r4 * (middle + r4 * high)));
    return series * double_from_bits((double_bits(shifted) + 1023) << 52);
}

ALWAYS_INLINE double activate(bool is_gelu, double alpha, double g) {
    return is_gelu ? 0.5 * g * erfc(-g * M_SQRT1_2) : g / (1 + exponential(-alpha * g));
}

/* Takes the extremes over each interval, then allows for fp32 evaluation: a fast exponential errs in proportion to
 * its argument, and 1 + erf cancels. Far out, an overflowing exponential gives zero. */
ALWAYS_INLINE void activate_row(bool is_gelu, double alpha, Intervals gate, int count) {
    double lowest_at = is_gelu ? GELU_LOWEST_AT : SILU_LOWEST_AT / alpha;
    double lowest = activate(is_gelu, alpha, lowest_at);
#pragma omp simd
    for (int i = 0; i < count; i++) {
        double left = activate(is_gelu, alpha, gate.lo[i]), right = activate(is_gelu, alpha, gate.hi[i]);
        double lo = (gate.lo[i] < lowest_at) & (lowest_at < gate.hi[i]) ? lowest : lesser(left, right);
        double hi = greater(left, right), g = far_end(gate.lo[i], gate.hi[i]), size = far_end(lo, hi);
        double slack = EPSILON * (is_gelu ? 16 * size + 4 * g : (16 + 4 * alpha * g) * size);
        slack = size < 0x1p-110 ? greater(slack, size) : slack;
        gate.nominal[i] = activate(is_gelu, alpha, gate.nominal[i]);
        gate.lo[i] = (float)(lo - slack);
        gate.hi[i] = (float)(hi + slack);
    }
}

ALWAYS_INLINE void clamp_row(Intervals row, int count, double least, double most) {
#pragma omp simd
    for (int i = 0; i < count; i++) {
        row.nominal[i] = lesser(most, greater(least, row.nominal[i]));
        row.lo[i] = (float)lesser(most, greater(least, row.lo[i]));
        row.hi[i] = (float)lesser(most, greater(least, row.hi[i]));
    }
}

ALWAYS_INLINE void multiply_rows(Intervals gate, Intervals up, int count, double beta, double factor, Intervals out) {
#pragma omp simd
    for (int i = 0; i < count; i++) {
        double up_lo = factor * (up.lo[i] + beta), up_hi = factor * (up.hi[i] + beta);
        double a = gate.lo[i] * up_lo, b = gate.lo[i] * up_hi, c = gate.hi[i] * up_lo, d = gate.hi[i] * up_hi;
        double lo = lesser(lesser(a, b), lesser(c, d)), hi = greater(greater(a, b), greater(c, d));
        /* The second term is for gate·up + gate·beta, whose parts may cancel. */
        double slack = EPSILON * (4 * far_end(lo, hi) + 2 * far_end(gate.lo[i], gate.hi[i]) * fabs(factor * beta));
        out.nominal[i] = gate.nominal[i] * (up.nominal[i] + beta) * factor;
        out.lo[i] = (float)(lo - slack);
        out.hi[i] = (float)(hi + slack);
    }
}

ALWAYS_INLINE void glu_apply_body(const Layer *layer, const Recipe *recipe, double factor, Intervals gate, Intervals up,
                                  int count, Intervals out) {
    if (recipe->gemm1 == PRECISION_BF16) {
        round_row_bf16(gate, count);
        round_row_bf16(up, count);
    }
    clamp_row(gate, count, -INFINITY, layer->limit);
    clamp_row(up, count, -layer->limit, layer->limit);
    if (layer->glu == GLU_GEGLU)
        activate_row(true, 0, gate, count);
    else
        activate_row(false, layer->alpha, gate, count);
    if (recipe->gate == PRECISION_BF16)
        round_row_bf16(gate, count);
    multiply_rows(gate, up, count, layer->beta, factor, out);
    if (recipe->glu == PRECISION_BF16)
        round_row_bf16(out, count);
}
VECTORISED(extern, glu_apply,
           (const Layer *layer, const Recipe *recipe, double factor, Intervals gate, Intervals up, int count,
            Intervals out),
           (layer, recipe, factor, gate, up, count, out))
