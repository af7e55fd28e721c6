#include "harness/trial/trial.h"

#include "base/process/process.h"
#include "harness/judge/total_error.h"
#include "harness/protocol/result.h"
#include "harness/trial/call_plan.h"

#include <pthread.h>

typedef struct {
    OpRun run;
    const Op *op;
    const TrialOptions *options;
    CallPlan plan;
    int calls_made;
    CallRecord *records;
    Recipe latest; /* what the last call was held to */
} Loop;

/* One set of inputs, over all the times that it is sent. */
typedef struct {
    CallChoice choice;
    Inputs inputs;
    const CallRecord *first; /* its first output */
    Judgement first_judgement;
    bool failure_recorded;
} Sending;

typedef struct {
    Respondent respondent;
    const Inputs *inputs;
    Reply reply;
} Exchange;

static size_t output_elements(const Call *call) {
    return (size_t)call->batch->tokens * layer_output_width(call->layer);
}

static void *run_exchange(void *argument) {
    Exchange *exchange = argument;
    /* Enough for a result of the wrong type or shape, so that the message can say what came. */
    const Call *call = &exchange->inputs->call;
    size_t filling = layer_has(call->layer, STEP_SORT) ? (size_t)call->layer->global_experts * SPEC_MAX_SORT_BLOCK : 0;
    size_t most_bytes = (output_elements(call) + filling) * 16 + (1 << 20);
    exchange->respondent.exchange(exchange->respondent.context, &exchange->inputs->request, "result", most_bytes,
                                  &exchange->reply);
    return NULL;
}

static const Recipe *likely_recipe(const Loop *loop) {
    return loop->run.trial->call_count ? &loop->latest : NULL;
}

static bool exchange_and_prepare(const Loop *loop, const Sending *sending, Exchange *exchange, Error *error) {
    pthread_t thread;
    if (sending->first || !loop->op->prepare || !sending->inputs.batch.tokens ||
        pthread_create(&thread, NULL, run_exchange, exchange) != 0) {
        run_exchange(exchange);
        return true;
    }
    bool ok = loop->op->prepare(&loop->run, &sending->inputs, likely_recipe(loop), error);
    pthread_join(thread, NULL);
    return ok;
}

static void check_dispatch(OpRun *run, const Message *result, bool is_own_call) {
    const char *dispatch = message_get(result, "dispatch");
    tally_list(&run->tally, &run->trial->row.dispatch, "; ", dispatch ? dispatch : "");
    run->trial->row.missed_dispatch |= is_own_call && !strstr(dispatch ? dispatch : "", run->spec->expect_dispatch);
}

/* The first real token whose output differs, or -1. */
static int first_difference(const CallRecord *a, const CallRecord *b) {
    size_t hidden = (size_t)layer_output_width(&a->layer);
    for (int token = 0; a->y && token < a->batch.tokens; token++)
        if (memcmp(a->y + token * hidden, b->y + token * hidden, hidden * sizeof *a->y) != 0 &&
            !batch_is_padding(&a->batch, &a->layer, token))
            return token;
    return -1;
}

static bool keep_record(Loop *loop, Sending *sending, const Answer *answer, Error *error) {
    Trial *trial = loop->run.trial;
    CallRecord record = answer->record;
    if (record.y)
        record.y = arena_copy(&trial->arena, record.y, output_elements(&sending->inputs.call) * sizeof *record.y);
    int *outside = arena_copy(&trial->arena, record.outside, record.batch.tokens * sizeof *outside);
    record.outside = outside;
    if (trial->arena.failed)
        return FAIL_NO_MEMORY(error);
    loop->records[trial->call_count] = record;
    if (!sending->first) {
        sending->first = &loop->records[trial->call_count];
        sending->first_judgement = answer->judgement;
        sending->first_judgement.outside_by_token = outside;
    }
    sending->failure_recorded = record.cause != CAUSE_NONE;
    trial->call_count++;
    return true;
}

