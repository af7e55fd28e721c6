/* The ways in which one token's output can move because its Q(m) is uncertain. A channel that falls another way moves
 * it along one column of W2, and a dynamic scale's error along its block's contribution. */
#pragma once

#include "ref/moe/pass.h"

/* One route's Q(m), kept past the pass that made it. */
typedef struct {
    Route route;
    Operand operand;
    double *values;
    float *deviations; /* of each straddle, in the operand's unit */
} KeptRoute;

/* Keeps the routes of each selected token, at [place × top_k + slot]. `values` is NULL where a slot adds nothing. */
bool routes_keep(const Layer *layer, Selection selection, const Recipe *recipe, KeptRoute **kept, Arena *arena,
                 Error *error);

/* Each direction is scaled to one standard deviation. */
typedef struct {
    int count;
    double *directions;    /* [count][hidden]: the largest */
    double *rest;          /* [hidden]: the variance that the others add */
    double *contributions; /* [top_k][hidden]: each slot's term, without its bias */
} Flips;

/* `routes` are one token's. On failure arena->failed is set. */
Flips flips_list(const Layer *layer, const KeptRoute *routes, int most, Arena *arena);
