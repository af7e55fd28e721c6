/* The all-reduce: the ranks' outputs go through the subject's codec, and the sum is held to
 * ref/stage/allreduce_bounds.h. The row's error figures are what the codec costs against the exact sum. */
#include "base/names.h"
#include "base/numeric.h"
#include "harness/diagnosis/diagnosis.h"
#include "harness/ops/rank_outputs.h"
#include "harness/protocol/requests.h"
#include "ref/stage/allreduce_bounds.h"

#include <math.h>

typedef struct {
    const RankOutputs *outputs;
    Layer layer; /* for its sizes */
    double gain;
    /* Over all calls. */
    size_t blocks, unresolved, overflowing;
    double largest;
    bool codec_skipped, beyond_range_fault;
} State;

static bool is_asked_by(const Spec *spec) {
    return spec->reduce != REDUCE_NONE;
}

static bool open_allreduce(OpRun *run, Error *error) {
    State *state = run->state = ARENA_NEW(&run->trial->arena, State, 1);
    if (!state)
        return FAIL_NO_MEMORY(error);
    spec_layer_shape(run->spec, &state->layer);
    return spec_partial_gain(run->spec, &state->gain, error) && (state->outputs = rank_outputs_collect(run, error));
}

/* A further call takes other tokens of the largest call, with their columns rotated, so no rank need run again. */
static uint16_t rank_output(const OpRun *run, CallChoice choice, size_t rank, size_t element) {
    const Spec *spec = run->spec;
    int call = choice.call;
    for (int other = 0; choice.further && other <= spec->call_count; other++)
        call = workload_call_tokens(spec, other) > workload_call_tokens(spec, call) ? other : call;
    size_t count = (size_t)workload_call_tokens(spec, call) * spec->hidden;
    size_t offset = (size_t)choice.further * (spec->hidden + 1);
    return ((const State *)run->state)->outputs->calls[call][rank * count + (element + offset) % count];
}

static bool request(OpRun *run, CallChoice choice, Inputs *inputs, Error *error) {
    const Spec *spec = run->spec;
    const State *state = run->state;
    Arena *arena = &inputs->request.arena;
    int tokens = workload_call_tokens(spec, choice.call), ranks = spec->tp * spec->ep;
    size_t count = (size_t)tokens * spec->hidden;
    uint16_t *parts = ARENA_NEW(arena, uint16_t, ranks * count);
    AllReduce reduce = {(Codec)names_find(CODEC_NAMES, REDUCE_NAMES[spec->reduce]), ranks, count, parts};
    inputs->own = arena_copy(arena, &reduce, sizeof reduce);
    /* The batch is of zeros, and only says how many tokens there are. */
    if (!parts || !inputs->own || !batch_allocate(&inputs->batch, &state->layer, tokens, &run->trial->arena, error))
        return FAIL_NO_MEMORY(error);
    for (size_t i = 0; i < ranks * count; i++) {
        parts[i] = bf16_from_double(state->gain * bf16_to_float(rank_output(run, choice, i / count, i % count)));
        if (!isfinite(bf16_to_float(parts[i])))
            return FAIL(error, "rank %zu's output is not finite in bf16, so it cannot be summed", i / count);
    }
    inputs->call = (Call){.layer = &state->layer, .batch = &inputs->batch};
    request_reduce(&inputs->request, spec, tokens, parts);
    return true;
}

static void describe_failure(OpRun *run, const ReduceFindings *findings, const Judgement *judgement, int number) {
    const char *codec = REDUCE_NAMES[run->spec->reduce];
    State *state = run->state;
    state->beyond_range_fault |= !findings->range_fault;
    if (findings->range_fault && judgement->non_finite)
        tally_failure(&run->tally, CAUSE_NAN,
                      "Call %d overflows fp16: the ranks' outputs and their sums reach %.3g, beyond 65504, and %lld "
                      "elements are not finite.",
                      number, findings->largest, (long long)judgement->non_finite);
    else if (findings->range_fault)
        tally_failure(&run->tally, CAUSE_MISMATCH,
                      "Call %d has %zu elements outside %s's bounds, all in blocks too %s for fp16.", number,
                      findings->outside, codec, findings->overflowing ? "loud or too quiet" : "quiet");
    else if (judgement->cause == CAUSE_DRIFT)
        tally_failure(&run->tally, CAUSE_DRIFT,
                      "Call %d has %.2f times the RMS error that %s's steps explain; up to %.2f is allowed.", number,
                      findings->noise, codec, findings->most_noise);
}

