/* Judges a call whose recipe has unknown keys. A hull over the choices before GEMM 2 would be too wide to catch
 * anything, so they are enumerated, on a few tokens first, and one candidate must explain the whole call. */
#pragma once

#include "harness/judge/recipe_finder.h"

/* Writes every recipe that `declared` may stand for before GEMM 2, the most precise first, and returns their number.
 * Keys that cannot matter for the layer's formats are left as they are. */
int recipe_candidates(const Layer *layer, const Recipe *declared, Recipe *candidates);

/* A kernel that declares nothing and fits no candidate may have rarer keys, and is otherwise held to the class.
 * If that fails too, the judgement is that of the nearest. `likely`, if not NULL, is tried first: it is what an
 * earlier call of the same row was found to use. */
bool judge_call(const Call *call, const Recipe *declared, const Recipe *likely, const uint16_t *y, bool tests_drift,
                Judgement *judgement, Arena *arena, Error *error);

/* Whether an error against one recipe is too large for another to explain, or is NaN. */
bool is_beyond_rounding(const Layer *layer, double rms_error);
/* Looks for any recipe that explains a call, known mistakes included. `outside_by_token` says which tokens to study. */
bool recipe_that_fits(const Call *call, const uint16_t *y, const int *outside_by_token, bool tests_drift,
                      Recipe *recipe, bool *fits, Error *error);
