#include "harness/trial/call_plan.h"

/* Another draw of so many tokens would be much like the last. */
enum { MANY_TOKENS = 256, FURTHER_CALLS_OF_MANY = 2 };

static int times_listed(const Spec *spec, int tokens) {
    int times = spec->tokens == tokens ? spec->repeats : 0;
    for (int call = 0; call < spec->call_count; call++)
        times += spec->calls[call] == tokens;
    return times;
}

/* The last, so that the case's own size comes first, while it is still the size of the call before. -1 if none. */
static int find_unproven(const CallPlan *plan) {
    int call = plan->spec->call_count;
    while (call >= 0 && (plan->proven[call] || !workload_call_tokens(plan->spec, call)))
        call--;
    return call;
}

bool call_plan_next_listed(CallPlan *plan, CallChoice *choice) {
    *choice = (CallChoice){.call = plan->listed};
    return plan->listed++ <= plan->spec->call_count;
}

bool call_plan_next_further(CallPlan *plan, CallChoice *choice) {
    int call = find_unproven(plan);
    if (call < 0)
        return false;
    *choice = (CallChoice){.call = call, .further = ++plan->further[call]};
    return choice->further <=
           (workload_call_tokens(plan->spec, call) > MANY_TOKENS ? FURTHER_CALLS_OF_MANY : MOST_FURTHER_CALLS);
}

void call_plan_note(CallPlan *plan, CallChoice choice, bool could_have_failed) {
    int tokens = workload_call_tokens(plan->spec, choice.call);
    bool counts = times_listed(plan->spec, tokens) == 1 || (choice.further && plan->previous_tokens == tokens);
    for (int call = 0; call <= plan->spec->call_count; call++)
        plan->proven[call] |= could_have_failed && counts && workload_call_tokens(plan->spec, call) == tokens;
    plan->previous_tokens = tokens;
}

int call_plan_unproven_size(const CallPlan *plan) {
    int call = find_unproven(plan);
    return call < 0 ? 0 : workload_call_tokens(plan->spec, call);
}
