/* Adds up a row's calls: counts add, and other figures are the worst call's. */
#pragma once

#include "cases/spec/spec.h"
#include "harness/judge/call_record.h"
#include "harness/judge/judge.h"

/* Start from tally_begin. */
typedef struct {
    ResultRow *row;
    Arena *arena; /* for the row's strings */
    int64_t tokens, conclusive_tokens;
    unsigned causes; /* bit 1 << Cause for each that was met */
    bool has_recipe;
    Recipe recipe;
} Tally;

/* CAUSE_NONE if the case expects no failure. */
Cause expected_cause(const Spec *spec);
/* Fills the columns that the spec decides and empties the others. `spec` may be NULL. */
Tally tally_begin(ResultRow *row, const Spec *spec, Arena *arena);
void tally_judgement(Tally *tally, const Judgement *judgement, const CallRecord *call);
/* The row keeps the cause that comes first in precedence, and that cause's first message. */
void tally_failure(Tally *tally, Cause cause, const char *format, ...) PRINTF_LIKE(3, 4);
/* Appends `item` to a column that lists distinct items joined by `separator`. */
void tally_list(Tally *tally, const char **column, const char *separator, const char *item);
/* Whether nothing has failed so far, and 90% of the tokens were conclusive. */
bool tally_would_pass(const Tally *tally);
/* Sets the verdict. */
bool tally_finish(Tally *tally, Error *error);
