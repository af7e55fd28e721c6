/* The gate's generated rows. They depend on the subject: on its options, and on what it declines. */
#pragma once

#include "cases/factors/design.h"
#include "harness/run/run.h"

/* Most subjects decline a layer as it is loaded. Asking about calls means making them. */
typedef enum { ASK_LOAD, ASK_CALLS } Depth;
typedef enum { NOT_ASKED, TAKEN, DECLINED } Acceptance;

/* For one subject and one pair of formats. */
typedef struct Generated {
    size_t subject;
    Design design;
    ValueSet base;                                /* the plain values, or nearly, as the subject takes them */
    Acceptance alone[ASK_CALLS + 1][MOST_VALUES]; /* of each value, with the base for the rest */
    struct Generated *next;
} Generated;

/* Makes a design for each pair of formats that a subject takes. */
bool generated_open(Run *run, Error *error);
void generated_close(Run *run);
/* Judges the rows that no other job has begun. */
bool generated_run(Job *job, Error *error);

/* The values, with the base's for each factor that they leave open. */
ValueSet values_filled(const Factors *factors, ValueSet values, const ValueSet *base);

/* stand_ins.c. `why` is the first refusal. */
bool find_base(Job *job, Generated *generated, bool *found, Error *why, Error *error);
/* For a row that the subject declines: as much of it as it takes, and where values only go badly together, a second
 * row with those that the first lacks. */
typedef struct {
    ValueSet kept[2];
    int count;
} StandIns;
bool find_stand_ins(Job *job, Generated *generated, const Combination *row, Depth depth, StandIns *found, Error *error);
/* Values that make no case are declined. */
bool subject_takes(Job *job, const Generated *generated, const Combination *row, Depth depth, bool *takes, Error *why,
                   Error *error);

/* coverage.c: how many pairs of values the stored rows have judged, and which values were declined. */
void generated_print_coverage(const Run *run, const RunSet *runs);
