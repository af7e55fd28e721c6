/* Pairs the rows of a baseline and a new run, and classes each pair. */
#pragma once

#include "reports/compare/known_failures.h"
#include "reports/store/run_set.h"

/* The first three are regressions. */
typedef enum {
    CHANGE_NEW_FAILURE,
    CHANGE_DEGRADED,
    CHANGE_LOST,
    CHANGE_INCOMPARABLE, /* the two were given different data */
    CHANGE_KNOWN_FAILURE,
    CHANGE_STILL_FAILING,
    CHANGE_FIXED,
    CHANGE_NEW,
    CHANGE_CHANGED, /* something that does not bear on the verdict, such as the dispatch */
    CHANGE_UNCHANGED,
    CHANGE_KIND_COUNT
} ChangeKind;
extern const char *const CHANGE_NAMES[CHANGE_KIND_COUNT];
bool change_is_regression(ChangeKind kind);

typedef struct {
    ChangeKind kind;
    RunRow before, after; /* one may have no row */
    const char *note;     /* may be "" */
} Change;
/* The new row, or the baseline's if there is none. */
RunRow change_row(const Change *change);

typedef struct {
    bool ignore_kernel, ignore_arch, ignore_label; /* in pairing rows */
    bool partial;                                  /* the new run is one shard: rows that it lacks are not lost */
} PairingRules;

typedef struct {
    const RunSet *before, *after;
    KnownFailures *known;
    PairingRules rules;

    Change *changes;
    size_t count, counts[CHANGE_KIND_COUNT];
    size_t paired, other_seeds, other_generators;
    const RunFolder *in_both; /* a run that is on both sides, or NULL */
    bool repeats_rows;        /* the baseline has some row in more than one run */
    bool unknown_subject;     /* the baseline has no row of some new row's kernel, arch and label */
    RunRow never_answered;    /* a row that still fails, of a subject that got through no row on either side */
    Arena arena;
} Comparison;

/* Set the first four fields and zero the rest. Where one side has a row twice, the worse counts. */
bool comparison_make(Comparison *comparison, Error *error);
size_t comparison_regressions(const Comparison *comparison);
void comparison_free(Comparison *comparison);
