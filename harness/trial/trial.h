/* Judges one subject on one row: loads the layer, makes the calls, and compares each with the reference. */
#pragma once

#include "cases/workload.h"
#include "harness/judge/call_record.h"
#include "harness/subject/subject.h"

/* Keeps layers loaded and references computed between trials. Rows for which workload_same_layer holds should follow
 * each other, with every subject tried on a row before the next row. */
typedef struct Workbench Workbench;
Workbench *workbench_create(Error *error);
void workbench_destroy(Workbench *workbench);

typedef struct {
    const Recipe *recipe; /* overrides the subject's; may be NULL */
    const char *label;    /* may be NULL */
    bool skip_diagnosis;
    /* If set, sees every judged call, with the reference's bf16 output. */
    void (*observe)(void *context, const CallRecord *call, const uint16_t *expected);
    void *observer_context;
} TrialOptions;

typedef struct {
    ResultRow row;
    bool not_started; /* the subject could not be started, so `row` holds only a message */
    /* The calls that returned an output; of many repeats, the first and the first that failed. Their layers are valid
     * until the workbench's next trial. */
    const CallRecord *calls;
    int call_count;
    Arena arena;
} Trial;

/* False only if moecheck itself failed; whatever the subject does is in the row. `spec` is one row's. */
bool trial_run(Workbench *workbench, Subject *subject, const Spec *spec, const TrialOptions *options, Trial *trial,
               Error *error);
void trial_free(Trial *trial);
