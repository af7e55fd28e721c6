#include "harness/trial/reduce_trial.h"

#include "base/names.h"
#include "harness/subject/requests.h"
#include "harness/trial/reduce_partials.h"
#include "harness/trial/result.h"
#include "harness/trial/workbench.h"
#include "ref/stage/allreduce_bounds.h"

#include <math.h>

typedef struct {
    Subject *subject;
    const Spec *spec;
    const TrialOptions *options;
    Trial *trial;
    Tally *tally;
    Layer layer; /* for its sizes */
    double gain;
    bool stopped;
    /* Over all calls. */
    size_t blocks, unresolved, overflowing;
    double largest;
    bool codec_skipped, beyond_range_fault;
} Session;

/* One call's request, which may be sent several times. */
typedef struct {
    AllReduce reduce;
    Batch batch; /* of zeros, for its size */
    Message request;
    const uint16_t *first_y;
    Arena arena;
} Sending;

static void stop(Session *session, ReplyKind kind, Cause cause, const char *why) {
    ResultRow *row = &session->trial->row;
    session->stopped = true;
    session->trial->not_started = kind == REPLY_NOT_STARTED;
    if (kind == REPLY_FAILED)
        tally_failure(session->tally, cause, "%s", why);
    else if (row->cause == CAUSE_NONE)
        tally_list(session->tally, &row->message, " ", why);
    row->verdict = kind == REPLY_UNSUPPORTED ? VERDICT_UNSUPPORTED : row->verdict;
}

static void describe_failure(Session *session, const ReduceFindings *findings, const Judgement *judgement, int number) {
    const char *codec = REDUCE_NAMES[session->spec->reduce];
    session->beyond_range_fault |= !findings->range_fault;
    if (findings->range_fault && judgement->non_finite)
        tally_failure(session->tally, CAUSE_NAN,
                      "Call %d overflows fp16: the ranks' outputs and their sums reach %.3g, beyond 65504, and %lld "
                      "elements are not finite.",
                      number, findings->largest, (long long)judgement->non_finite);
    else if (findings->range_fault)
        tally_failure(session->tally, CAUSE_MISMATCH,
                      "Call %d has %zu elements outside %s's bounds, all in blocks too %s for fp16.", number,
                      findings->outside, codec, findings->overflowing ? "loud or too quiet" : "quiet");
    else if (judgement->cause == CAUSE_DRIFT)
        tally_failure(session->tally, CAUSE_DRIFT,
                      "Call %d has %.2f times the RMS error that %s's steps explain; up to %.2f is allowed.", number,
                      findings->noise, codec, findings->most_noise);
}

static void add_findings(Session *session, const ReduceFindings *findings, Judgement *judgement, int number) {
    bool skipped = findings->noise < findings->least_noise;
    bool conclusive = !skipped && findings->blocks > 0 && 10 * findings->unresolved <= findings->blocks;
    judgement->conclusive_tokens = conclusive ? judgement->tokens : 0;
    if (judgement->cause == CAUSE_NONE && findings->noise > findings->most_noise)
        judgement->cause = CAUSE_DRIFT;
    if (judgement->cause != CAUSE_NONE)
        describe_failure(session, findings, judgement, number);
    session->codec_skipped |= skipped;
    session->blocks += findings->blocks;
    session->unresolved += findings->unresolved;
    session->overflowing += findings->overflowing;
    session->largest = fmax(session->largest, findings->largest);
}

static bool judge_result(Session *session, const Sending *sending, CallRecord record, Arena *arena, Error *error) {
    int tokens = sending->batch.tokens;
    EnvelopeView view = {.rows = ARENA_NEW(arena, int, tokens)};
    uint16_t *exact = ARENA_NEW(arena, uint16_t, sending->reduce.count);
    if (!view.rows || !exact || !envelope_allocate(&view.envelope, tokens, &session->layer, arena, error))
        return FAIL_NO_MEMORY(error);
    for (int token = 0; token < tokens; token++)
        view.rows[token] = token;
    ReduceFindings findings = allreduce_judge(&sending->reduce, &record.recipe, record.y, &view.envelope);
    Call call = {.layer = &session->layer, .batch = &sending->batch};
    Judgement judgement;
    if (!judge_against(&call, view, &record.recipe, record.y, &judgement, arena, error))
        return false;
    add_findings(session, &findings, &judgement, record.number);
    tally_judgement(session->tally, &judgement, record.number, &call);
    if (session->options->observe) {
        record.cause = judgement.cause;
        record.outside = judgement.outside_by_token;
        envelope_output(&view.envelope, &record.recipe, exact);
        session->options->observe(session->options->observer_context, &record, exact);
    }
    return true;
}

static bool check_repeat(Session *session, Sending *sending, const CallRecord *record, Error *error) {
    size_t bytes = sending->reduce.count * sizeof *record->y;
    if (!sending->first_y)
        return (sending->first_y = arena_copy(&sending->arena, record->y, bytes)) || FAIL_NO_MEMORY(error);
    if (record->recipe.repeatable && memcmp(sending->first_y, record->y, bytes) != 0)
        tally_failure(session->tally, CAUSE_UNSTABLE,
                      "Call %d sums the same parts to other bits, although the recipe says repeatable=1.",
                      record->number);
    return true;
}