static bool judge_answer(Loop *loop, Sending *sending, Answer *answer, Error *error) {
    const CallRecord *first = sending->first;
    CallRecord *record = &answer->record;
    int changed = first ? first_difference(first, record) : -1;
    if (first && changed < 0 && first->layer.activations == record->layer.activations &&
        recipe_equal(&first->declared, &record->declared))
        answer->known = &sending->first_judgement;
    if (loop->options->observe && record->y &&
        !(answer->expected = ARENA_NEW(&answer->arena, uint16_t, output_elements(&sending->inputs.call))))
        return FAIL_NO_MEMORY(error);
    if (!loop->op->check(&loop->run, &sending->inputs, answer, error))
        return false;
    loop->latest = record->recipe = answer->judgement.recipe;
    record->cause = answer->judgement.cause;
    record->outside = answer->judgement.outside_by_token;
    tally_judgement(&loop->run.tally, &answer->judgement, record);
    if (changed >= 0 && record->declared.repeatable) {
        tally_failure(&loop->run.tally, CAUSE_UNSTABLE,
                      "Call %d repeats call %d but gives other bits, first in token %d, although the recipe says "
                      "repeatable=1.",
                      record->number, first->number, changed);
        record->cause = record->cause == CAUSE_NONE ? CAUSE_UNSTABLE : record->cause;
    }
    Call call = sending->inputs.call;
    call.layer = &record->layer;
    bool is_own_call = !first && !record->further && sending->choice.call == loop->run.spec->call_count;
    if (is_own_call && loop->op->has_total_error &&
        !total_error(&call, record->y, &loop->run.trial->row.total_error, error))
        return false;
    if (!first)
        call_plan_note(&loop->plan, sending->choice, answer->judgement.could_have_failed);
    if (answer->expected)
        loop->options->observe(loop->options->observer_context, record, answer->expected);
    bool is_news = !first || (record->cause != CAUSE_NONE && !sending->failure_recorded);
    return !is_news || keep_record(loop, sending, answer, error);
}

static void read_reply(const Loop *loop, Reply *reply, Answer *answer) {
    CallRecord *record = &answer->record;
    answer->result = &reply->message;
    if (reply->kind == REPLY_OK &&
        (!result_read(&reply->message, &loop->run.declared, loop->run.imposed, record, &reply->why) ||
         !loop->op->read(answer, &reply->why))) {
        reply->kind = REPLY_FAILED;
        reply->cause = CAUSE_PROTOCOL;
    }
    if (reply->kind == REPLY_FAILED || *reply->findings)
        error_add_context(&reply->why, "Call %d (%d tokens)", record->number, record->batch.tokens);
}

static void note_findings(Tally *tally, Reply *reply) {
    if (*reply->findings)
        tally_failure(tally, reply->cause, "%s", reply->why.message);
    for (char *rest = reply->findings; *rest;) {
        char *finding = rest, *end = strstr(rest, LIST_SEPARATOR);
        rest = end ? end + strlen(LIST_SEPARATOR) : rest + strlen(rest);
        if (end)
            *end = '\0';
        tally_list(tally, &tally->row->findings, LIST_SEPARATOR, finding);
    }
}

static bool send_once(Loop *loop, Sending *sending, Error *error) {
    OpRun *run = &loop->run;
    const Inputs *inputs = &sending->inputs;
    Answer answer = {.record = {.number = loop->calls_made++,
                                .further = sending->choice.further > 0,
                                .layer = *inputs->call.layer,
                                .batch = inputs->batch},
                     .likely = likely_recipe(loop)};
    Exchange exchange = {.respondent = run->respondent, .inputs = inputs};
    Reply *reply = &exchange.reply;
    bool ok = exchange_and_prepare(loop, sending, &exchange, error);
    if (ok) {
        read_reply(loop, reply, &answer);
        op_note_reply(run, reply->kind, reply->cause, reply->why.message);
        note_findings(&run->tally, reply);
    }
    if (ok && !run->trial->stopped) {
        check_dispatch(run, &reply->message, sending->choice.call == run->spec->call_count);
        ok = !inputs->batch.tokens || judge_answer(loop, sending, &answer, error);
    } else if (sending->choice.further) {
        run->trial->unanswered = inputs->batch;
    }
    arena_free(&answer.arena);
    message_free(&reply->message);
    return ok;
}

static bool make_call(Loop *loop, CallChoice choice, Error *error) {
    const Spec *spec = loop->run.spec;
    const Trial *trial = loop->run.trial;
    choice.previous = trial->call_count ? &trial->calls[trial->call_count - 1].batch : NULL;
    Sending sending = {.choice = choice};
    int times = choice.call == spec->call_count && !choice.further ? spec->repeats : 1;
    bool ok = loop->op->request(&loop->run, choice, &sending.inputs, error);
    for (; ok && !trial->stopped && times > 0; times--)
        ok = send_once(loop, &sending, error);
    message_free(&sending.inputs.request);
    return ok;
}

