/* question.csv: what a bisect's folder was asked, so that its attempts are never taken as answers to something else. */
#pragma once

#include "harness/bisect/bisect.h"

/* Records the question, or checks it against the one that is there. A finished bisect is refused unless `reopen`. */
bool question_ask(const Bisect *bisect, bool reopen, Error *error);
/* Marks it finished. */
bool question_close(const Bisect *bisect, Error *error);
