/* Drift: a small systematic error inside the envelope. With ŷ the reference's rounded output and d = y − ŷ, a token has
 *
 *     gain:  |d·ŷ| ≤ 2⁻¹¹‖ŷ‖² + Σ w·r_i·|W2ᵀŷ|_i + 6·√Σ d²ŷ²        RMS:  ‖d‖ ≤ 2·√(V + S)
 *
 * where r_i is how far channel i of Q(m) can be from its nominal value, and V and S are the token's TokenNoise. */
#pragma once

#include "ref/moe/reference.h"

typedef struct {
    double signal, error;  /* ‖ŷ‖² and ‖d‖² */
    double along, scatter; /* d·ŷ and Σ d²ŷ² */
} Deviation;

bool drift_in_rms(Deviation deviation, TokenNoise noise);
/* By how much |d·ŷ| exceeds its limit without the sum over channels. That sum takes a pass over the weights, and is
 * needed only if this is positive. */
double drift_gain_excess(Deviation deviation, TokenNoise noise, const Layer *layer, const Recipe *recipe);
/* The sum over channels for each selected token. `expected` is ŷ, [selection.count][hidden]. */
bool drift_gain_allowances(const Layer *layer, Selection selection, const Recipe *recipe, const uint16_t *expected,
                           double *allowances, Error *error);
