/* A sum that is kept in 16 bits, as atomic additions keep it. The worst case of n additions grows as n^1.5, but their
 * roundings are independent. In an order that does not depend on the values, the partial sums are a random walk to the
 * total, so the error's variance is that of one rounding × n × (total²/3 + Σ term²/6). */
#pragma once

#include "ref/format/rounding.h"

typedef struct {
    double additions;
    double term_roundings; /* how often each term is rounded before it is added */
    double total, squares; /* the sum, and Σ term² */
} Chain;

/* Of the relative error of one rounding to the nearest, over a binade. */
ALWAYS_INLINE double rounding_variance(Half half) {
    return 0.045 * half.relative_step * half.relative_step;
}

ALWAYS_INLINE double chain_variance(Half half, Chain chain) {
    double walk = chain.total * chain.total / 3 + chain.squares / 6;
    return rounding_variance(half) * (chain.additions * walk + chain.term_roundings * chain.squares);
}

/* Exceeded for about one element in 10^10. How far the walk strays is itself random, with an exponential tail, so its
 * share is taken to 16 deviations where the others are taken to 7. */
ALWAYS_INLINE double chain_error(Half half, Chain chain) {
    double walk = 49.0 / 3 * chain.total * chain.total + 256.0 / 6 * chain.squares;
    return sqrt(rounding_variance(half) * (chain.additions * walk + 49 * chain.term_roundings * chain.squares)) +
           (chain.squares > 0 ? (chain.additions + chain.term_roundings) * half.least_step : 0);
}
