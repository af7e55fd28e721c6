/* What the text of a subject's `error` reply reveals. */
#pragma once

#include "reports/store/row.h"

#include <stdbool.h>

/* `declared` is the reply's `cause`, and may be NULL or a name that this release does not know. */
Cause subject_error_cause(const char *declared, const char *text);
/* GPU errors are sticky: after one, every later call in the process would fail for no fault of its own. */
bool subject_error_needs_restart(Cause cause, const char *text);
