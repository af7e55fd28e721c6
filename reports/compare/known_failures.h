/* A list of failures that a team has accepted for now, each with a reason. docs/gate.md describes the file. */
#pragma once

#include "base/csv/csv_table.h"
#include "reports/store/row.h"

typedef struct {
    const char *key; /* of a case, or one of a row's own columns */
    const char *pattern;
} Condition;

typedef struct {
    const char *kernel, *arch, *case_pattern, *reason; /* as written */
    Condition *conditions;                             /* all that a row must meet; ends with {0} */
    Cause cause;                                       /* CAUSE_NONE: any */
    int line;
    size_t failing, passing; /* rows seen by known_failures_note */
} KnownFailure;

typedef struct {
    KnownFailure *entries;
    size_t count;
    const char *notes; /* the columns that narrow nothing, as a list for people; "" if there is none */
    CsvTable table;
    Arena arena;
} KnownFailures;

/* Free the list even if this fails. {0} is an empty list. */
bool known_failures_load(KnownFailures *list, const char *path, Error *error);
/* Counts the row for each entry that covers it, and returns the first of them, or NULL. */
const KnownFailure *known_failures_note(KnownFailures *list, const ResultRow *row);
void known_failures_free(KnownFailures *list);
