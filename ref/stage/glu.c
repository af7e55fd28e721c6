#include "ref/stage/glu.h"

#include "ref/stage/rescale.h"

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

typedef struct {
    Curve curve;
    double alpha, cap;
    double sigmoid_error; /* absolute */
} Shape;

ALWAYS_INLINE double curve_at(Shape shape, double g) {
    switch (shape.curve) {
    case CURVE_SILU: return g / (1 + exponential(-shape.alpha * g));
    case CURVE_GELU: return 0.5 * g * erfc(-g * M_SQRT1_2);
    case CURVE_GELU_TANH: return g / (1 + exponential(-M_SQRT2 * M_2_SQRTPI * (g + 0.044715 * g * g * g)));
    case CURVE_RELU2: return greater(0, g) * greater(0, g);
    case CURVE_CAPPED_SILU: return shape.cap * tanh(g / shape.cap) / (1 + exponential(-shape.alpha * g));
    default: return shape.cap * tanh(g / shape.cap);
    }
}

/* A cap moves the dip towards zero. */
static double search_dip(Shape shape, double left) {
    double right = 0;
    for (int step = 0; step < 40; step++) {
        double third = (right - left) / 3;
        if (curve_at(shape, left + third) < curve_at(shape, right - third))
            right -= third;
        else
            left += third;
    }
    return left;
}

/* Each curve falls to one dip and then rises. One that only rises may name any place. */
ALWAYS_INLINE double lowest_at(Shape shape) {
    const double silu_dip = -1.278464542761074 / shape.alpha;
    switch (shape.curve) {
    case CURVE_SILU: return silu_dip;
    case CURVE_GELU: return -0.7517915246935645;
    case CURVE_GELU_TANH: return -0.7524614221;
    case CURVE_CAPPED_SILU: return search_dip(shape, silu_dip);
    default: return -INFINITY;
    }
}

/* What fp32 evaluation may lose, in units of ε, at a value of this size from an argument up to g. A fast exponential
 * errs in proportion to its argument. 1 + erf and 1 + tanh cancel, and so does a tanh that is made of exponentials. */
ALWAYS_INLINE double curve_slack(Shape shape, double g, double size) {
    double of_tanh = g > 0 ? 4 * shape.cap : 0;
    switch (shape.curve) {
    case CURVE_SILU: return (16 + 4 * shape.alpha * g) * size;
    case CURVE_GELU:
    case CURVE_GELU_TANH: return 16 * size + 4 * g;
    case CURVE_RELU2: return 0; /* one multiplication, which rounds as the ends do here */
    case CURVE_CAPPED_SILU: return (16 + 4 * shape.alpha * g) * size + of_tanh;
    default: return 16 * size + of_tanh;
    }
}

/* Takes the extremes over each interval. Far out, an overflowing exponential gives zero. */
ALWAYS_INLINE void apply_curve(Shape shape, Intervals row, int count) {
    double dip = lowest_at(shape), lowest = curve_at(shape, dip);
#pragma omp simd
    for (int i = 0; i < count; i++) {
        double left = curve_at(shape, row.lo[i]), right = curve_at(shape, row.hi[i]);
        double lo = (row.lo[i] < dip) & (dip < row.hi[i]) ? lowest : lesser(left, right);
        double hi = greater(left, right), size = far_end(lo, hi);
        double slack = EPSILON * curve_slack(shape, far_end(row.lo[i], row.hi[i]), size);
        slack += shape.sigmoid_error * far_end(row.lo[i], row.hi[i]);
        slack = size < 0x1p-110 ? greater(slack, size) : slack;
        row.nominal[i] = curve_at(shape, row.nominal[i]);
        row.lo[i] = (float)(lo - slack);
        row.hi[i] = (float)(hi + slack);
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

/* A curve's argument may be rounded once more, as alpha·g is. A sigmoid that is made from 1 + erf or 1 + tanh loses to
 * cancellation what a coarse one would. */
ALWAYS_INLINE void activate(const Layer *layer, const Recipe *recipe, Intervals gate, int count) {
    Half half = half_of(layer->dtype);
    Curve curve = layer->glu->curve;
    double sigmoid_error = recipe->sigmoid_bits < 24 && curve != CURVE_RELU2 ? ldexp(1, -recipe->sigmoid_bits) : 0;
    round_row_to(recipe->gemm1, gate, count);
    if (recipe->class) {
        loosen_row(half, 1, gate, count);
        sigmoid_error += curve == CURVE_RELU2 ? 0 : greater(0x1p-12, half.relative_step / 4);
    }
    if (!layer->glu->limits_after)
        clamp_row(gate, count, -INFINITY, layer->limit);
    if (curve == CURVE_SILU) /* apart, so that its loop vectorises */
        apply_curve((Shape){CURVE_SILU, layer->alpha, 0, sigmoid_error}, gate, count);
    else
        apply_curve((Shape){curve, layer->alpha, layer->gate_cap, sigmoid_error}, gate, count);
    if (layer->glu->limits_after)
        clamp_row(gate, count, -INFINITY, layer->limit);
    round_row_to(recipe->gate, gate, count);
}

ALWAYS_INLINE void glu_apply_body(const Layer *layer, const Recipe *recipe, double factor, Intervals gate, Intervals up,
                                  int count, Intervals out) {
    /* In the class: the sigmoid and the steps within it, the gate, up + beta, and a weight or a scale. */
    enum { CLASS_ROUNDINGS = 4 };
    activate(layer, recipe, gate, count);
    if (layer->glu->gated) {
        round_row_to(recipe->gemm1, up, count);
        if (recipe->class)
            loosen_row(half_of(layer->dtype), 0, up, count);
        clamp_row(up, count, -layer->limit, layer->limit);
        if (layer->up_cap)
            apply_curve((Shape){CURVE_CAP, 1, layer->up_cap, 0}, up, count);
        multiply_rows(gate, up, count, layer->beta, factor, out);
    } else {
        rescale_row(gate, count, (Rescaling){.factor = factor}, out);
    }
    round_row_to(recipe->glu, out, count);
    if (recipe->class)
        loosen_row(half_of(layer->dtype), CLASS_ROUNDINGS, out, count);
}
VECTORISED(extern, glu_apply,
           (const Layer *layer, const Recipe *recipe, double factor, Intervals gate, Intervals up, int count,
            Intervals out),
           (layer, recipe, factor, gate, up, count, out))
