#include "harness/trial/session.h"

#include "harness/judge/recipe_search.h"
#include "harness/subject/requests.h"
#include "harness/trial/result.h"

#include <pthread.h>

/* One batch, which may be sent several times. */
typedef struct {
    Batch batch;
    Call call;
    Message request;
    const CallRecord *first; /* its first output */
    Judgement first_judgement;
    bool failure_recorded;
} Sending;

bool session_accept_reply(TrialSession *session, ReplyKind kind, Cause cause, const char *why) {
    ResultRow *row = &session->trial->row;
    session->stopped = kind != REPLY_OK;
    if (kind == REPLY_FAILED)
        tally_failure(&session->tally, cause, "%s", why);
    else if (kind != REPLY_OK && row->cause == CAUSE_NONE)
        tally_list(&session->tally, &row->message, " ", why);
    if (kind == REPLY_UNSUPPORTED)
        row->verdict = VERDICT_UNSUPPORTED;
    if (kind == REPLY_NO_VERDICT && row->verdict == VERDICT_PASS)
        row->verdict = VERDICT_INCONCLUSIVE;
    session->trial->not_started |= kind == REPLY_NOT_STARTED;
    return kind == REPLY_OK;
}

typedef struct {
    Subject *subject;
    const Message *request;
    size_t most_bytes;
    Reply reply;
} Exchange;

static void *run_exchange(void *argument) {
    Exchange *exchange = argument;
    subject_exchange(exchange->subject, exchange->request, "result", exchange->most_bytes, &exchange->reply);
    return NULL;
}

/* The recipe that the coming output will most likely be held to, if only one is in question. */
static bool foresee_recipe(const TrialSession *session, const Call *call, Recipe *recipe) {
    Recipe candidates[MOST_CANDIDATES];
    const Recipe *declared = session->options->recipe ? session->options->recipe : &session->loading->recipe;
    if (call->layer->activations == ACTIVATIONS_AUTO || recipe_candidates(call->layer, declared, candidates) > 1)
        return false;
    *recipe = session->trial->call_count ? session->latest.recipe : candidates[0];
    return true;
}

/* Computes the reference into the cache while the subject works. */
static bool exchange_and_prefetch(const TrialSession *session, const Sending *sending, Exchange *exchange,
                                  Error *error) {
    Recipe recipe;
    pthread_t thread;
    if (sending->first || !sending->call.pool_index || !foresee_recipe(session, &sending->call, &recipe) ||
        pthread_create(&thread, NULL, run_exchange, exchange) != 0) {
        run_exchange(exchange);
        return true;
    }
    Arena arena = {0};
    EnvelopeView view;
    bool ok = reference_for_call(&sending->call, &recipe, &view, &arena, error);
    arena_free(&arena);
    pthread_join(thread, NULL);
    return ok;
}

static void check_dispatch(TrialSession *session, const Message *result, bool is_own_call) {
    const char *dispatch = message_get(result, "dispatch");
    tally_list(&session->tally, &session->trial->row.dispatch, "; ", dispatch ? dispatch : "");
    if (is_own_call && !strstr(dispatch ? dispatch : "", session->spec->expect_dispatch))
        session->trial->row.missed_dispatch = true;
}

/* The first real token whose output differs, or -1. */
static int first_difference(const CallRecord *a, const CallRecord *b) {
    size_t hidden = (size_t)a->layer.hidden;
    for (int token = 0; token < a->batch.tokens; token++)
        if (memcmp(a->y + token * hidden, b->y + token * hidden, hidden * sizeof *a->y) != 0 &&
            !batch_is_padding(&a->batch, &a->layer, token))
            return token;
    return -1;
}

static bool show_observer(const TrialSession *session, const Call *call, const CallRecord *record, Error *error) {
    size_t hidden = (size_t)call->layer->hidden;
    Arena arena = {0};
    EnvelopeView view;
    uint16_t *expected = ARENA_NEW(&arena, uint16_t, call->batch->tokens * hidden);
    bool ok = (expected || FAIL_NO_MEMORY(error)) && reference_for_call(call, &record->recipe, &view, &arena, error);
    for (int token = 0; ok && token < call->batch->tokens; token++) {
        if (view.rows[token] < 0) {
            memset(expected + token * hidden, 0xFF, hidden * sizeof *expected);
            continue;
        }
        Envelope row = envelope_rows(&view.envelope, view.rows[token], 1);
        envelope_output(&row, &record->recipe, expected + token * hidden);
    }
    if (ok)
        session->options->observe(session->options->observer_context, record, expected);
    arena_free(&arena);
    return ok;
}

