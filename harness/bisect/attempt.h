/* The attempts of a bisect. Each leaves an ordinary run folder, steps/NUMBER, which is also how an interrupted bisect
 * knows what it has done. */
#pragma once

#include "harness/bisect/visit.h"

typedef struct Attempt {
    RunFolder folder;
    bool used; /* by this invocation */
    struct Attempt *next;
} Attempt;

typedef struct {
    AttemptCommands commands;
    Range *range;
    const char *out;
    bool retry_obstacles; /* rather than trust an earlier invocation's */

    Attempt *first, **end;
    int count;
    Benches benches;
    Arena arena;
} Attempts;

/* Set the first four fields and zero the rest. Reads the attempts that `out` holds. Close even if this fails. */
bool attempts_open(Attempts *attempts, Error *error);
/* Makes an attempt, unless an earlier invocation made it and `reuse` is set. NULL if moecheck failed or was
 * interrupted; whatever the candidate does is in the folder. */
const RunFolder *attempts_next(Attempts *attempts, const char *candidate, Purpose purpose, const Chase *chase,
                               bool reuse, Error *error);
void attempts_close(Attempts *attempts);

/* Judges a finished attempt. The caller frees `why`. */
Finding attempt_finding(const Chase *chase, const RunFolder *attempt);
