/* Where many channels of Q(m) may fall either way, the envelope is wide. But they move the output in known directions,
 * and an output has more elements than there are large ones, so it shows how they fell. With M the flips' directions
 * and D each element's other variance, a right kernel's deviation d has the covariance C = MᵀM + diag(D). It is judged
 * through C⁻¹, which takes out what flips explain. */
#pragma once

#include "ref/moe/reference.h"

/* A gain along some c is estimated as cᵀC⁻¹d / cᵀC⁻¹c, and the divisor is one over that estimate's variance. */
typedef struct {
    double along, precision;
    double shared; /* the error of a scale that all tokens have, which their sum does not average away */
} Gain;

typedef struct {
    int stray_column; /* an element that the others do not explain, or -1 */
    bool noisy;       /* dᵀC⁻¹d is too large */
    bool sharp;       /* it would be noisy if it were a quarter larger */
    double width;     /* the RMS of the largest error that could pass, over the token's RMS */
    Gain gain;        /* of the whole token */
} TokenFit;

/* Fills fits[selection.count], and adds to gains[layer->experts]. `y` is the whole batch's output; the selected tokens
 * are finite and not padding. At most `most_directions` are fitted for each. */
bool fit_tokens(const Layer *layer, Selection selection, const Recipe *recipe, const uint16_t *y, int most_directions,
                TokenFit *fits, Gain *gains, Error *error);

/* Whether a gain is more than the recipe's roundings can make. */
bool gain_is_drift(Gain gain, const Layer *layer, const Recipe *recipe);
/* The same for one that is known to within `doubt`. */
bool gain_exceeds_roundings(double gain, double doubt, const Layer *layer, const Recipe *recipe);
