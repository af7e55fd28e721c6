/* Whether a row has lost accuracy. docs/gate.md gives the rules. If it has, each appends the reasons to `why`. */
#pragma once

#include "reports/store/row.h"

/* For a row that passed both times. */
bool row_is_degraded(const ResultRow *before, const ResultRow *after, Text *why);
/* For one that failed both times, for the same cause. */
bool failure_has_grown(const ResultRow *before, const ResultRow *after, Text *why);
