/* Which calls a row makes. First come those that its case lists. But a call counts only if it could have failed, so
 * further ones follow until each size has had one that could. Where a size repeats, that must be a call with other
 * inputs straight after one of the same size, since a kernel may keep what it worked out for that size. */
#pragma once

#include "cases/workload.h"

enum { MOST_FURTHER_CALLS = 8 }; /* of one size */

/* Start from {.spec = ...}. */
typedef struct {
    const Spec *spec;
    int listed; /* how many of those have been made */
    int previous_tokens;
    /* By listed call: whether its size has had a call that counts, and how many further ones it has had. */
    bool proven[SPEC_MAX_CALLS + 1];
    int further[SPEC_MAX_CALLS + 1];
} CallPlan;

/* Each is false if there is none left to make. */
bool call_plan_next_listed(CallPlan *plan, CallChoice *choice);
bool call_plan_next_further(CallPlan *plan, CallChoice *choice);
/* After the first answer to each. */
void call_plan_note(CallPlan *plan, CallChoice choice, bool could_have_failed);
/* A token count at which nothing has been shown, or 0. */
int call_plan_unproven_size(const CallPlan *plan);
