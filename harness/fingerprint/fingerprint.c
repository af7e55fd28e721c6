#include "harness/fingerprint/fingerprint.h"

#include "base/numeric.h"
#include "harness/judge/recipe_search.h"

#include <math.h>

enum { FIT_TOKENS = 8 };

typedef struct {
    const CallRecord *calls;
    int count;
} Calls;

static bool check(Calls given, const Format *activations, const Recipe *recipe, Fingerprint *found, Error *error) {
    *found = (Fingerprint){.recipe = *recipe, .activations = activations, .explains = true};
    for (const CallRecord *call = given.calls; call < given.calls + given.count; call++) {
        Arena arena = {0};
        Judgement judgement;
        Layer layer = call->layer;
        layer.activations = activations;
        bool ok = judge_call(&(Call){.layer = &layer, .batch = &call->batch}, recipe, NULL, call->y,
                             call == given.calls, &judgement, &arena, error);
        arena_free(&arena);
        if (!ok)
            return false;
        found->explains &= judgement.cause == CAUSE_NONE;
        found->elements += judgement.elements;
        found->outside += judgement.outside;
    }
    return true;
}

static bool confirm(Calls given, const Finder *finder, Fingerprint *found, Error *error) {
    Recipe recipes[MOST_CONCESSIONS];
    int count = finder_concessions(finder, true, recipes);
    for (int i = 0; i < count; i++) {
        Fingerprint attempt;
        if (!check(given, finder->specimens->layer.activations, &recipes[i], &attempt, error))
            return false;
        if (i == 0 || attempt.explains)
            *found = attempt;
        if (attempt.explains)
            break;
    }
    return true;
}

static bool try_other_formats(Finder *best, Finder start, Error *error) {
    const Layer layer = start.specimens->layer;
    for (const Format *format = ACTIVATION_FORMATS; format->name; format++) {
        if (!layer_fits_format(&layer, format) || format == layer.activations || format == ACTIVATIONS_AUTO ||
            format_has_static_scale(format))
            continue;
        Finder other = start;
        for (int i = 0; i < other.count; i++)
            other.specimens[i].layer.activations = format;
        if (!finder_settle(&other, true, error))
            return false;
        Fit fit = {0};
        for (const Specimen *specimen = other.specimens; specimen < other.specimens + other.count; specimen++)
            if (!recipes_fit(&specimen->layer, specimen->selection, specimen->y, &other.recipe, 1, &fit, error))
                return false;
        other.distance = fit.log_distance;
        if (other.distance < best->distance - FINDER_MARGIN)
            *best = other;
    }
    return finder_settle(best, false, error);
}

bool fingerprint_find(const CallRecord *calls, int call_count, MatrixUnit unit, Fingerprint *found, Error *error) {
    Finder start = {.count = MIN(call_count, MOST_SPECIMENS), .recipe = recipe_plain(recipe_unknown())};
    start.recipe.bits = unit.bits;
    start.recipe.promote = unit.promote;
    for (int i = 0; i < start.count; i++)
        start.specimens[i] =
            (Specimen){calls[i].layer, {&calls[i].batch, NULL, MIN(FIT_TOKENS, calls[i].batch.tokens)}, calls[i].y};
    Finder finder = start;
    Calls given = {calls, call_count};
    if (!finder_settle(&finder, false, error) || !confirm(given, &finder, found, error))
        return false;
    /* A coarse recipe can hold another format's output too. */
    if (!found->explains || found->recipe.split_k || found->recipe.sigmoid_bits < 24) {
        Fingerprint other = {0};
        if (!try_other_formats(&finder, start, error) || !confirm(given, &finder, &other, error))
            return false;
        if (other.explains)
            *found = other;
    }
    int terms = MIN(calls->layer.top_k, calls->layer.experts);
    found->undecided = found->recipe.tile || terms > 2 ? "" : terms == 1 ? "weighted and combine" : "combine";
    return true;
}
