/* The gated linear unit over intervals. */
#pragma once

#include "ref/format/rounding.h"
#include "ref/layer/layer.h"
#include "ref/recipe/recipe.h"

/* out = factor · curve(min(gate, limit)) · (clamp(up) + beta), with the recipe's `gemm1`, `gate` and `glu` roundings.
 * Overwrites `gate` and `up`; a layer with no gate has no use for `up`. */
void glu_apply(const Layer *layer, const Recipe *recipe, double factor, Intervals gate, Intervals up, int count,
               Intervals out);
