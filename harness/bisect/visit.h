/* Takes one candidate through prepare, build, judge and clean-up, and writes what happened as a run. */
#pragma once

#include "harness/bisect/benches.h"
#include "harness/subject/subject.h"
#include "reports/store/run_writer.h"

/* Keys of an attempt's env.csv. */
#define ATTEMPT_CANDIDATE "candidate"
#define ATTEMPT_PURPOSE "purpose"
#define ATTEMPT_DIGEST "digest"
#define ATTEMPT_OBSTACLE "obstacle"  /* why it could not be judged, or not to the end */
#define ATTEMPT_UNSTEADY "unsteady"  /* set if one row gave different outcomes within the attempt */
#define ATTEMPT_CLEANED "cleaned_up" /* set if it was interrupted, but --cleanup ran */

typedef enum {
    PURPOSE_END,    /* judges every row */
    PURPOSE_SEARCH, /* stops at the first bad row */
    PURPOSE_CONFIRM /* likewise, and judges the first rows several times */
} Purpose;
extern const char *const PURPOSE_NAMES[];

typedef struct {
    SubjectOptions subject;                         /* its command may hold {} */
    const char *prepare, *build, *cleanup, *digest; /* likewise; each may be NULL */
    const Recipe *recipe;                           /* may be NULL */
    const char *recipe_text;
} AttemptCommands;

typedef struct {
    const AttemptCommands *commands;
    Range *range;
    const Benches *benches;
    const char *candidate;
    Purpose purpose;
    const Chase *chase;
    const char *command_log, *subject_log;
    RunWriter *writer;
} Visit;

/* False only if moecheck failed or was interrupted, and the run is then left incomplete. */
bool visit_candidate(const Visit *visit, Error *error);
/* The clean-up alone. It needs only `commands`, `range` and `candidate`. */
void visit_clean_up(const Visit *visit);
