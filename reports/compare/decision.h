/* The one place where stored runs are given a status. `run`, `compare`, `report`, JUnit and Markdown all ask here, so
 * they cannot disagree. */
#pragma once

#include "reports/compare/comparison.h"
#include "reports/compare/outcomes.h"

/* Where several apply, bad usage comes before a failure, and a failure before no verdict. */
enum { STATUS_OK = 0, STATUS_FAILED = 1, STATUS_USAGE = 2, STATUS_NO_VERDICT = 3 };

/* Something that stands in the way of a pass, other than a row that failed or regressed. */
typedef struct {
    int status;
    const char *clause; /* in lower case, with no full stop */
    RunRow example;     /* may have no row */
    bool is_gap;        /* results are missing */
} Objection;

typedef struct {
    const RunSet *runs;
    const Comparison *comparison; /* NULL without a baseline */
    Outcomes outcomes;
    Objection *objections;
    size_t objection_count;
    int status;
    Arena arena;
} Decision;

/* Without a comparison any failed row fails; with one, whose new side `runs` must be, only a regression does.
 * Borrows both. Free the decision even if this fails. */
bool decide(Decision *decision, const RunSet *runs, const Comparison *comparison, Error *error);
/* The first objection with that status, or NULL. */
const Objection *decision_objection(const Decision *decision, int status);
void decision_free(Decision *decision);
