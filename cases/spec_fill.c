#include "cases/spec_fill.h"

#include "base/numeric.h"

static bool load_model(const Spec *spec, SpecFiller *filler, Arena *arena, Error *error) {
    if (filler->source == spec->model)
        return true;
    if (!model_load(&filler->model, spec->model, arena, error))
        return FAIL_WITHIN(error, "model");
    filler->source = spec->model;
    return true;
}

static void fill_experts(Spec *spec, const bool *given, const Model *model) {
    int room =
        MIN(given[KEY_EXPERTS] ? spec->experts : SPEC_MAX_TOP_K, given[KEY_TOP_K] ? spec->top_k : SPEC_MAX_TOP_K);
    if (!given[KEY_SHARED])
        spec->shared = MIN(model->shared, room - 1);
    if (!given[KEY_EXPERTS])
        spec->experts = model->router.experts + spec->shared;
    if (!given[KEY_TOP_K])
        spec->top_k = MIN(model->router.top_k + spec->shared, spec->experts);
}

static bool fill_from_model(Spec *spec, const bool *given, const Model *model, Error *error) {
    if (!given[KEY_WEIGHTS] && model->foreign_weights)
        return FAIL(error, "model %s has %s weights, which moecheck has no format for; give the key weights",
                    model->name, model->foreign_weights);
    spec->model = model->name;
    spec->hidden = given[KEY_HIDDEN] ? spec->hidden : model->hidden;
    spec->intermediate = given[KEY_INTERMEDIATE] ? spec->intermediate : model->intermediate;
    spec->weights = given[KEY_WEIGHTS] ? spec->weights : model->weights;
    if (!given[KEY_ACTIVATIONS] && spec->weights == model->weights)
        spec->activations = model->activations;
    spec->glu = given[KEY_GLU] ? spec->glu : model->gating.glu;
    spec->alpha = given[KEY_ALPHA] ? spec->alpha : model->gating.alpha;
    spec->limit = given[KEY_LIMIT] ? spec->limit : model->gating.limit;
    spec->beta = given[KEY_BETA] ? spec->beta : model->gating.beta;
    spec->bias = given[KEY_BIAS] ? spec->bias : model->bias;
    spec->weight_at = given[KEY_WEIGHT_AT] ? spec->weight_at : model_weight_at(model);
    fill_experts(spec, given, model);
    return true;
}

/* An all-reduce has no experts, so it needs only `hidden`. */
static bool require_sizes(Spec *spec, const bool *given, Error *error) {
    for (SpecKey key = KEY_HIDDEN; key <= (spec->reduce == REDUCE_NONE ? KEY_TOP_K : KEY_HIDDEN); key++)
        if (!given[key])
            return FAIL(error, "%s is missing; a case needs model, or hidden, intermediate, experts and top_k",
                        SPEC_KEY_NAMES[key].name);
    spec->intermediate = given[KEY_INTERMEDIATE] ? spec->intermediate : spec->hidden;
    spec->top_k = MAX(spec->top_k, 1);
    spec->experts = given[KEY_EXPERTS] ? spec->experts : spec->top_k;
    return true;
}

bool spec_fill(Spec *spec, const bool *given, SpecFiller *filler, Arena *arena, Error *error) {
    if (given[KEY_CHECKPOINT] != given[KEY_LAYER])
        return FAIL(error, "checkpoint and layer go together; give both");
    if (given[KEY_MODEL]
            ? !load_model(spec, filler, arena, error) || !fill_from_model(spec, given, &filler->model, error)
            : !require_sizes(spec, given, error))
        return false;
    if (!given[KEY_CALLS])
        spec->calls[0] = spec->tokens + EARLIER_CALL_EXCESS;
    if (!given[KEY_NAME])
        spec->name = spec_default_name(spec, arena);
    return spec->name || FAIL_NO_MEMORY(error);
}
