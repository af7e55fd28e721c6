/* Runs one launch again and again from the same memory, and compares what each attempt leaves. */
#pragma once

#include "kernels/emulator/machine/wave.h"

typedef struct {
    bool stopped, added_floats;
    Finding why_stopped;
    bool was_lacking;
    uint64_t first_difference; /* from the kept result; 0 if there is none */
    uint64_t atomics_returned;
} Outcome;

/* The usual schedule, with bounds reported. Its result is kept for comparison. */
Outcome attempt_first(const Dispatch *dispatch, Findings *findings);
/* `observer` may be NULL. */
Outcome attempt_again(const Dispatch *dispatch, Schedule schedule, Observer *observer, void *context);
/* Leaves memory as the first attempt did, or else as it was before. */
void attempts_end(const Dispatch *dispatch, bool keep_result);
