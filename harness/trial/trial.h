/* The one loop that takes a row of any operation from its case to its verdict. */
#pragma once

#include "harness/ops/op.h"

typedef struct {
    const Recipe *recipe; /* overrides the subject's; may be NULL */
    const char *label;    /* may be NULL */
    bool skip_diagnosis;
    bool strict;            /* a kernel that fits only the class fails */
    bool only_load;         /* to learn whether the subject takes the layer */
    bool only_listed_calls; /* a size that they leave unproven then makes the row inconclusive */
    /* If set, sees every judged call, with the reference's output. */
    void (*observe)(void *context, const CallRecord *call, const uint16_t *expected);
    void *observer_context;
    const Op *op; /* with its state, in place of the one that the case asks for; may be NULL */
    void *op_state;
    const void *given;  /* for an `op` whose inputs are not drawn */
    Envelope *envelope; /* as in OpRun */
} TrialOptions;

/* False only if moecheck itself failed; whatever the subject does is in the row. `spec` is one row's. */
bool trial_run(LayerCache *cache, Respondent respondent, const Spec *spec, const TrialOptions *options, Trial *trial,
               Error *error);
