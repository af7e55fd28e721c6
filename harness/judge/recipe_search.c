#include "harness/judge/recipe_search.h"

#include "base/numeric.h"

#include <math.h>

/* Small layers can afford more tokens for the first look. */
enum { FEWEST_PROBES = 2, MOST_PROBES = 8, PROBE_WORK = 1 << 26, MOST_DRIFT_RETRIES = 4 };

int recipe_candidates(const Layer *layer, const Recipe *declared, Recipe *candidates) {
    candidates[0] = *declared;
    return recipe_expand(layer, UNKNOWN_SEARCHED, candidates);
}

bool recipes_fit(const Layer *layer, Selection selection, const uint16_t *y, const Recipe *recipes, int recipe_count,
                 Fit *fits, Error *error) {
    Arena arena = {0};
    Envelope envelope;
    bool ok = envelope_allocate(&envelope, selection.count * recipe_count, layer, &arena, error) &&
              reference_evaluate_many(layer, selection, recipes, recipe_count, &envelope, error);
    for (int row = 0; ok && row < envelope.tokens; row++) {
        int recipe = row / selection.count, token = selection_token(selection, row % selection.count);
        TokenScore score =
            score_token(envelope_rows(&envelope, row, 1), &recipes[recipe], y + (size_t)token * layer->hidden);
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

/* The candidates still in the running. */
typedef struct {
    Recipe recipes[MOST_CANDIDATES];
    Fit fits[MOST_CANDIDATES];
    int count;
} Field;

static int nearest(const Field *field) {
    int best = 0;
    for (int i = 1; i < field->count; i++) {
        const Fit *fit = &field->fits[i], *leader = &field->fits[best];
        if (!fit->outside != !leader->outside ? !fit->outside : fit->distance < leader->distance)
            best = i;
    }
    return best;
}

/* Drops the one just tried, those that left an element outside, and those further off than `furthest` allows. */
static void eliminate(Field *field, int tried, double furthest) {
    int kept = 0;
    for (int i = 0; i < field->count; i++)
        if (i != tried && !field->fits[i].outside && field->fits[i].distance <= furthest + field->fits[i].leeway) {
            field->recipes[kept] = field->recipes[i];
            field->fits[kept++] = field->fits[i];
        }
    field->count = kept;
}

static bool reaches_an_expert(const Call *call, int token) {
    for (int slot = 0; slot < call->layer->top_k; slot++)
        if (layer_local_expert(call->layer, call->batch->ids[(size_t)token * call->layer->top_k + slot]) >= 0)
            return !batch_is_padding(call->batch, call->layer, token);
    return false;
}

/* The first tokens that can tell candidates apart; after a judgement, the first that it failed. */
static bool probe(const Call *call, const uint16_t *y, const Judgement *failed, Field *field, Error *error) {
    const Layer *layer = call->layer;
    int64_t affordable = PROBE_WORK / ((int64_t)layer->hidden * layer->intermediate * layer->top_k);
    int tokens[MOST_PROBES], count = 0, wanted = (int)MAX(FEWEST_PROBES, MIN(MOST_PROBES, affordable));
    if (failed && failed->cause == CAUSE_DRIFT)
        tokens[count++] = failed->drifting_token;
    for (int token = 0; token < call->batch->tokens && count < wanted; token++)
        if (failed ? failed->outside_by_token[token] > 0 : reaches_an_expert(call, token))
            tokens[count++] = token;
    return !count || recipes_fit(layer, (Selection){call->batch, tokens, count}, y, field->recipes, field->count,
                                 field->fits, error);
}

static bool search(const Call *call, Field *field, const uint16_t *y, bool tests_drift, Judgement *best, Arena *arena,
                   Error *error) {
    double furthest = INFINITY;
    for (int round = 0, drifts = 0; field->count && drifts <= MOST_DRIFT_RETRIES; round++) {
        int choice = nearest(field);
        Judgement judgement;
        if (!judge_with_recipe(call, &field->recipes[choice], y, tests_drift, &judgement, arena, error))
            return false;
        if (round == 0 || judgement.outside < best->outside || judgement.cause == CAUSE_NONE)
            *best = judgement;
        if (judgement.cause == CAUSE_NONE || judgement.cause == CAUSE_NAN)
            return true;
        if (!probe(call, y, &judgement, field, error))
            return false;
        /* Drift may be excused only by a candidate that is about as near as the nearest. */
        drifts += judgement.cause == CAUSE_DRIFT;
        if (drifts)
            furthest = 1.1 * field->fits[nearest(field)].distance;
        eliminate(field, choice, furthest);
    }
    return true;
}

bool judge_call(const Call *call, const Recipe *declared, const Recipe *likely, const uint16_t *y, bool tests_drift,
                Judgement *judgement, Arena *arena, Error *error) {
    Field field = {0};
    field.count = recipe_candidates(call->layer, declared, field.recipes);
    if (field.count == 1)
        return judge_with_recipe(call, field.recipes, y, tests_drift, judgement, arena, error);
    for (int i = 0; likely && i < field.count; i++)
        if (recipe_equal(likely, &field.recipes[i])) {
            if (!judge_with_recipe(call, likely, y, tests_drift, judgement, arena, error))
                return false;
            if (judgement->cause == CAUSE_NONE)
                return true;
        }
    return probe(call, y, NULL, &field, error) && search(call, &field, y, tests_drift, judgement, arena, error);
}
