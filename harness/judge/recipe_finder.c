#include "harness/judge/recipe_finder.h"

#include "base/numeric.h"

#include <math.h>

bool recipes_fit(const Layer *layer, Selection selection, const uint16_t *y, const Recipe *recipes, int recipe_count,
                 Fit *fits, Error *error) {
    Arena arena = {0};
    Envelope envelope;
    bool ok = envelope_allocate(&envelope, selection.count * recipe_count, layer, &arena, error) &&
              reference_evaluate_many(layer, selection, recipes, recipe_count, &envelope, error);
    for (int row = 0; ok && row < envelope.tokens; row++) {
        int recipe = row / selection.count, token = selection_token(selection, row % selection.count);
        TokenScore score =
            score_token(envelope_rows(&envelope, row, 1), &recipes[recipe], y + (size_t)token * envelope.hidden);
        fits[recipe].outside += score.outside;
        if (score.deviation.signal > 0) {
            fits[recipe].distance += score.deviation.error / score.deviation.signal;
            fits[recipe].log_distance += log(score.deviation.error / score.deviation.signal + 1e-10);
            fits[recipe].leeway += envelope.noise[row].straddle_variance / score.deviation.signal;
        }
    }
    arena_free(&arena);
    return ok;
}

static bool ask(Finder *finder, int question, Error *error) {
    Recipe recipes[MOST_CANDIDATES] = {finder->recipe};
    Fit fits[MOST_CANDIDATES] = {0};
    int answers = recipe_answers(&finder->specimens->layer, question, finder->only_right, recipes), count = 0, best = 0;
    for (int i = 0; i < answers; i++)
        if (recipe_suits(&recipes[i], &finder->specimens->layer))
            recipes[count++] = recipes[i];
    if (count < 2)
        return true;
    for (const Specimen *specimen = finder->specimens; specimen < finder->specimens + finder->count; specimen++)
        if (!recipes_fit(&specimen->layer, specimen->selection, specimen->y, recipes, count, fits, error))
            return false;
    for (int i = 1; i < count; i++)
        if (finder->recipe.class && fits[i].outside != fits[best].outside
                ? fits[i].outside < fits[best].outside
                : fits[i].log_distance < fits[best].log_distance - FINDER_MARGIN)
            best = i;
    finder->recipe = recipes[best];
    finder->distance = fits[best].log_distance;
    return true;
}

static bool ask_each(Finder *finder, bool only_quantisers, Error *error) {
    const RecipeKey *first = NULL;
    for (int question = 1; (first = recipe_key_at(question, 1)); question++)
        if ((first->of_quantiser || !only_quantisers) && !ask(finder, question, error))
            return false;
    return true;
}

bool finder_settle(Finder *finder, bool only_quantisers, Error *error) {
    Recipe before = finder->recipe;
    return ask_each(finder, only_quantisers, error) &&
           (recipe_equal(&before, &finder->recipe) || ask_each(finder, only_quantisers, error));
}

Recipe finder_recipe(const Finder *finder) {
    Recipe recipe = finder->recipe, unknown = recipe_unknown();
    for (const RecipeKey *key = RECIPE_KEYS; key->name; key++)
        if (key->values && !recipe_key_values(key, &finder->specimens->layer, &recipe).count)
            recipe_set(&recipe, key, recipe_get(&unknown, key));
    return recipe;
}

int finder_concessions(const Finder *finder, bool coarse, Recipe *recipes) {
    const Layer *layer = &finder->specimens->layer;
    Recipe nearest = finder_recipe(finder), in_half = nearest, open = nearest;
    in_half.combine = precision_rounds(in_half.combine) ? in_half.combine : precision_of(layer->dtype);
    open.gemm2 = open.weighted = open.combine = PRECISION_ANY;
    int count = 0;
    recipes[count++] = nearest;
    recipes[count++] = in_half;
    recipes[count++] = open;
    if (!coarse)
        return count;
    /* A matrix unit with few bits hides the roundings before GEMM 2. */
    recipes[count] = open;
    recipes[count].gemm1 = recipes[count].gate = recipes[count].glu = PRECISION_ANY;
    count += open.bits < 24;
    for (int bits = 12; bits >= 10; bits -= 2) {
        recipes[count] = open;
        recipes[count++].sigmoid_bits = bits;
    }
    KeyValues widths = recipe_key_values(recipe_key_named("tile"), layer, &open);
    for (int i = widths.count - 1; i > 0; i--) {
        recipes[count] = open;
        recipes[count].tile = (int)widths.values[i];
        count += recipe_suits(&recipes[count], layer);
    }
    for (int parts = 2; parts <= 8; parts *= 2) {
        recipes[count] = open;
        recipes[count++].split_k = parts;
    }
    return count;
}
