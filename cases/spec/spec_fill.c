#include "cases/spec/spec_fill.h"

#include "base/numeric.h"
#include "cases/checkpoint/checkpoint.h"

#include <math.h>

static bool load_checkpoint(const Spec *spec, SpecFiller *filler, Arena *arena, Error *error) {
    Checkpoint *checkpoint = checkpoint_open(spec->checkpoint, spec->layer, error);
    if (!checkpoint)
        return false;
    Layer layer;
    checkpoint_layer(checkpoint, &layer);
    filler->model = *checkpoint_model(checkpoint);
    filler->model.name = arena_strdup(arena, filler->model.name);
    for (const char **doubt = filler->model.doubts; doubt < filler->model.doubts + KEY_COUNT; doubt++)
        *doubt = *doubt ? arena_strdup(arena, *doubt) : NULL;
    /* A kernel is given one weight format. Servers, too, run a shared expert of another format apart. */
    if (layer.shared_weights != layer.weights)
        filler->model.shared = 0;
    checkpoint_close(checkpoint);
    return !arena->failed || FAIL_NO_MEMORY(error);
}

static bool load_model(const Spec *spec, SpecFiller *filler, Arena *arena, Error *error) {
    const char *source = *spec->checkpoint ? spec->checkpoint : spec->model;
    if (filler->source == source && filler->layer == spec->layer)
        return true;
    filler->source = source;
    filler->layer = spec->layer;
    return *spec->checkpoint ? load_checkpoint(spec, filler, arena, error)
                             : model_load(&filler->model, source, arena, error) || FAIL_WITHIN(error, "model");
}

static void fill_experts(Spec *spec, const bool *given, const Model *model) {
    int room =
        MIN(given[KEY_EXPERTS] ? spec->experts : SPEC_MAX_TOP_K, given[KEY_TOP_K] ? spec->top_k : SPEC_MAX_TOP_K);
    /* Fewer experts of a checkpoint are its first ones, which are not shared. */
    bool cut = *spec->checkpoint && given[KEY_EXPERTS] && spec->experts < model->router.experts + model->shared;
    if (!given[KEY_SHARED])
        spec->shared = cut ? 0 : MIN(model->shared, room - 1);
    if (!given[KEY_EXPERTS])
        spec->experts = model->router.experts + spec->shared;
    if (!given[KEY_TOP_K])
        spec->top_k = MIN(model->router.top_k + spec->shared, spec->experts);
}

/* Shared experts take no part in routing. */
static void fill_router(Spec *spec, const bool *given, const Router *router) {
    spec->experts -= given[KEY_EXPERTS] ? 0 : spec->shared;
    spec->top_k -= given[KEY_TOP_K] ? 0 : spec->shared;
    spec->scoring = given[KEY_SCORING] ? spec->scoring : router->score;
    spec->renormalize = given[KEY_RENORMALIZE] ? spec->renormalize : router->normalise;
    spec->routed_scale = given[KEY_ROUTED_SCALE] ? spec->routed_scale : router->scale;
    spec->expert_groups = given[KEY_EXPERT_GROUPS] ? spec->expert_groups : MAX(router->groups, 1);
    spec->kept_groups = given[KEY_KEPT_GROUPS] ? spec->kept_groups : MAX(router->kept_groups, 1);
    spec->bias = given[KEY_BIAS] ? spec->bias
                                 : router->score != SCORE_SOFTMAX && !router->groups_by_best && !router->weights_input;
}

static bool fill_from_model(Spec *spec, const bool *given, const Model *model, Error *error) {
    for (SpecKey key = 0; key < KEY_COUNT; key++) {
        bool is_moot = key == KEY_ACTIVATIONS && given[KEY_WEIGHTS] && spec->weights != model->weights;
        if (model->doubts[key] && !given[key] && !is_moot && spec_key_matters(spec, key))
            return FAIL(error, "model %s: %s; give the key %s", model->name, model->doubts[key],
                        SPEC_KEY_NAMES[key].name);
    }
    Spec usual = model_spec(model);
    spec->model = model->name;
    spec->hidden = given[KEY_HIDDEN] ? spec->hidden : usual.hidden;
    spec->intermediate = given[KEY_INTERMEDIATE] ? spec->intermediate : usual.intermediate;
    spec->weights = given[KEY_WEIGHTS] ? spec->weights : usual.weights;
    if (!given[KEY_ACTIVATIONS] && spec->weights == usual.weights)
        spec->activations = usual.activations;
    spec->glu = given[KEY_GLU] ? spec->glu : usual.glu;
    spec->alpha = given[KEY_ALPHA] ? spec->alpha : usual.alpha;
    spec->limit = given[KEY_LIMIT] ? spec->limit : usual.limit;
    spec->beta = given[KEY_BETA] ? spec->beta : usual.beta;
    spec->gate_cap = given[KEY_GATE_CAP] || spec->glu != usual.glu ? spec->gate_cap : usual.gate_cap;
    spec->up_cap = given[KEY_UP_CAP] || spec->glu != usual.glu ? spec->up_cap : usual.up_cap;
    spec->dtype = given[KEY_DTYPE] ? spec->dtype : usual.dtype;
    spec->bias = given[KEY_BIAS] ? spec->bias : usual.bias;
    spec->weight_at = given[KEY_WEIGHT_AT] ? spec->weight_at : usual.weight_at;
    fill_experts(spec, given, model);
    if (spec->operation == OPERATION_ROUTE)
        fill_router(spec, given, &model->router);
    return true;
}