static bool make_calls(Loop *loop, Error *error) {
    OpRun *run = &loop->run;
    Trial *trial = run->trial;
    int most_records = (run->spec->call_count + 1) * (1 + MOST_FURTHER_CALLS) + 1;
    trial->calls = loop->records = ARENA_NEW(&trial->arena, CallRecord, most_records);
    bool ok = (loop->records || FAIL_NO_MEMORY(error)) && (!loop->op->open || loop->op->open(run, error));
    CallChoice choice;
    while (ok && !trial->stopped && !loop->options->only_load && call_plan_next_listed(&loop->plan, &choice))
        ok = make_call(loop, choice, error);
    while (ok && !trial->stopped && !loop->options->only_listed_calls && tally_would_pass(&run->tally) &&
           call_plan_next_further(&loop->plan, &choice))
        ok = make_call(loop, choice, error);
    return ok && loop->op->explain(run, error);
}

static bool conclude(Loop *loop, Error *error) {
    OpRun *run = &loop->run;
    ResultRow *row = &run->trial->row;
    if (loop->options->strict && row->basis == BASIS_CLASS && row->cause == CAUSE_NONE)
        tally_failure(&run->tally, CAUSE_MISMATCH,
                      "No recipe fits the output. It lies within the class of right kernels, which --strict refuses.");
    if (!tally_finish(&run->tally, error))
        return false;
    int unproven = run->trial->stopped ? 0 : call_plan_unproven_size(&loop->plan);
    if (row->verdict == VERDICT_PASS && unproven)
        row->message = arena_printf(&run->trial->arena,
                                    "Nothing is outside, but no call of %d token%s could have failed: the right output "
                                    "is zero, or the recipe allows too much.",
                                    unproven, unproven == 1 ? "" : "s");
    if (row->verdict == VERDICT_PASS && (row->missed_dispatch || run->trial->stopped || unproven))
        row->verdict = VERDICT_INCONCLUSIVE;
    if (row->verdict == VERDICT_INCONCLUSIVE && row->missed_dispatch)
        row->message =
            arena_printf(&run->trial->arena, "The case expects a dispatch with '%s', but the subject reported '%s'.",
                         run->spec->expect_dispatch, row->dispatch);
    return row->message || FAIL_NO_MEMORY(error);
}

static bool judge_feeder(const OpRun *run, const Spec *spec, Trial *trial, Error *error) {
    TrialOptions options = {.recipe = run->imposed, .skip_diagnosis = run->skip_diagnosis, .only_listed_calls = true};
    return trial_run(run->cache, run->respondent, spec, &options, trial, error);
}

bool trial_run(LayerCache *cache, Respondent respondent, const Spec *spec, const TrialOptions *options, Trial *trial,
               Error *error) {
    *trial = (Trial){0};
    Loop loop = {.run = {.spec = spec,
                         .imposed = options->recipe,
                         .declared = recipe_unknown(),
                         .respondent = respondent,
                         .cache = cache,
                         .skip_diagnosis = options->skip_diagnosis,
                         .trial = trial,
                         .tally = tally_begin(&trial->row, spec, &trial->arena),
                         .state = options->op_state,
                         .given = options->given,
                         .envelope = options->envelope,
                         .judge_feeder = judge_feeder},
                 .op = options->op ? options->op : op_asked_by(spec),
                 .options = options,
                 .plan = {.spec = spec}};
    OpRun *run = &loop.run;
    Error why;
    const Message *hello = respondent.greet(respondent.context, &why);
    if (!hello) {
        op_note_reply(run, REPLY_NOT_STARTED, CAUSE_NONE, why.message);
        return true;
    }
    double start = seconds_now();
    tally_list(&run->tally, &trial->row.kernel, " ", message_get(hello, "name"));
    tally_list(&run->tally, &trial->row.arch, " ", message_get(hello, "arch"));
    trial->row.label = options->label ? options->label : "";
    if (*spec->unsupported)
        op_note_reply(run, REPLY_UNSUPPORTED, CAUSE_NONE, spec->unsupported);
    bool ok = (run->trial->stopped || make_calls(&loop, error)) && conclude(&loop, error);
    trial->row.seconds = seconds_now() - start;
    return ok;
}
