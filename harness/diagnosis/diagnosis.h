/* Says why a row failed, from the kernel's outputs alone: where the errors lie, what they look like, and which fault
 * of the zoo explains them. A fault is named only if replaying it puts the output back inside the envelope and no
 * other fault does the same. */
#pragma once

#include "cases/workload.h"
#include "harness/judge/call_record.h"

/* `calls` are the row's calls that returned an output, in order. May rewrite row->message, set row->diagnosis and
 * change row->cause to CAUSE_PADDING; new strings go in `arena`. False only if moecheck itself failed. */
bool diagnose(const Spec *spec, const CallRecord *calls, int call_count, ResultRow *row, Arena *arena, Error *error);
