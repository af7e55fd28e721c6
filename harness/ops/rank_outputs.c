#include "harness/ops/rank_outputs.h"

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

static void keep_output(RankOutputs *outputs, int call, const Layer *layer, const Batch *batch, const uint16_t *y) {
    size_t hidden = (size_t)layer->hidden;
    uint16_t *part = outputs->calls[call] + (size_t)layer->rank * batch->tokens * hidden;
    for (int token = 0; token < batch->tokens; token++)
        if (!batch_is_padding(batch, layer, token))
            memcpy(part + token * hidden, y + token * hidden, hidden * sizeof *y);
}

static bool run_on_subject(OpRun *run, const Spec *rank, RankOutputs *outputs, Error *error) {
    Trial trial = {0};
    bool ok = run->judge_feeder(run, rank, &trial, error);
    bool is_cut_short = trial.stopped && trial.row.verdict != VERDICT_UNSUPPORTED;
    if (ok && (is_cut_short || trial.row.verdict == VERDICT_FAIL)) {
        Error why;
        error_format(&why, "On rank %d, before the all-reduce: %s", rank->rank, trial.row.message);
        op_note_reply(run,
                      trial.row.cause     ? REPLY_FAILED
                      : trial.not_started ? REPLY_NOT_STARTED
                                          : REPLY_NO_VERDICT,
                      trial.row.cause, why.message);
        tally_list(&run->tally, &run->trial->row.diagnosis, " ", trial.row.diagnosis);
    } else if (ok && trial.row.verdict == VERDICT_UNSUPPORTED) {
        outputs->from_subject = false;
    } else if (ok) {
        for (const CallRecord *call = trial.calls; call < trial.calls + trial.call_count; call++)
            keep_output(outputs, call->number, &call->layer, &call->batch, call->y);
    }
    trial_free(&trial);
    return ok;
}

static bool run_call_on_reference(const Workload *workload, int call, RankOutputs *outputs, Arena *arena,
                                  Error *error) {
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
    keep_output(outputs, call, layer, &batch, y);
    return true;
}

static bool run_on_reference(Spec rank, RankOutputs *outputs, Error *error) {
    Workload workload;
    if (!workload_open(&workload, &rank, error))
        return false;
    if (workload.layer.activations == ACTIVATIONS_AUTO)
        workload.layer.activations = ACTIVATIONS_BF16;
    bool ok = true;
    for (int call = 0; ok && call <= rank.call_count; call++) {
        Arena arena = {0};
        ok = !workload_call_tokens(&rank, call) || run_call_on_reference(&workload, call, outputs, &arena, error);
        arena_free(&arena);
    }
    workload_close(&workload);
    return ok;
}

/* All ranks come from one source, since a subject with a fused router is given other routing weights. */
static bool run_ranks(OpRun *run, Spec rank, RankOutputs *outputs, Error *error) {
    Layer shape;
    int ranks = rank.tp * rank.ep;
    for (rank.rank = 0; rank.rank < ranks && outputs->from_subject && !run->trial->stopped; rank.rank++)
        if (spec_layer_shape(&rank, &shape) && !run_on_subject(run, &rank, outputs, error))
            return false;
    for (rank.rank = 0; rank.rank < ranks && !outputs->from_subject; rank.rank++)
        if (spec_layer_shape(&rank, &shape) && !run_on_reference(rank, outputs, error))
            return false;
    return true;
}

static RankOutputs *allocate_outputs(const Spec *spec, const char *key, Arena *arena) {
    RankOutputs *outputs = ARENA_NEW(arena, RankOutputs, 1);
    if (!outputs)
        return NULL;
    *outputs = (RankOutputs){.from_subject = true, .key = arena_strdup(arena, key)};
    for (int call = 0; call <= spec->call_count; call++)
        outputs->calls[call] =
            ARENA_NEW(arena, uint16_t, (size_t)spec->tp * spec->ep * workload_call_tokens(spec, call) * spec->hidden);
    return arena->failed ? NULL : outputs;
}

static const RankOutputs *collect_anew(OpRun *run, const Spec *layer, const char *key, Error *error) {
    LayerCache *cache = run->cache;
    cache->rank_outputs = NULL;
    arena_free(&cache->rank_outputs_arena);
    RankOutputs *outputs = allocate_outputs(layer, key, &cache->rank_outputs_arena);
    bool ok = (outputs || FAIL_NO_MEMORY(error)) && run_ranks(run, *layer, outputs, error);
    if (ok && !run->trial->stopped)
        cache->rank_outputs = outputs;
    return ok ? outputs : NULL;
}

const RankOutputs *rank_outputs_collect(OpRun *run, Error *error) {
    const LayerCache *cache = run->cache;
    Spec layer = layer_case(run->spec);
    Text key = {0};
    text_printf(&key, "%" PRIu64 " ", run->respondent.process_number(run->respondent.context));
    spec_format(&layer, &key);
    if (run->imposed)
        recipe_format(run->imposed, &key);
    const RankOutputs *outputs = NULL;
    if (key.failed)
        (void)FAIL_NO_MEMORY(error);
    else if (cache->rank_outputs && strcmp(cache->rank_outputs->key, key.data) == 0)
        outputs = cache->rank_outputs;
    else
        outputs = collect_anew(run, &layer, key.data, error);
    text_free(&key);
    return outputs;
}
