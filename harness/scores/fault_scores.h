/* Runs the zoo's faults, and the right kernels, through the normal trial, and counts what moecheck and the usual
 * tolerances make of the same outputs. */
#pragma once

#include "harness/scores/tolerances.h"
#include "harness/subject/kernels.h"
#include "harness/subject/subject.h"
#include "harness/trial/trial.h"
#include "kernels/faults/fault.h"

/* All but the seconds count rows. */
typedef struct {
    int judged, failed;
    int named, misnamed; /* by the fault's own name, and by another */
    int rejected[TOLERANCE_COUNT];
    char first_failure[64]; /* the case's name */
    double seconds;
} Score;

typedef struct {
    bool quick; /* each fault's own small example in place of the gate and limits suites */
    SubjectOptions timeouts;
    KernelList kernels;
    SpecList cases, rows;
    LayerCache *cache;
    Arena arena;
} Scorer;

/* Set `quick` and `timeouts` first. Close it in either case. */
bool scorer_open(Scorer *scorer, uint64_t seed, Error *error);
/* On the rows that have the class's formats. */
bool score_fault(Scorer *scorer, const FaultClass *kind, Score *score, Error *error);
/* The built-in host kernels, on every row that one of `kinds` is scored on. `kinds` ends with NULL. */
bool score_right_kernels(Scorer *scorer, const FaultClass *const *kinds, Score *score, Error *error);
void scorer_close(Scorer *scorer);
