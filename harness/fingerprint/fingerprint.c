#include "harness/fingerprint/fingerprint.h"

#include "base/numeric.h"
#include "harness/judge/recipe_search.h"

#include <math.h>

enum { MOST_OPTIONS = 8, FIT_TOKENS = 8, ROUNDS = 2 };
/* An option must be nearer by this much, in Fit.log_distance, to replace one before it. */
#define MARGIN 0.5

typedef enum { FOR_ALL, FOR_EXACT_SCALES, FOR_MX, FOR_FP8, FOR_ORDINARY_SCALES } Scope;

/* Keys that are settled together. Options go from the most to the least usual. */
typedef struct {
    Scope scope;
    const char *options[MOST_OPTIONS];
} Question;

#define RULES(key)                                                                                                     \
    {                                                                                                                  \
        key "=rceil", key "=even", key "=floor", key "=even175", key "=near15", key "=ceil", key "=noemax",            \
            key "=rfloor"                                                                                              \
    }
#define EACH_OF_TWO(prefix, a, b)                                                                                      \
    prefix a "=f32," b "=f32", prefix a "=f32," b "=bf16", prefix a "=bf16," b "=f32", prefix a "=bf16," b "=bf16"

/* The coarser a key's effect, the earlier it comes, so that it does not mask the finer ones. */
static const Question QUESTIONS[] = {
    {FOR_FP8, {"fp8=fn,fp8_max=448", "fp8=fnuz,fp8_max=240", "fp8=fnuz,fp8_max=224"}},
    {FOR_MX, RULES("x_rule")},
    {FOR_EXACT_SCALES, {"ties=even", "ties=away"}},
    {FOR_MX, RULES("mid_rule")},
    {FOR_ORDINARY_SCALES, {"dequant=f32", "dequant=bf16"}},
    {FOR_ALL, {EACH_OF_TWO("gate=f32,", "gemm1", "glu"), EACH_OF_TWO("gate=bf16,", "gemm1", "glu")}},
    {FOR_ALL, {"output=nearest", "output=truncate"}},
    {FOR_ALL, {EACH_OF_TWO("combine=f32,", "gemm2", "weighted"), EACH_OF_TWO("combine=bf16,", "gemm2", "weighted")}},
};

typedef struct {
    const CallRecord *calls;
    int call_count;
    ActivationFormat activations;
    Recipe recipe;
    double distance; /* of that format and recipe */
} Inquiry;

static bool applies(Scope scope, WeightFormat weights, ActivationFormat activations) {
    bool is_mx = activation_block(activations) == MX_BLOCK, quantised = activations != ACTIVATIONS_BF16;
    switch (scope) {
    case FOR_EXACT_SCALES: return is_mx || activations == ACTIVATIONS_FP8_STATIC;
    case FOR_MX: return is_mx;
    case FOR_FP8: return quantised && activations != ACTIVATIONS_MXFP4;
    case FOR_ORDINARY_SCALES:
        return (quantised && !is_mx) || (weights != WEIGHTS_BF16 && weight_block(weights) != MX_BLOCK);
    default: return true;
    }
}

static bool measure(const Inquiry *inquiry, const Recipe *recipes, int count, Fit *fits, Error *error) {
    for (const CallRecord *call = inquiry->calls; call < inquiry->calls + inquiry->call_count; call++) {
        Layer layer = call->layer;
        layer.activations = inquiry->activations;
        Selection selection = {&call->batch, NULL, MIN(FIT_TOKENS, call->batch.tokens)};
        bool together = recipes[0].dequant == recipes[count - 1].dequant;
        for (int i = 0; i < (together ? 1 : count); i++)
            if (!recipes_fit(&layer, selection, call->y, recipes + i, together ? count : 1, fits + i, error))
                return false;
    }
    return true;
}

static bool settle(Inquiry *inquiry, const Question *question, Error *error) {
    Recipe recipes[MOST_OPTIONS] = {0};
    Fit fits[MOST_OPTIONS] = {0};
    int count = 0, best = 0;
    for (; count < MOST_OPTIONS && question->options[count]; count++) {
        recipes[count] = inquiry->recipe;
        if (!recipe_amend(&recipes[count], question->options[count], error))
            return false;
    }
    if (!measure(inquiry, recipes, count, fits, error))
        return false;
    for (int i = 1; i < count; i++)
        if (fits[i].log_distance < fits[best].log_distance - MARGIN)
            best = i;
    inquiry->recipe = recipes[best];
    inquiry->distance = fits[best].log_distance;
    return true;
}

