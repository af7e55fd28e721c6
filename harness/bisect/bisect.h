/* The search: checks both ends, halves the range, and repeats the boundary. It depends only on what the attempts
 * found, so going through it again over stored attempts resumes it. */
#pragma once

#include "harness/bisect/attempt.h"

typedef struct {
    const char *candidate;
    const RunFolder *attempt;
    Outcome outcome;
    const char *why;
    const ResultRow *row; /* the one that decided it; may be NULL */
} Step;

typedef struct {
    Attempts *attempts;
    const SpecList *rows;
    Cause cause; /* the only one to chase; may be CAUSE_NONE */

    Chase chase;
    Step *steps;
    size_t step_count;
    Boundary boundary;     /* if the search got that far */
    const char *no_answer; /* or why not */
    const char *flaky;     /* a candidate that was both good and bad */
    bool unconfirmed;      /* a repeat could not be judged */
    Arena arena;
} Bisect;

extern const char *const OUTCOME_NAMES[];

/* Set the first three fields and zero the rest. Prints a line for each step. False if moecheck failed or was
 * interrupted. */
bool bisect_search(Bisect *bisect, Error *error);
/* Whether it has found one candidate, and that held when repeated. */
bool bisect_is_certain(const Bisect *bisect);
/* The candidate's first step with that outcome, or NULL. */
const Step *bisect_find_step(const Bisect *bisect, const char *candidate, Outcome outcome);
void bisect_free(Bisect *bisect);

/* Prints the result, and writes bisect.md and bisect.csv. */
bool bisect_report(const Bisect *bisect, Error *error);
void print_step(const Step *step);
