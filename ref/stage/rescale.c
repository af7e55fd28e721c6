#include "ref/stage/rescale.h"

/* A kernel may fold the factor into a scale first, which rounds once more. */
ALWAYS_INLINE double slack_of(double product, double addend, double factor_error) {
    double sum = product + addend;
    bool exact = ((float)product == product) & ((float)sum == sum);
    return fabs(product) * factor_error + (exact ? 0 : EPSILON * (3 * fabs(product) + 2 * fabs(sum)));
}

void rescale_row(Intervals row, int count, Rescaling by, Intervals out) {
    for (int i = 0; i < count; i++) {
        double factor = by.factor * (by.factors ? by.factors[i] : 1), addend = by.addends ? by.addends[i] : 0;
        double a = factor * row.lo[i], b = factor * row.hi[i], lo = lesser(a, b), hi = greater(a, b);
        out.nominal[i] = factor * row.nominal[i] + addend;
        out.lo[i] = (float)(lo + addend - slack_of(lo, addend, by.factor_error));
        out.hi[i] = (float)(hi + addend + slack_of(hi, addend, by.factor_error));
    }
}
