#include "harness/fingerprint/fingerprint.h"

#include "base/numeric.h"
#include "harness/judge/recipe_search.h"

#include <math.h>

enum { FIT_TOKENS = 8, ROUNDS = 2 };
/* An option must be nearer by this much, in Fit.log_distance, to replace one before it. */
#define MARGIN 0.5

typedef struct {
    const CallRecord *calls;
    int call_count;
    const Format *activations;
    Recipe recipe;
    double distance; /* of that format and recipe */
} BestFit;

static bool measure(const BestFit *so_far, const Recipe *recipes, int count, Fit *fits, Error *error) {
    for (const CallRecord *call = so_far->calls; call < so_far->calls + so_far->call_count; call++) {
        Layer layer = call->layer;
        layer.activations = so_far->activations;
        Selection selection = {&call->batch, NULL, MIN(FIT_TOKENS, call->batch.tokens)};
        bool together = recipes[0].dequant == recipes[count - 1].dequant;
        for (int i = 0; i < (together ? 1 : count); i++)
            if (!recipes_fit(&layer, selection, call->y, recipes + i, together ? count : 1, fits + i, error))
                return false;
    }
    return true;
}

static bool settle(BestFit *so_far, int question, Error *error) {
    Layer layer = so_far->calls->layer;
    layer.activations = so_far->activations;
    Recipe recipes[MOST_CANDIDATES] = {so_far->recipe};
    Fit fits[MOST_CANDIDATES] = {0};
    int count = recipe_answers(&layer, question, recipes), best = 0;
    if (count == 1)
        return true;
    if (!measure(so_far, recipes, count, fits, error))
        return false;
    for (int i = 1; i < count; i++)
        if (fits[i].log_distance < fits[best].log_distance - MARGIN)
            best = i;
    so_far->recipe = recipes[best];
    so_far->distance = fits[best].log_distance;
    return true;
}

static bool settle_all(BestFit *so_far, int rounds, Error *error) {
    for (int round = 0; round < rounds; round++)
        for (int question = 1; recipe_key_at(question, 1); question++)
            if (!settle(so_far, question, error))
                return false;
    return true;
}

static bool check(const BestFit *so_far, const Recipe *recipe, Fingerprint *found, Error *error) {
    *found = (Fingerprint){.recipe = *recipe, .activations = so_far->activations, .explains = true};
    for (const CallRecord *record = so_far->calls; record < so_far->calls + so_far->call_count; record++) {
        Layer layer = record->layer;
        layer.activations = so_far->activations;
        Arena arena = {0};
        Judgement judgement;
        bool ok = judge_call(&(Call){.layer = &layer, .batch = &record->batch}, recipe, NULL, record->y,
                             record == so_far->calls, &judgement, &arena, error);
        arena_free(&arena);
        if (!ok)
            return false;
        found->explains &= judgement.cause == CAUSE_NONE;
        found->elements += judgement.elements;
        found->outside += judgement.outside;
    }
    return true;
}

/* The nearest recipe need not contain the output. A bf16 sum in another order is nearer to the exact sum than to ours,
 * and a matrix unit with few bits hides the roundings to bf16. */
static bool confirm(const BestFit *so_far, Fingerprint *found, Error *error) {
    bool is_fp16 = so_far->calls->layer.dtype == ELEMENT_FP16;
    const char *const concessions[] = {"", is_fp16 ? "combine=fp16" : "combine=bf16", "gemm2=any,weighted=any,combine=any",
                                              "gemm1=any,gate=any,glu=any"};
    Recipe recipe = so_far->recipe;
    for (size_t i = 0; i < COUNT_OF(concessions); i++) {
        Fingerprint attempt;
        if (!recipe_amend(&recipe, concessions[i], error) || !check(so_far, &recipe, &attempt, error))
            return false;
        if (i == 0 || attempt.explains)
            *found = attempt;
        if (attempt.explains)
            break;
    }
    return true;
}

static bool try_other_formats(BestFit *best, const Recipe *start, Error *error) {
    const Layer *layer = &best->calls->layer;
    for (const Format *format = ACTIVATION_FORMATS; format->name; format++) {
        if (!layer_fits_format(layer, format) || format == layer->activations || format == ACTIVATIONS_AUTO ||
            format_has_static_scale(format))
            continue;
        BestFit other = {best->calls, best->call_count, format, *start, 0};
        if (!settle_all(&other, 1, error))
            return false;
        if (other.distance < best->distance - MARGIN)
            *best = other;
    }
    return settle_all(best, 1, error);
}

/* Keys that cannot matter are left out. */
static void tidy(Fingerprint *found, const Layer *called) {
    Layer layer = *called;
    layer.activations = found->activations;
    Recipe *recipe = &found->recipe, unknown = recipe_unknown();
    for (const RecipeKey *key = RECIPE_KEYS; key->name; key++) {
        KeyValues values = key->values ? key->values(&layer, recipe) : (KeyValues){0};
        if (key->values && values.count < 2)
            recipe_set(recipe, key, values.count ? values.values[0] : recipe_get(&unknown, key));
    }
    int live_slots = MIN(layer.top_k, layer.experts);
    found->undecided = live_slots == 1 ? "weighted and combine" : live_slots == 2 ? "combine" : "";
}

bool fingerprint_find(const CallRecord *calls, int call_count, MatrixUnit unit, Fingerprint *found, Error *error) {
    Recipe start = recipe_plain(recipe_unknown());
    start.bits = unit.bits;
    start.promote = unit.promote;
    BestFit so_far = {calls, call_count, calls->layer.activations, start, 0};
    if (!settle_all(&so_far, ROUNDS, error) || !confirm(&so_far, found, error))
        return false;
    if (!found->explains) {
        Fingerprint other;
        if (!try_other_formats(&so_far, &start, error) || !confirm(&so_far, &other, error))
            return false;
        if (other.explains)
            *found = other;
    }
    tidy(found, &calls->layer);
    return true;
}
