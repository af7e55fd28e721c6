/* What a subject's failed rows have in common, and its passing rows mostly lack. */
#pragma once

#include "reports/store/run_set.h"

/* Appends a line for each subject and kind of failure that has something to show, such as "my-kernel on gfx950 fails
 * only with ep > 1 and no bias: wrong values in 9 of 10 such rows." */
void describe_shared_factors(const RunSet *runs, Text *lines);
