/* What a bisect is looking for, and whether a candidate shows it. A candidate that goes wrong in some other way is
 * skipped, not blamed. */
#pragma once

#include "cases/spec/spec.h"
#include "harness/bisect/range.h"
#include "reports/store/run_folder.h"

typedef struct {
    const Spec *spec;
    const ResultRow *good; /* the row at the good end; NULL if there is none */
    const ResultRow *bad;  /* and at the bad end; NULL in a lone step */
} Target;

typedef struct {
    Target *targets;
    size_t count;
    Cause cause;         /* the only one that counts; CAUSE_NONE if the ends decide */
    bool accuracy;       /* whether a pass with lost accuracy is bad */
    size_t old_failures; /* rows left out because the good end fails them too */
    Arena arena;
} Chase;

/* For these two, set `cause` and zero the rest. Both borrow their arguments.
 * Every row, for a step that knows no ends. With a baseline: the rows that pass in it, and their accuracy too. */
bool chase_every_row(Chase *chase, const SpecList *rows, const RunFolder *baseline, Error *error);
/* The rows that pass at the good end and fail at the bad end or, if none does, those that lose accuracy. */
bool chase_regressions(Chase *chase, const SpecList *rows, const RunFolder *good, const RunFolder *bad, Error *error);
void chase_free(Chase *chase);

/* Unless it is good, appends why. */
Outcome chase_judge_row(const Chase *chase, const Target *target, const ResultRow *row, Text *why);

typedef struct {
    Outcome outcome;
    const ResultRow *row; /* the one that decided it; may be NULL */
    Text why;
} Finding;

/* Judges a candidate by the rows that it gave, which may stop short. The caller frees `why`. */
Finding chase_judge_rows(const Chase *chase, const RunFolder *rows);
