/* Where routes are taken up to Q(m). Each array has a row for every route. */
#pragma once

#include "ref/stage/operand.h"

enum { INTERVAL_BYTES = sizeof(double) + 2 * sizeof(float) };
Intervals intervals_allocate(size_t count, Arena *arena);
/* Gives one of dense_array.h's hints for each of the arrays. */
void intervals_hint(Intervals values, size_t count, void (*hint)(void *start, size_t bytes));

typedef struct {
    Operand *operands; /* Q(x), and then Q(m) */
    Straddle *straddles;
    Multiple *multiples;
    float *scale_errors;
    Split splits;
    double *x_values;
    Intervals mid;
} Workspace;

/* About how much memory one route takes. */
size_t workspace_route_bytes(const Layer *layer);
/* On failure arena->failed is set. */
Workspace workspace_allocate(const Layer *layer, size_t routes, Arena *arena);
/* The rows from `route` on. */
Workspace workspace_from(const Workspace *space, const Layer *layer, size_t route);
