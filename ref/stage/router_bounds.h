/* What must hold of a router's answer. Each score is an interval, so experts whose scores tie, or nearly, may be chosen
 * either way, and the chosen ones may come in any order. */
#pragma once

#include "ref/recipe/precision.h"
#include "ref/stage/router.h"

/* One token. `scores` is room for every expert's. */
typedef struct {
    const Router *router;
    Precision precision;                   /* in which the kernel holds scores and weights */
    const double *logits, *selection_bias; /* the second may be NULL */
    const int32_t *ids;                    /* the kernel's: distinct and in range */
    Intervals scores;
} RouterAnswer;

/* Comes first. */
void router_bound_scores(const RouterAnswer *answer);
/* An expert that should have been chosen in place of one that was; -1 if there is none, and `experts` if the choice
 * spans too many groups. */
int router_overlooked_expert(const RouterAnswer *answer);
/* The weights of the kernel's ids. Returns the share by which their sum may miss the reference's. */
double router_bound_weights(const RouterAnswer *answer, Intervals weights);
