/* A call, its output and what was found for each token. For this folder only. */
#pragma once

#include "harness/judge/judge.h"

typedef struct {
    const Call *call;
    const uint16_t *y;
    EnvelopeView view;
    const Envelope *without_floor; /* by token; NULL unless the recipe's scale_floor may erase something */
    bool may_fit;                  /* the envelope is the layer's own, so its flips can be fitted */
    TokenScore *scores;
} Scored;

/* Fits the flips of a sample of the tokens (ref/moe/fit.h), none of which has an element outside. Sets `drift` if it
 * finds any, and marks the scores that it makes conclusive. */
bool fit_sample(const Scored *scored, const Recipe *recipe, bool tests_gain, Drift *drift, Error *error);
/* Sets `drift` if the output follows activations that are quantised, finely, where the case asks for 16 bits. */
bool find_finer_format(const Scored *scored, Drift *drift, Error *error);
/* Sets `drift` if a call with no flips to fit has a gain that its own scatter does not explain. */
void find_steady_gain(const Scored *scored, const Recipe *recipe, Drift *drift);
