/* Tests a hypothesis on a kernel whose recipe may be partly unknown. */
#pragma once

#include "harness/diagnosis/evidence.h"

/* Whether, under some recipe that `declared` allows, every element of the sample lies in the hypothesis's envelope and
 * its own output removes nearly all the error. If so, that recipe is in *recipe. */
bool explains_call(const Evidence *evidence, const Hypothesis *hypothesis, const Recipe *declared, Recipe *recipe,
                   bool *explains, Error *error);