static bool keep_record(TrialSession *session, Sending *sending, CallRecord record, Error *error) {
    Trial *trial = session->trial;
    record.y =
        arena_copy(&trial->arena, record.y, (size_t)record.batch.tokens * record.layer.hidden * sizeof *record.y);
    record.outside = arena_copy(&trial->arena, record.outside, record.batch.tokens * sizeof *record.outside);
    if (!record.y || !record.outside)
        return FAIL_NO_MEMORY(error);
    session->records[trial->call_count] = record;
    if (!sending->first) {
        sending->first = &session->records[trial->call_count];
        sending->first_judgement = session->latest;
    }
    sending->failure_recorded = record.cause != CAUSE_NONE;
    trial->call_count++;
    return true;
}

static bool judge_output(TrialSession *session, Sending *sending, CallRecord record, Error *error) {
    const CallRecord *first = sending->first;
    Call call = sending->call;
    call.layer = &record.layer;
    int changed = first ? first_difference(first, &record) : -1;
    bool tests_drift = session->spec->data == DATA_NORMAL || session->spec->data == DATA_OUTLIERS, ok = true;
    Recipe likely = session->latest.recipe;
    Arena arena = {0};
    if (first && changed < 0 && first->layer.activations == record.layer.activations &&
        recipe_equal(&first->declared, &record.declared)) {
        session->latest = sending->first_judgement;
        record.outside = first->outside;
    } else {
        ok = judge_call(&call, &record.declared, record.number ? &likely : NULL, record.y, tests_drift,
                        &session->latest, &arena, error);
        record.outside = session->latest.outside_by_token;
    }
    if (ok) {
        record.recipe = session->latest.recipe;
        record.cause = session->latest.cause;
        tally_judgement(&session->tally, &session->latest, record.number, &call);
        if (changed >= 0 && record.declared.repeatable) {
            tally_failure(&session->tally, CAUSE_UNSTABLE,
                          "Call %d repeats call %d but gives other bits, first in token %d, although the recipe says "
                          "repeatable=1.",
                          record.number, first->number, changed);
            record.cause = record.cause == CAUSE_NONE ? CAUSE_UNSTABLE : record.cause;
        }
        ok = !session->options->observe || show_observer(session, &call, &record, error);
    }
    if (ok && (!first || (record.cause != CAUSE_NONE && !sending->failure_recorded)))
        ok = keep_record(session, sending, record, error);
    arena_free(&arena);
    return ok;
}

static bool send_once(TrialSession *session, Sending *sending, int number, Error *error) {
    CallRecord record = {.number = number, .layer = *sending->call.layer, .batch = sending->batch};
    /* Room for a result of the wrong type or shape, so that the message can say what came. */
    size_t most_bytes = (size_t)record.batch.tokens * record.layer.hidden * 8 + (1 << 20);
    Exchange exchange = {.subject = session->subject, .request = &sending->request, .most_bytes = most_bytes};
    Reply *reply = &exchange.reply;
    bool ok = exchange_and_prefetch(session, sending, &exchange, error);
    ReplyKind kind = reply->kind;
    if (ok && kind == REPLY_OK &&
        !result_read(&reply->message, &session->loading->recipe, session->options->recipe, &record, &reply->why)) {
        kind = REPLY_FAILED;
        reply->cause = CAUSE_PROTOCOL;
    }
    if (kind == REPLY_FAILED)
        error_add_context(&reply->why, "Call %d (%d tokens)", number, record.batch.tokens);
    if (ok && session_accept_reply(session, kind, reply->cause, reply->why.message)) {
        check_dispatch(session, &reply->message, number >= session->spec->call_count);
        ok = judge_output(session, sending, record, error);
    }
    message_free(&reply->message);
    return ok;
}

bool session_send_batch(TrialSession *session, int number, int times, Error *error) {
    const Workload *workload = &session->workbench->workload;
    Arena *arena = &session->trial->arena;
    bool wants_logits = session->loading->wants_logits;
    Sending sending = {0};
    float *logits = NULL;
    if (!workload_batch(workload, number, &sending.batch, wants_logits ? &logits : NULL, arena, error))
        return false;
    int *pool_index = ARENA_NEW(arena, int, sending.batch.tokens);
    if (!pool_index)
        return FAIL_NO_MEMORY(error);
    for (int token = 0; token < sending.batch.tokens; token++)
        pool_index[token] = workload_pool_index(workload, number, token);
    sending.call = (Call){&workload->layer, &sending.batch, &session->workbench->cache,
                          pool_index[0] < 0 ? NULL : pool_index, 2 * (int)session->spec->routing + wants_logits};
    request_run(&sending.request, &workload->layer, &sending.batch, logits);
    bool ok = true;
    for (int repeat = 0; ok && !session->stopped && repeat < times; repeat++)
        ok = send_once(session, &sending, number + repeat, error);
    message_free(&sending.request);
    return ok;
}