static void add_findings(OpRun *run, const ReduceFindings *findings, Judgement *judgement, const CallRecord *call) {
    State *state = run->state;
    bool skipped = findings->noise < findings->least_noise;
    bool conclusive = !skipped && findings->blocks > 0 && 10 * findings->unresolved <= findings->blocks;
    judgement->conclusive_tokens = conclusive ? judgement->tokens : 0;
    if (judgement->cause == CAUSE_NONE && findings->noise > findings->most_noise)
        judgement->cause = CAUSE_DRIFT;
    if (judgement->cause != CAUSE_NONE)
        describe_failure(run, findings, judgement, call->number);
    if (call->further)
        return;
    state->codec_skipped |= skipped;
    state->blocks += findings->blocks;
    state->unresolved += findings->unresolved;
    state->overflowing += findings->overflowing;
    state->largest = fmax(state->largest, findings->largest);
}

/* A codec's bounds are wide, and it is mostly the test of its noise that fails a sum, so wrong ones are tried. If both
 * fail then zeros do too, and a sum that is a quarter too large cannot be the one that passed. */
static bool try_wrong_sums(const AllReduce *reduce, Answer *answer, Envelope envelope) {
    static const double factors[] = {1.25, 1 / 1.25};
    bool *all_fail = &answer->judgement.could_have_failed;
    uint16_t *wrong = ARENA_NEW(&answer->arena, uint16_t, reduce->count);
    *all_fail = answer->judgement.conclusive_tokens > 0;
    for (size_t attempt = 0; wrong && *all_fail && attempt < COUNT_OF(factors); attempt++) {
        for (size_t i = 0; i < reduce->count; i++)
            wrong[i] = bf16_from_double(factors[attempt] * bf16_to_float(answer->record.y[i]));
        ReduceFindings findings = allreduce_judge(reduce, &answer->record.declared, wrong, &envelope);
        *all_fail = findings.outside > 0 || findings.noise > findings.most_noise;
    }
    return wrong != NULL;
}

static bool check(OpRun *run, const Inputs *inputs, Answer *answer, Error *error) {
    const CallRecord *record = &answer->record;
    int tokens = inputs->batch.tokens;
    EnvelopeView view = {.rows = ARENA_NEW(&answer->arena, int, tokens)};
    if (!view.rows || !envelope_allocate(&view.envelope, tokens, &record->layer, &answer->arena, error))
        return FAIL_NO_MEMORY(error);
    for (int token = 0; token < tokens; token++)
        view.rows[token] = token;
    ReduceFindings findings = allreduce_judge(inputs->own, &record->declared, record->y, &view.envelope);
    if (!judge_against(&inputs->call, view, &record->declared, record->y, &answer->judgement, &answer->arena, error))
        return false;
    add_findings(run, &findings, &answer->judgement, record);
    if (answer->known)
        answer->judgement.could_have_failed = answer->known->could_have_failed;
    else if (!try_wrong_sums(inputs->own, answer, view.envelope))
        return FAIL_NO_MEMORY(error);
    if (answer->expected)
        envelope_output(&view.envelope, &record->declared, answer->expected);
    return true;
}

static void describe_cost(const OpRun *run, Text *text) {
    const Spec *spec = run->spec;
    const State *state = run->state;
    if (state->blocks == 0) {
        text_printf(text, "Every rank's output is zero, so there was nothing to sum.");
        return;
    }
    text_printf(text, "%s costs %.3g%% RMS error against the exact sum of %d ranks' outputs from the %s",
                REDUCE_NAMES[spec->reduce], 100 * run->trial->row.rms_error, spec->tp * spec->ep,
                state->outputs->from_subject ? "kernel" : "reference");
    if (state->codec_skipped)
        text_printf(text, "; that is less than the codec can achieve, so it was not used");
    if (state->unresolved)
        text_printf(text, "; %zu of %zu blocks are below the declared scale_floor and may be lost", state->unresolved,
                    state->blocks);
    if (state->overflowing)
        text_printf(text, "; values reach %.3g, so %zu blocks would overflow a cast to fp16", state->largest,
                    state->overflowing);
    text_printf(text, ".");
}

static bool explain(OpRun *run, Error *error) {
    const State *state = run->state;
    ResultRow *row = &run->trial->row;
    if (row->cause == CAUSE_NONE && !run->trial->stopped) {
        Text text = {0};
        describe_cost(run, &text);
        tally_list(&run->tally, &row->message, " ", text_string(&text));
        text_free(&text);
    }
    if ((row->cause == CAUSE_NAN || row->cause == CAUSE_MISMATCH) && run->trial->call_count &&
        !state->beyond_range_fault)
        row->diagnosis = "allreduce-range";
    /* The zoo's faults are a layer's, so there are no calls to replay. */
    return run->skip_diagnosis || diagnose(run->spec, NULL, 0, row, &run->trial->arena, error);
}

const Op OP_ALLREDUCE = {.is_asked_by = is_asked_by,
                         .open = open_allreduce,
                         .request = request,
                         .read = op_read_y,
                         .check = check,
                         .explain = explain};
