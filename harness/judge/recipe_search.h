/* Judges a call whose recipe has unknown keys. A hull over the choices before GEMM 2 would be too wide to catch
 * anything, so they are enumerated, on a few tokens first, and one candidate must explain the whole call. */
#pragma once

#include "harness/judge/judge.h"
#include "ref/recipe/keys.h"

/* Writes every recipe that `declared` may stand for before GEMM 2, the most precise first, and returns their number.
 * Keys that cannot matter for the layer's formats are left as they are. */
int recipe_candidates(const Layer *layer, const Recipe *declared, Recipe *candidates);

/* How well one recipe explains some tokens. */
typedef struct {
    int64_t outside;
    double distance;     /* D = Σ ‖d‖² / ‖ŷ‖² over the tokens */
    double leeway;       /* Σ S / ‖ŷ‖²: how much of that straddling codes could account for */
    double log_distance; /* Σ log of each token's share of D, which no single token dominates */
} Fit;
/* Adds to fits[recipe_count]. `y` is the whole batch's output. */
bool recipes_fit(const Layer *layer, Selection selection, const uint16_t *y, const Recipe *recipes, int recipe_count,
                 Fit *fits, Error *error);

/* If no candidate fits, the judgement is that of the nearest. `likely`, if not NULL, is tried first: it is what an
 * earlier call of the same row was found to use. */
bool judge_call(const Call *call, const Recipe *declared, const Recipe *likely, const uint16_t *y, bool tests_drift,
                Judgement *judgement, Arena *arena, Error *error);
