/* One row of results.csv, with what a failure adds to mismatches.csv and heatmaps.csv. Strings are never NULL. */
#pragma once

#include "base/text.h"

#include <stdint.h>

enum { REPORT_FORMAT_VERSION = 1 };

typedef enum { VERDICT_PASS, VERDICT_FAIL, VERDICT_INCONCLUSIVE, VERDICT_UNSUPPORTED } Verdict;
/* After CAUSE_NONE, in order of precedence. */
typedef enum {
    CAUSE_NONE,
    CAUSE_CRASH,
    CAUSE_TIMEOUT,
    CAUSE_PROTOCOL,
    CAUSE_RESHAPE,
    CAUSE_PADDING,
    CAUSE_OVERRUN,
    CAUSE_RACE,
    CAUSE_OVERREAD,
    CAUSE_ERROR,
    CAUSE_NAN,
    CAUSE_MISMATCH,
    CAUSE_DRIFT,
    CAUSE_UNSTABLE
} Cause;
/* What the kernel was held to, from the strictest. */
typedef enum { BASIS_NONE, BASIS_DECLARED, BASIS_FOUND, BASIS_CLASS } Basis;
/* In the enums' order; each ends with NULL. CAUSE_NONE and BASIS_NONE are "". */
extern const char *const VERDICT_NAMES[], *const CAUSE_NAMES[], *const BASIS_NAMES[];

typedef struct {
    int call, token, column; /* calls count from 0, repeats included */
    double got, expected, lo, hi;
} Mismatch;

enum { HEAT_ROWS = 32, HEAT_COLUMNS = 64 };

/* Where the first failed call's errors lie. Token t falls in row t·rows/tokens, and likewise for columns. */
typedef struct {
    int tokens, hidden, rows, columns;
    uint8_t cells[HEAT_ROWS][HEAT_COLUMNS]; /* ninths of the cell that are outside, rounded up: 0 to 9 */
} HeatMap;

typedef struct {
    int format, generator;
    const char *kernel, *arch, *label, *spec;
    const char *case_name, *data;
    int rank;
    const char *recipe, *dispatch;
    Verdict verdict;
    Cause cause;
    int64_t elements, outside;
    double rms_error, max_error, envelope, gain; /* NaN, an empty cell, if nothing was judged */
    const char *diagnosis, *message;
    double seconds;
    const char *activations; /* the formats that the kernel used, joined by + if they differ between calls */
    const char *model;
    /* The RMS error, over the reference's RMS, that values lying on a quantisation step could add if they all fell the
     * other way, as they may when the order of a sum changes. */
    double noise;
    /* What the case asked for, so that the status can be decided from the row alone. */
    Cause expect;           /* the failure that it is to show, if any */
    const char *for_kernel; /* the one built-in kernel that it is for, or "" */
    bool missed_dispatch;   /* the case's own call did not report its expect_dispatch */
    bool optional;          /* it was generated or drawn at random, so only a failure counts */
    const char *left_out;   /* of a generated row, the values that the subject declined; this one stands in for it */
    const char *findings;   /* if the emulator's sanitizer found anything, all that was wrong */
    Basis basis;
    double total_error; /* the RMS error against the layer with no activation quantised, on a sample of tokens */
    const Mismatch *mismatches;
    int mismatch_count;
    const HeatMap *heat_map; /* NULL if no element was outside */
} ResultRow;

/* A row of the current format with empty texts and no figures. */
ResultRow row_blank(void);
/* Replaces the content of `key` with what identifies a row within a run and across runs: its kernel, arch, label and
 * spec. */
void row_key(const ResultRow *row, Text *key);
/* The same without the spec. */
void row_subject_key(const ResultRow *row, Text *key);
/* Whether it passed or failed. */
bool row_is_judged(const ResultRow *row);
/* From 0 to 3: unsupported, pass, inconclusive, fail. */
int row_badness(const ResultRow *row);
/* Whether the row has that cause, or would have been given it by the release that a stored file came from. */
bool row_has_cause(const ResultRow *row, Cause cause);
bool row_fails_as_expected(const ResultRow *row);
/* `left_out` and `findings` are lists. */
#define LIST_SEPARATOR " & "
enum { FINDINGS_TEXT = 1024 };
bool list_has(const char *list, const char *item, size_t length);
/* The first of `items` that the list lacks, with its length; or NULL. */
const char *list_first_missing(const char *list, const char *items, size_t *length);
/* Whether `other` leaves out nothing that the row keeps. */
bool row_leaves_out_as_much(const ResultRow *row, const ResultRow *other);
/* Whether it failed by what it returned, not by an error. */
bool row_has_wrong_values(const ResultRow *row);
