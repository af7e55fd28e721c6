/* Rows in which every two values of the factors meet. The rows of the table's own values come first. Each option then
 * gets rows of its own, in which it meets those values and the options before it. So listing one more option only adds
 * rows, and a stored baseline still pairs. */
#pragma once

#include "cases/factors/factors.h"

/* In the units of factors_cost. */
typedef struct {
    double row;       /* for a row of pairs; a named row may cost a few times as much */
    bool allows_huge; /* any named row is run, whatever it costs */
} Budget;

/* Fill in the factors and zero the rest. */
typedef struct {
    Factors factors;
    Combination *rows;
    size_t row_count;
    ValueSet partners[MOST_VALUES]; /* for each value, the earlier ones that it can meet */
} Design;

/* The rows lie in the factors' arena. */
bool design_make(Design *design, Budget budget, Error *error);