/* False if the result breaks the protocol. */
static bool read_result(Session *session, const Message *result, CallRecord *record, Error *error) {
    const char *recipe = message_get(result, "recipe"), *dispatch = message_get(result, "dispatch");
    size_t shape[] = {(size_t)record->batch.tokens, (size_t)record->layer.hidden};
    const Tensor *y = message_expect(result, "y", DTYPE_BF16, 2, shape, error);
    if (!y || !subject_recipe_parse(&record->declared, recipe ? recipe : "", error))
        return false;
    record->y = y->data;
    record->recipe = session->options->recipe ? *session->options->recipe : record->declared;
    dispatch = dispatch ? dispatch : "";
    tally_list(session->tally, &session->trial->row.dispatch, "; ", dispatch);
    session->trial->row.missed_dispatch |=
        record->number >= session->spec->call_count && !strstr(dispatch, session->spec->expect_dispatch);
    return true;
}

static bool send_once(Session *session, Sending *sending, int number, Error *error) {
    CallRecord record = {.number = number, .layer = session->layer, .batch = sending->batch};
    Reply reply = {0};
    Arena arena = {0};
    bool ok = true;
    subject_exchange(session->subject, &sending->request, "result", sending->reduce.count * 8 + (1 << 20), &reply);
    if (reply.kind != REPLY_OK)
        stop(session, reply.kind, reply.cause, reply.why.message);
    else if (!read_result(session, &reply.message, &record, &reply.why))
        stop(session, REPLY_FAILED, CAUSE_PROTOCOL, reply.why.message);
    else
        ok = judge_result(session, sending, record, &arena, error) && check_repeat(session, sending, &record, error);
    arena_free(&arena);
    message_free(&reply.message);
    return ok;
}

static bool prepare(const Session *session, int call, const uint16_t *outputs, Sending *sending, Error *error) {
    const Spec *spec = session->spec;
    int tokens = workload_call_tokens(spec, call), ranks = spec->tp * spec->ep;
    size_t count = (size_t)tokens * spec->hidden;
    uint16_t *parts = ARENA_NEW(&sending->arena, uint16_t, ranks * count);
    if (!parts || !batch_allocate(&sending->batch, &session->layer, tokens, &sending->arena, error))
        return FAIL_NO_MEMORY(error);
    for (size_t i = 0; i < ranks * count; i++) {
        parts[i] = bf16_from_double(session->gain * bf16_to_float(outputs[i]));
        if (!isfinite(bf16_to_float(parts[i])))
            return FAIL(error, "rank %zu's output is not finite in bf16, so it cannot be summed", i / count);
    }
    sending->reduce = (AllReduce){(Codec)names_find(CODEC_NAMES, REDUCE_NAMES[spec->reduce]), ranks, count, parts};
    request_reduce(&sending->request, spec, tokens, parts);
    return true;
}

static bool send_call(Session *session, int call, const uint16_t *outputs, Error *error) {
    Sending sending = {0};
    int times = call < session->spec->call_count ? 1 : session->spec->repeats;
    bool ok = prepare(session, call, outputs, &sending, error);
    for (int repeat = 0; ok && !session->stopped && repeat < times; repeat++)
        ok = send_once(session, &sending, call + repeat, error);
    message_free(&sending.request);
    arena_free(&sending.arena);
    return ok;
}

static void describe_cost(const Session *session, bool from_subject, Text *text) {
    const Spec *spec = session->spec;
    if (session->blocks == 0) {
        text_printf(text, "Every rank's output is zero, so there was nothing to sum.");
        return;
    }
    text_printf(text, "%s costs %.3g%% RMS error against the exact sum of %d ranks' outputs from the %s",
                REDUCE_NAMES[spec->reduce], 100 * session->trial->row.rms_error, spec->tp * spec->ep,
                from_subject ? "kernel" : "reference");
    if (session->codec_skipped)
        text_printf(text, "; that is less than the codec can achieve, so it was not used");
    if (session->unresolved)
        text_printf(text, "; %zu of %zu blocks are below the declared scale_floor and may be lost", session->unresolved,
                    session->blocks);
    if (session->overflowing)
        text_printf(text, "; values reach %.3g, so %zu blocks would overflow a cast to fp16", session->largest,
                    session->overflowing);
    text_printf(text, ".");
}

static void conclude(Session *session, bool from_subject) {
    ResultRow *row = &session->trial->row;
    if (row->cause == CAUSE_NONE && !session->stopped) {
        Text text = {0};
        describe_cost(session, from_subject, &text);
        tally_list(session->tally, &row->message, " ", text_string(&text));
        text_free(&text);
    }
    if ((row->cause == CAUSE_NAN || row->cause == CAUSE_MISMATCH) && !session->beyond_range_fault)
        row->diagnosis = "allreduce-range";
}

bool reduce_trial_run(Workbench *workbench, Subject *subject, const Spec *spec, const TrialOptions *options,
                      Trial *trial, Tally *tally, Error *error) {
    Session session = {.subject = subject, .spec = spec, .options = options, .trial = trial, .tally = tally};
    spec_layer_shape(spec, &session.layer);
    const Partials *partials = spec_partial_gain(spec, &session.gain, error)
                                   ? partials_collect(workbench, subject, spec, options, error)
                                   : NULL;
    if (!partials)
        return false;
    if (partials->kind != REPLY_OK) {
        Error why;
        error_format(&why, "On rank %d, before the all-reduce: %s", partials->rank, partials->message);
        stop(&session, partials->kind, partials->cause, why.message);
        tally_list(tally, &trial->row.diagnosis, " ", partials->diagnosis);
        return true;
    }
    for (int call = 0; call <= spec->call_count && !session.stopped; call++)
        if (!send_call(&session, call, partials->calls[call], error))
            return false;
    conclude(&session, partials->from_subject);
    return true;
}
