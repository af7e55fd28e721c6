/* The MoE layer: loaded once, and given batches of tokens. */
#include "harness/ops/layer.h"

#include "cases/generate/routing.h"
#include "harness/diagnosis/diagnosis.h"
#include "harness/judge/recipe_search.h"
#include "harness/protocol/requests.h"
#include "harness/protocol/result.h"

#include <math.h>

bool layer_op_open(OpRun *run, Error *error) {
    if (!layer_cache_select(run->cache, run->spec, error))
        return false;
    Loading *loading = run->state = layer_cache_load(run->cache, run->respondent);
    run->declared = loading->recipe;
    loading->wants_logits &= run->spec->operation == OPERATION_MOE;
    op_note_reply(run, loading->kind, loading->cause, loading->why.message);
    const char *obstacle = !run->trial->stopped && loading->wants_logits ? logits_obstacle(run->spec) : NULL;
    if (obstacle)
        op_note_reply(run, REPLY_UNSUPPORTED, CAUSE_NONE, obstacle);
    return true;
}

bool layer_op_request(OpRun *run, CallChoice choice, Inputs *inputs, Error *error) {
    const Workload *workload = &run->cache->workload;
    bool wants_logits = ((const Loading *)run->state)->wants_logits;
    DrawnBatch drawn;
    if (!workload_draw(workload, choice, wants_logits, &drawn, &run->trial->arena, error))
        return false;
    inputs->batch = drawn.batch;
    inputs->call = (Call){&workload->layer, &inputs->batch, &run->cache->references, drawn.pool_index,
                          2 * (int)run->spec->routing + wants_logits};
    request_run(&inputs->request, &workload->layer, &inputs->batch, drawn.router_logits);
    return true;
}

/* Computes the reference into the cache, if only one recipe is in question. */
bool layer_op_prepare(const OpRun *run, const Inputs *inputs, const Recipe *likely, Error *error) {
    const Call *call = &inputs->call;
    Recipe candidates[MOST_CANDIDATES];
    if (!call->pool_index || call->layer->activations == ACTIVATIONS_AUTO ||
        recipe_candidates(call->layer, run->imposed ? run->imposed : &run->declared, candidates) > 1)
        return true;
    Arena arena = {0};
    EnvelopeView view;
    bool ok = reference_for_call(call, likely ? likely : candidates, &view, &arena, error);
    arena_free(&arena);
    return ok;
}

static bool fill_expected(const Call *call, Answer *answer, Error *error) {
    const Recipe *recipe = &answer->judgement.recipe;
    size_t hidden = (size_t)layer_output_width(call->layer);
    EnvelopeView view;
    if (!reference_for_call(call, recipe, &view, &answer->arena, error))
        return false;
    for (int token = 0; token < call->batch->tokens; token++) {
        uint16_t *expected = answer->expected + token * hidden;
        if (view.rows[token] < 0) {
            memset(expected, 0xFF, hidden * sizeof *expected);
            continue;
        }
        Envelope row = envelope_rows(&view.envelope, view.rows[token], 1);
        envelope_output(&row, recipe, expected);
    }
    return true;
}

static void check_padding_is_zero(OpRun *run, const CallRecord *record) {
    size_t hidden = (size_t)record->layer.hidden;
    for (int token = record->batch.tokens - 1; batch_is_padding(&record->batch, &record->layer, token); token--)
        for (size_t i = 0; i < hidden; i++) {
            float value = half_to_float(record->layer.dtype, record->y[token * hidden + i]);
            if (value == 0)
                continue;
            tally_failure(&run->tally, isfinite(value) ? CAUSE_MISMATCH : CAUSE_NAN,
                          "Call %d (%d tokens) gives %g in padding row %d, whose routing weights are 0.",
                          record->number, record->batch.tokens, value, token);
            return;
        }
}

bool layer_op_check(OpRun *run, const Inputs *inputs, Answer *answer, Error *error) {
    const CallRecord *record = &answer->record;
    Call call = inputs->call;
    call.layer = &record->layer;
    call.cache = record->layer.returns_codes ? NULL : call.cache;
    bool tests_drift = data_shows_drift(run->spec->data);
    if (run->spec->nan_rows_zeroed)
        check_padding_is_zero(run, record);
    if (answer->known)
        answer->judgement = *answer->known;
    else if (!judge_call(&call, &record->declared, answer->likely, record->y, tests_drift, &answer->judgement,
                         &answer->arena, error))
        return false;
    EnvelopeView view;
    if (run->envelope && !reference_for_call(&call, &answer->judgement.recipe, &view, &run->trial->arena, error))
        return false;
    if (run->envelope) {
        envelope_round(&view.envelope, &answer->judgement.recipe);
        *run->envelope = view.envelope;
    }
    return !answer->expected || fill_expected(&call, answer, error);
}

static bool read_output(Answer *answer, Error *why) {
    return op_read_y(answer, why) && result_read_activations(answer->result, &answer->record, why);
}

bool layer_op_distrust(OpRun *run, Error *error) {
    (void)error;
    if (run->trial->row.cause != CAUSE_NONE && run->state)
        ((Loading *)run->state)->process = 0;
    return true;
}

static bool explain(OpRun *run, Error *error) {
    Trial *trial = run->trial;
    return layer_op_distrust(run, error) &&
           (trial->row.cause == CAUSE_NONE || run->skip_diagnosis ||
            diagnose(run->spec, trial->calls, trial->call_count, &trial->row, &trial->arena, error));
}

const Op OP_LAYER = {.open = layer_op_open,
                     .request = layer_op_request,
                     .prepare = layer_op_prepare,
                     .read = read_output,
                     .has_total_error = true,
                     .check = layer_op_check,
                     .explain = explain};
