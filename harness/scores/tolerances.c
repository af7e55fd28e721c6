#include "harness/scores/tolerances.h"

#include "ref/format/element.h"

#include <math.h>

const char *const TOLERANCE_NAMES[] = {"cosine", "aiter_cosine", "triton", "aiter_fp8", "allclose", NULL};

typedef struct {
    double count, not_close;
    double got_got, got_expected, expected_expected;
    double largest_relative, relative_squares;
} Sums;

static Sums add_up(const uint16_t *got, const uint16_t *expected, size_t count) {
    Sums sums = {0};
    for (size_t i = 0; i < count; i++) {
        double y = bf16_to_float(got[i]), right = bf16_to_float(expected[i]);
        if (isnan(right))
            continue;
        sums.count++;
        sums.not_close += !(isfinite(y) && fabs(right - y) <= 0.01 + 0.01 * fabs(y));
        sums.got_got += y * y;
        sums.got_expected += y * right;
        sums.expected_expected += right * right;
    }
    double rms = sqrt(sums.expected_expected / sums.count) + 1e-60;
    for (size_t i = 0; i < count; i++) {
        double right = bf16_to_float(expected[i]),
               relative = fabs(right - bf16_to_float(got[i])) / fmax(rms, fabs(right));
        if (isnan(right))
            continue;
        sums.largest_relative = fmax(sums.largest_relative, relative);
        sums.relative_squares += relative * relative;
    }
    return sums;
}

static bool is_close(const Sums *sums, double largest, double rms) {
    return sums->largest_relative <= largest && sqrt(sums->relative_squares / sums->count) <= rms;
}

unsigned tolerances_rejecting(const uint16_t *got, const uint16_t *expected, size_t count) {
    Sums sums = add_up(got, expected, count);
    /* Two all-zero outputs have no angle, and nobody would reject them. */
    if (sums.got_got == 0 && sums.expected_expected == 0)
        return 0;
    double difference = 1 - 2 * sums.got_expected / (sums.got_got + sums.expected_expected);
    const bool accepts[TOLERANCE_COUNT] = {
        [TOLERANCE_COSINE] = sums.got_expected / sqrt(sums.got_got * sums.expected_expected) >= 0.99,
        [TOLERANCE_AITER_COSINE] = !isnan(sums.got_got) && !(sums.not_close > 0 && difference > 0.01),
        [TOLERANCE_TRITON] = is_close(&sums, 2e-2, 4e-3),
        [TOLERANCE_AITER_FP8] = is_close(&sums, 0.4, 0.04),
        [TOLERANCE_ALLCLOSE] = sums.not_close <= 0.05 * sums.count,
    };
    unsigned rejecting = 0;
    for (int tolerance = 0; tolerance < TOLERANCE_COUNT; tolerance++)
        rejecting |= (unsigned)!accepts[tolerance] << tolerance;
    return rejecting;
}
