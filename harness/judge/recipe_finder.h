/* Finds the keys of a recipe from a kernel's outputs, question by question, each time taking the nearest answer.
 * In the class, whose roundings blur distances, it takes the one that leaves the fewest elements outside. */
#pragma once

#include "harness/judge/judge.h"
#include "ref/recipe/keys.h"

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

/* An answer must be nearer by this much, in Fit.log_distance, to replace one before it. */
#define FINDER_MARGIN 0.5

enum { MOST_SPECIMENS = 2 };
typedef struct {
    Layer layer;
    Selection selection;
    const uint16_t *y;
} Specimen;

typedef struct {
    Specimen specimens[MOST_SPECIMENS]; /* they share their formats */
    int count;
    bool only_right; /* leaves out the answers that are known mistakes */
    Recipe recipe;   /* the nearest so far; it has no `any` */
    double distance;
} Finder;

/* Asks about the quantisers, whose effect is coarsest, or about every key; and again if an answer changed, since one
 * key can hide another. */
bool finder_settle(Finder *finder, bool only_quantisers, Error *error);

/* The nearest, without the keys that cannot matter. */
Recipe finder_recipe(const Finder *finder);

/* The nearest recipe need not contain the output: a 16-bit sum in another order is nearer to the exact sum than to
 * ours, and some keys widen the envelope without moving it. Writes the recipes to try, the narrowest first, and returns
 * their number. Those that are coarse come only with `coarse`. */
enum { MOST_CONCESSIONS = 24 };
int finder_concessions(const Finder *finder, bool coarse, Recipe *recipes);
