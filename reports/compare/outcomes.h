/* Adds up stored rows by run, subject and case. Start from {0}. */
#pragma once

#include "reports/store/run_set.h"

typedef enum {
    FINDING_FAILED,
    FINDING_MISSED, /* it did not fail as it was expected to */
    FINDING_WRONG_DISPATCH,
    FINDING_INCONCLUSIVE,
    FINDING_UNSUPPORTED, /* by every subject */
    FINDING_CAUGHT,      /* it failed as it was expected to */
    FINDING_DECLINED     /* another subject took it */
} CaseFinding;

/* What one subject made of one case at one rank, over its data families. A case that expects a failure has one
 * outcome for all its ranks, since the failure may show on only one. */
typedef struct {
    RunRow telling;                /* the row that says most */
    const ResultRow *undispatched; /* one that missed its expect_dispatch, or NULL */
    size_t case_number;            /* the same for every subject of a run */
    size_t verdicts[VERDICT_UNSUPPORTED + 1];
} CaseOutcome;

typedef struct {
    CaseOutcome *cases;
    size_t count;
    bool *supported;       /* by case number */
    size_t judged, failed; /* rows; expected failures count only as judged */
    Arena arena;
} Outcomes;

/* Borrows the set. Free the outcomes even if this fails. */
bool outcomes_collect(Outcomes *outcomes, const RunSet *set, Error *error);
/* The row that shows the finding, or NULL if the case has no such finding. A case can have several. */
const ResultRow *outcome_shows(const Outcomes *outcomes, const CaseOutcome *outcome, CaseFinding finding);
/* Cases, that is. */
size_t outcomes_count(const Outcomes *outcomes, CaseFinding finding);
void outcomes_free(Outcomes *outcomes);