static bool settle_all(Inquiry *inquiry, int rounds, Error *error) {
    for (int round = 0; round < rounds; round++)
        for (const Question *question = QUESTIONS; question < QUESTIONS + COUNT_OF(QUESTIONS); question++)
            if (applies(question->scope, inquiry->calls->layer.weights, inquiry->activations) &&
                !settle(inquiry, question, error))
                return false;
    return true;
}

static bool check(const Inquiry *inquiry, const Recipe *recipe, Fingerprint *found, Error *error) {
    *found = (Fingerprint){.recipe = *recipe, .activations = inquiry->activations, .explains = true};
    for (const CallRecord *record = inquiry->calls; record < inquiry->calls + inquiry->call_count; record++) {
        Layer layer = record->layer;
        layer.activations = inquiry->activations;
        Arena arena = {0};
        Judgement judgement;
        bool ok = judge_call(&(Call){.layer = &layer, .batch = &record->batch}, recipe, NULL, record->y,
                             record == inquiry->calls, &judgement, &arena, error);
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
static bool confirm(const Inquiry *inquiry, Fingerprint *found, Error *error) {
    static const char *const concessions[] = {"", "combine=bf16", "gemm2=any,weighted=any,combine=any",
                                              "gemm1=any,gate=any,glu=any"};
    Recipe recipe = inquiry->recipe;
    for (size_t i = 0; i < COUNT_OF(concessions); i++) {
        Fingerprint attempt;
        if (!recipe_amend(&recipe, concessions[i], error) || !check(inquiry, &recipe, &attempt, error))
            return false;
        if (i == 0 || attempt.explains)
            *found = attempt;
        if (attempt.explains)
            break;
    }
    return true;
}

static bool try_other_formats(Inquiry *best, const Recipe *start, Error *error) {
    const Layer *layer = &best->calls->layer;
    for (ActivationFormat format = 0; format < ACTIVATIONS_AUTO; format++) {
        bool fits = activation_block(format) != MX_BLOCK ||
                    (layer->hidden % MX_BLOCK == 0 && layer->intermediate % MX_BLOCK == 0);
        if (!fits || format == layer->activations || format == ACTIVATIONS_FP8_STATIC)
            continue;
        Inquiry other = {best->calls, best->call_count, format, *start, 0};
        if (!settle_all(&other, 1, error))
            return false;
        if (other.distance < best->distance - MARGIN)
            *best = other;
    }
    return settle_all(best, 1, error);
}

static void tidy(Fingerprint *found, const Layer *layer) {
    Recipe *recipe = &found->recipe;
    if (recipe->fp8_max == element_info(recipe->fp8 == FP8_FNUZ ? ELEMENT_E4M3FNUZ : ELEMENT_E4M3FN)->max)
        recipe->fp8_max = 0;
    if (!applies(FOR_MX, layer->weights, found->activations))
        recipe->x_rule = recipe->mid_rule = RULE_ANY;
    if (found->activations == ACTIVATIONS_BF16)
        recipe->glu = PRECISION_BF16;
    int live_slots = MIN(layer->top_k, layer->experts);
    found->undecided = live_slots == 1 ? "weighted and combine" : live_slots == 2 ? "combine" : "";
}

bool fingerprint_find(const CallRecord *calls, int call_count, MatrixUnit unit, Fingerprint *found, Error *error) {
    Recipe start = recipe_plain(recipe_unknown());
    start.bits = unit.bits;
    start.promote = unit.promote;
    Inquiry inquiry = {calls, call_count, calls->layer.activations, start, 0};
    if (!settle_all(&inquiry, ROUNDS, error) || !confirm(&inquiry, found, error))
        return false;
    if (!found->explains) {
        Fingerprint other;
        if (!try_other_formats(&inquiry, &start, error) || !confirm(&inquiry, &other, error))
            return false;
        if (other.explains)
            *found = other;
    }
    tidy(found, &calls->layer);
    return true;
}
