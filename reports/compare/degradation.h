/* Whether a row that passed both times has lost accuracy. docs/gate.md gives the rule. */
#pragma once

#include "reports/store/row.h"

/* If so, appends the reasons to `why`. */
bool row_is_degraded(const ResultRow *before, const ResultRow *after, Text *why);
