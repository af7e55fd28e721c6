/* The inputs of an all-reduce: what each rank's part of the layer returns for each call of a case. They come from the
 * subject, which is judged on the way, or from the reference if the subject declines the layer. */
#pragma once

#include "harness/trial/trial.h"

typedef struct Partials {
    /* For each call, bf16 [ranks][tokens][hidden]. Empty ranks and padding tokens are zero. */
    uint16_t *calls[SPEC_MAX_CALLS + 1];
    bool from_subject;

    /* Unless this is REPLY_OK, `calls` is incomplete, and the rest says what happened on which rank. */
    ReplyKind kind;
    Cause cause;
    int rank;
    const char *message, *diagnosis;

    const char *key; /* what they were made for */
} Partials;

/* NULL only if moecheck itself failed. The result lasts until the next call, and serves again if that differs only in
 * its codec. */
const Partials *partials_collect(Workbench *workbench, Subject *subject, const Spec *spec, const TrialOptions *options,
                                 Error *error);
