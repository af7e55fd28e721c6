/* A row in progress: sends its batches to the subject and judges what comes back. */
#pragma once

#include "harness/judge/tally.h"
#include "harness/trial/workbench.h"

typedef struct {
    Workbench *workbench;
    Subject *subject;
    const Spec *spec;
    const TrialOptions *options;
    Loading *loading;
    Trial *trial;
    Tally tally;
    CallRecord *records;
    Judgement latest;
    bool stopped; /* no further call can be made */
} TrialSession;

/* Records a reply that is not REPLY_OK in the row. True if the subject did as asked. */
bool session_accept_reply(TrialSession *session, ReplyKind kind, Cause cause, const char *why);
/* Sends the batch of call `number`, `times` times or until the session stops. */
bool session_send_batch(TrialSession *session, int number, int times, Error *error);
