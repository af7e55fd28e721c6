/* Whether a row that passed both times has lost accuracy. docs/gate.md gives the rule. */
#pragma once

#include "reports/row.h"

/* The largest rms_error of `after` that a change in the order of sums could explain. NaN if `before` has none. */
double error_allowed(const ResultRow *before, const ResultRow *after);
/* If so, appends the reasons to `why`. */
bool row_is_degraded(const ResultRow *before, const ResultRow *after, Text *why);
