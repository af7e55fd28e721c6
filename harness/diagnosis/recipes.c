#include "harness/diagnosis/recipes.h"

#include "harness/judge/recipe_search.h"

/* The share of the squared error that may be left. It keeps a wide envelope from explaining everything. */
static const double ACCEPTED = 0.15;

enum { RECIPES_ON_SAMPLE = 12 };

typedef struct {
    Recipe recipes[MOST_CANDIDATES];
    Agreement agreements[MOST_CANDIDATES];
    int count;
} Candidates;

/* Keeps the best `most` of those whose envelope holds the first `tokens` of the sample, the best first. */
static bool sift(Candidates *candidates, const Evidence *evidence, const Hypothesis *hypothesis, int tokens, int most,
                 Error *error) {
    Candidates all = *candidates;
    if (all.count &&
        !evidence_replay(evidence, hypothesis, tokens, all.recipes, all.count, all.agreements, NULL, error))
        return false;
    for (candidates->count = 0; candidates->count < most; candidates->count++) {
        int best = -1;
        for (int i = 0; i < all.count; i++)
            if (all.agreements[i].inside && (best < 0 || all.agreements[i].remaining < all.agreements[best].remaining))
                best = i;
        if (best < 0)
            break;
        candidates->recipes[candidates->count] = all.recipes[best];
        candidates->agreements[candidates->count] = all.agreements[best];
        all.agreements[best].inside = false;
    }
    return true;
}

/* A hull over the roundings after GEMM 2 has no output of its own to match a small error with, so each is tried. */
static void settle_last_roundings(const Layer *layer, Candidates *candidates) {
    int count = recipe_expand(layer, UNKNOWN_HULL, candidates->recipes);
    candidates->count = count > 1 ? count : 0;
}

static bool is_accepted(const Candidates *candidates) {
    return candidates->count && candidates->agreements[0].remaining <= ACCEPTED;
}

bool explains_call(const Evidence *evidence, const Hypothesis *hypothesis, const Recipe *declared, Recipe *recipe,
                   bool *explains, Error *error) {
    Layer layer = *evidence->call.layer;
    layer.activations = hypothesis->activations;
    Candidates candidates = {0};
    candidates.count = recipe_candidates(&layer, declared, candidates.recipes);
    if (!sift(&candidates, evidence, hypothesis, 1, RECIPES_ON_SAMPLE, error) ||
        !sift(&candidates, evidence, hypothesis, evidence->sampled, 1, error))
        return false;
    if (candidates.count && !is_accepted(&candidates)) {
        settle_last_roundings(&layer, &candidates);
        if (!sift(&candidates, evidence, hypothesis, evidence->sampled, 1, error))
            return false;
    }
    *explains = is_accepted(&candidates);
    *recipe = candidates.recipes[0];
    return true;
}
