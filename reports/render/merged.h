/* Runs merged for a report. Where several have the same row, the newest counts and the others are its history. */
#pragma once

#include "reports/store/run_set.h"

typedef struct {
    RunRow run;
    const char *model; /* its name, or else the layer's shape */
    bool superseded;
} MergedRow;

/* The current rows of one kernel, arch, label and model. */
typedef struct {
    const MergedRow *first;
    size_t rows, verdicts[VERDICT_UNSUPPORTED + 1];
    double rms_error, max_error, total_error; /* the worst; NaN if nothing was judged */
    size_t in_class;                          /* rows that pass with no recipe */
    unsigned causes;                          /* bit 1 << Cause */
} Group;

typedef struct {
    const RunSet *set;
    MergedRow *rows; /* oldest run first */
    size_t count;
    Group *groups; /* sorted */
    size_t group_count;
    Group total;
    Arena arena;
} Merged;

/* Borrows the set. Free the result even if this fails. */
bool merge_runs(Merged *merged, const RunSet *set, Error *error);
void merged_free(Merged *merged);

/* A failure if there is any, else the best verdict. */
Verdict group_verdict(const Group *group);
/* Appends "2 fail, 10 pass, 1 unsupported". */
void describe_counts(const Group *group, Text *text);