static bool check_against_checkpoint(const Spec *spec, const Model *model, Error *error) {
    int routed = spec->experts - spec->shared;
    if (spec->hidden != model->hidden || spec->intermediate != model->intermediate || spec->weights != model->weights ||
        (spec->bias && !model->bias))
        return FAIL(error, "%s has hidden=%d,intermediate=%d,weights=%s,bias=%d; a case cannot change these",
                    spec->checkpoint, model->hidden, model->intermediate, model->weights->name, model->bias);
    if (spec->glu->gated != model->gating.glu->gated || spec->smooth)
        return FAIL(error, "%s has no tensors for %s", spec->checkpoint, spec->smooth ? "smooth=1" : spec->glu->name);
    if (spec->shared ? spec->shared != model->shared || routed != model->router.experts
                     : routed > model->router.experts)
        return FAIL(error, "%s has experts=%d,shared=%d; a case may use all of them, or fewer with shared=0",
                    spec->checkpoint, model->router.experts + model->shared, model->shared);
    return checkpoint_model_allows(model, spec->activations, error);
}

/* An all-reduce has no experts, so it needs only `hidden`. */
static bool require_sizes(Spec *spec, const bool *given, Error *error) {
    for (SpecKey key = KEY_HIDDEN; key <= (spec->reduce == REDUCE_NONE ? KEY_TOP_K : KEY_HIDDEN); key++)
        if (!given[key] && spec_key_matters(spec, key) && (key != KEY_EXPERTS || spec->operation != OPERATION_GEMM))
            return FAIL(error, "%s is missing; a case needs model, or hidden, intermediate, experts and top_k",
                        SPEC_KEY_NAMES[key].name);
    spec->intermediate = given[KEY_INTERMEDIATE] ? spec->intermediate : spec->hidden;
    spec->top_k = MAX(spec->top_k, 1);
    spec->experts = given[KEY_EXPERTS] ? spec->experts : spec->top_k;
    return true;
}

static bool fill_layer(Spec *spec, const bool *given, SpecFiller *filler, Arena *arena, Error *error) {
    if (given[KEY_CHECKPOINT] != given[KEY_LAYER])
        return FAIL(error, "checkpoint and layer go together; give both");
    if (given[KEY_CHECKPOINT] && given[KEY_MODEL])
        return FAIL(error, "a checkpoint says which model it is; leave out the key model");
    if (!given[KEY_CHECKPOINT] && !given[KEY_MODEL])
        return require_sizes(spec, given, error);
    return load_model(spec, filler, arena, error) && fill_from_model(spec, given, &filler->model, error) &&
           (!given[KEY_CHECKPOINT] || check_against_checkpoint(spec, &filler->model, error));
}

/* fp16 in one key makes it the default of the others. */
static void fill_types(Spec *spec, const bool *given) {
    bool is_fp16 = spec->dtype == ELEMENT_FP16 || (!given[KEY_DTYPE] && spec->weights->code == ELEMENT_FP16);
    if (is_fp16 && !given[KEY_ACTIVATIONS] && spec->activations == ACTIVATIONS_BF16)
        spec->activations = ACTIVATIONS_FP16;
    if (!given[KEY_DTYPE] && spec->dtype == ELEMENT_BF16)
        spec->dtype = spec_usual_dtype(spec);
}

static void fill_glu(Spec *spec, const bool *given) {
    if (!given[KEY_LIMIT] && isinf(spec->limit) && spec->glu->limit)
        spec->limit = spec->glu->limit;
    if (!given[KEY_GATE_CAP] && !spec->gate_cap)
        spec->gate_cap = spec->glu->gate_cap;
    if (!given[KEY_UP_CAP] && !spec->up_cap)
        spec->up_cap = spec->glu->up_cap;
}

bool spec_fill(Spec *spec, const bool *given, SpecFiller *filler, Arena *arena, Error *error) {
    if (!fill_layer(spec, given, filler, arena, error))
        return false;
    fill_types(spec, given);
    fill_glu(spec, given);
    spec_set_operation(spec, spec->operation);
    if (!given[KEY_CALLS])
        spec->calls[0] = spec->tokens + EARLIER_CALL_EXCESS;
    if (!given[KEY_NAME])
        spec->name = spec_default_name(spec, arena);
    return spec->name || FAIL_NO_MEMORY(error);
}
