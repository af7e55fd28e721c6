#include "harness/trial/reduce_partials.h"

#include "harness/trial/workbench.h"

#include <inttypes.h>

/* The case without its all-reduce. An all-reduce takes any `hidden`, which MX formats do not. */
static Spec layer_case(const Spec *spec) {
    Spec layer = *spec;
    Error ignored;
    layer.reduce = REDUCE_NONE;
    layer.rank = 0;
    layer.repeats = 1;
    layer.expect_dispatch = "";
    if (!spec_validate(&layer, &ignored)) {
        layer.weights = WEIGHTS_BF16;
        layer.activations = ACTIVATIONS_BF16;
    }
    return layer;
}

static void keep_output(Partials *partials, int call, const Layer *layer, const Batch *batch, const uint16_t *y) {
    size_t hidden = (size_t)layer->hidden;
    uint16_t *part = partials->calls[call] + (size_t)layer->rank * batch->tokens * hidden;
    for (int token = 0; token < batch->tokens; token++)
        if (!batch_is_padding(batch, layer, token))
            memcpy(part + token * hidden, y + token * hidden, hidden * sizeof *y);
}

static bool run_on_subject(Workbench *workbench, Subject *subject, const Spec *rank, const TrialOptions *options,
                           Partials *partials, Error *error) {
    Trial trial = {0};
    TrialOptions unobserved = {.recipe = options->recipe, .skip_diagnosis = options->skip_diagnosis};
    bool ok = trial_run(workbench, subject, rank, &unobserved, &trial, error);
    if (ok && (trial.not_started || trial.row.verdict == VERDICT_FAIL)) {
        partials->kind = trial.row.verdict == VERDICT_FAIL ? REPLY_FAILED : REPLY_NOT_STARTED;
        partials->cause = trial.row.cause;
        partials->rank = rank->rank;
        partials->message = arena_strdup(&workbench->partials_arena, trial.row.message);
        partials->diagnosis = arena_strdup(&workbench->partials_arena, trial.row.diagnosis);
    } else if (ok && trial.row.verdict == VERDICT_UNSUPPORTED) {
        partials->from_subject = false;
    } else if (ok) {
        for (const CallRecord *call = trial.calls; call < trial.calls + trial.call_count; call++)
            keep_output(partials, call->number, &call->layer, &call->batch, call->y);
    }
    trial_free(&trial);
    return ok;
}

static bool run_call_on_reference(const Workload *workload, int call, Partials *partials, Arena *arena, Error *error) {
    const Layer *layer = &workload->layer;
    Recipe recipe = recipe_plain(recipe_unknown());
    Batch batch;
    Envelope envelope;
    if (!workload_batch(workload, call, &batch, NULL, arena, error) ||
        !envelope_allocate(&envelope, batch.tokens, layer, arena, error) ||
        !reference_evaluate(layer, &batch, &recipe, &envelope, error))
        return false;
    uint16_t *y = ARENA_NEW(arena, uint16_t, (size_t)batch.tokens * layer->hidden);
    if (!y)
        return FAIL_NO_MEMORY(error);
    envelope_output(&envelope, &recipe, y);
    keep_output(partials, call, layer, &batch, y);
    return true;
}

static bool run_on_reference(Spec rank, Partials *partials, Error *error) {
    Workload workload;
    if (!workload_open(&workload, &rank, error))
        return false;
    if (workload.layer.activations == ACTIVATIONS_AUTO)
        workload.layer.activations = ACTIVATIONS_BF16;
    bool ok = true;
    for (int call = 0; ok && call <= rank.call_count; call++) {
        Arena arena = {0};
        ok = run_call_on_reference(&workload, call, partials, &arena, error);
        arena_free(&arena);
    }
    workload_close(&workload);
    return ok;
}

/* All ranks come from one source, since a subject with a fused router is given other routing weights. */
static bool run_ranks(Workbench *workbench, Subject *subject, Spec rank, const TrialOptions *options,
                      Partials *partials, Error *error) {
    Layer shape;
    int ranks = rank.tp * rank.ep;
    for (rank.rank = 0; rank.rank < ranks && partials->from_subject && partials->kind == REPLY_OK; rank.rank++)
        if (spec_layer_shape(&rank, &shape) && !run_on_subject(workbench, subject, &rank, options, partials, error))
            return false;
    for (rank.rank = 0; rank.rank < ranks && !partials->from_subject; rank.rank++)
        if (spec_layer_shape(&rank, &shape) && !run_on_reference(rank, partials, error))
            return false;
    return true;
}

static Partials *allocate_partials(const Spec *spec, const char *key, Arena *arena) {
    Partials *partials = ARENA_NEW(arena, Partials, 1);
    if (!partials)
        return NULL;
    *partials = (Partials){.from_subject = true, .key = arena_strdup(arena, key)};
    for (int call = 0; call <= spec->call_count; call++)
        partials->calls[call] =
            ARENA_NEW(arena, uint16_t, (size_t)spec->tp * spec->ep * workload_call_tokens(spec, call) * spec->hidden);
    return arena->failed ? NULL : partials;
}

static const Partials *collect_anew(Workbench *workbench, Subject *subject, const Spec *layer,
                                    const TrialOptions *options, const char *key, Error *error) {
    workbench->partials = NULL;
    arena_free(&workbench->partials_arena);
    Partials *partials = allocate_partials(layer, key, &workbench->partials_arena);
    bool ok = (partials || FAIL_NO_MEMORY(error)) && run_ranks(workbench, subject, *layer, options, partials, error) &&
              (!workbench->partials_arena.failed || FAIL_NO_MEMORY(error));
    if (ok && partials->kind == REPLY_OK)
        workbench->partials = partials;
    return ok ? partials : NULL;
}

const Partials *partials_collect(Workbench *workbench, Subject *subject, const Spec *spec, const TrialOptions *options,
                                 Error *error) {
    Spec layer = layer_case(spec);
    Text key = {0};
    text_printf(&key, "%" PRIu64 " ", subject_process_number(subject));
    spec_format(&layer, &key);
    if (options->recipe)
        recipe_format(options->recipe, &key);
    const Partials *partials = NULL;
    if (key.failed)
        (void)FAIL_NO_MEMORY(error);
    else if (workbench->partials && strcmp(workbench->partials->key, key.data) == 0)
        partials = workbench->partials;
    else
        partials = collect_anew(workbench, subject, &layer, options, key.data, error);
    text_free(&key);
    return partials;
}
