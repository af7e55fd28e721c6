#include "harness/trial/trial.h"

#include "base/process/process.h"
#include "cases/generate/routing.h"
#include "harness/diagnosis/diagnosis.h"
#include "harness/trial/reduce_trial.h"
#include "harness/trial/session.h"

static bool make_calls(TrialSession *session, Error *error) {
    const Spec *spec = session->spec;
    Trial *trial = session->trial;
    trial->calls = session->records = ARENA_NEW(&trial->arena, CallRecord, spec->call_count + 2);
    if (!session->records)
        return FAIL_NO_MEMORY(error);
    if (!workbench_select(session->workbench, spec, error))
        return false;
    Loading *loading = session->loading = workbench_load(session->workbench, session->subject);
    if (!session_accept_reply(session, loading->kind, loading->cause, loading->why.message))
        return true;
    const char *obstacle =
        loading->wants_logits ? logits_obstacle(&session->workbench->workload.layer, spec->routing) : NULL;
    if (obstacle)
        session_accept_reply(session, REPLY_UNSUPPORTED, CAUSE_NONE, obstacle);
    bool ok = true;
    for (int call = 0; ok && !session->stopped && call <= spec->call_count; call++)
        ok = session_send_batch(session, call, call < spec->call_count ? 1 : spec->repeats, error);
    /* A failed kernel may have damaged its weights, and the next row must not depend on this one. */
    if (trial->row.cause != CAUSE_NONE)
        loading->process = 0;
    return ok;
}

static bool conclude(TrialSession *session, Error *error) {
    Trial *trial = session->trial;
    ResultRow *row = &trial->row;
    if (!tally_finish(&session->tally, error))
        return false;
    if (row->verdict == VERDICT_PASS && (trial->row.missed_dispatch || trial->not_started))
        row->verdict = VERDICT_INCONCLUSIVE;
    if (row->verdict == VERDICT_INCONCLUSIVE && trial->row.missed_dispatch)
        row->message =
            arena_printf(&trial->arena, "The case expects a dispatch with '%s', but the subject reported '%s'.",
                         session->spec->expect_dispatch, row->dispatch);
    if (!row->message)
        return FAIL_NO_MEMORY(error);
    if (row->verdict != VERDICT_FAIL || session->options->skip_diagnosis)
        return true;
    return diagnose(session->spec, trial->calls, trial->call_count, row, &trial->arena, error);
}

bool trial_run(Workbench *workbench, Subject *subject, const Spec *spec, const TrialOptions *options, Trial *trial,
               Error *error) {
    *trial = (Trial){0};
    TrialSession session = {.workbench = workbench,
                            .subject = subject,
                            .spec = spec,
                            .options = options,
                            .trial = trial,
                            .tally = tally_begin(&trial->row, spec, &trial->arena)};
    Error why;
    if (!subject_start(subject, &why)) {
        session_accept_reply(&session, REPLY_NOT_STARTED, CAUSE_NONE, why.message);
        return true;
    }
    double start = seconds_now();
    tally_list(&session.tally, &trial->row.kernel, " ", subject_name(subject));
    tally_list(&session.tally, &trial->row.arch, " ", subject_arch(subject));
    trial->row.label = options->label ? options->label : "";
    if (*spec->unsupported)
        session_accept_reply(&session, REPLY_UNSUPPORTED, CAUSE_NONE, spec->unsupported);
    bool ok = session.stopped || (spec->reduce == REDUCE_NONE ? make_calls(&session, error)
                                                              : reduce_trial_run(workbench, subject, spec, options,
                                                                                 trial, &session.tally, error));
    ok = ok && conclude(&session, error);
    trial->row.seconds = seconds_now() - start;
    return ok;
}

void trial_free(Trial *trial) {
    arena_free(&trial->arena);
    *trial = (Trial){0};
}
