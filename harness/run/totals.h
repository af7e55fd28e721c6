/* Adds up a run's rows by subject and by case, and so finds its exit status. Start from {0}. */
#pragma once

#include "cases/spec/spec.h"
#include "reports/store/key_index.h"
#include "reports/store/row.h"

/* What one subject made of one case at one rank, over its data families. A case that expects a failure has one
 * outcome for all its ranks, since the failure may show on only one. */
typedef struct {
    size_t subject;
    size_t case_number; /* the same for every subject */
    Cause expected;
    bool optional; /* drawn at random, so only a failure counts */
    bool missed_dispatch;
    size_t verdicts[VERDICT_UNSUPPORTED + 1];
    double rms_error, envelope; /* the largest of its judged rows; NaN if there is none */
    ResultRow row;              /* the most telling one, with its first mismatch and no heat map */
} Outcome;

/* The first two lead to status 1, and the next three to status 3. */
typedef enum {
    FINDING_FAILED,
    FINDING_MISSED, /* it did not fail as it was expected to */
    FINDING_WRONG_DISPATCH,
    FINDING_INCONCLUSIVE,
    FINDING_UNSUPPORTED, /* by every subject */
    FINDING_CAUGHT,      /* it failed as it was expected to */
    FINDING_NONE
} Finding;

typedef struct {
    Outcome *outcomes;
    size_t count;
    bool *supported; /* by case number */
    size_t case_count;
    size_t judged, failed; /* rows; expected failures count only as judged */
    KeyIndex cases, outcome_index;
    Arena arena;
} Totals;

typedef struct {
    size_t subject;
    const Spec *spec;
    const ResultRow *row;
    bool missed_dispatch, optional;
} TotalsEntry;

/* CAUSE_NONE if the case expects no failure. */
Cause expected_cause(const Spec *spec);
bool totals_add(Totals *totals, TotalsEntry entry, Error *error);
Finding totals_finding(const Totals *totals, const Outcome *outcome);
/* Outcomes, that is. */
size_t totals_count(const Totals *totals, Finding finding);
void totals_free(Totals *totals);
