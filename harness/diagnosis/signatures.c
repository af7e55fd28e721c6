#include "harness/diagnosis/signatures.h"

#include "harness/diagnosis/guesses.h"

#include <math.h>

/* There must be this many ways to choose the spoilt tokens, so that a match is no chance. */
static const double LEAST_CHOICES = 1000;

/* Beside spoilt tokens an unknown recipe is not found, so the others may have small errors. */
static bool is_spoilt(const Evidence *evidence, int sample, const FaultClass *kind) {
    double error = evidence_error(evidence, sample);
    return isnan(error) || (!(kind->traits & TRAIT_NAN) && sample < evidence->sampled_wrong && error > 0.1);
}

static bool matches(const Evidence *calls, int call_count, const Fault *fault) {
    int counts[2] = {0};
    for (const Evidence *evidence = calls; evidence < calls + call_count; evidence++)
        for (int sample = 0; sample < evidence->sampled; sample++) {
            int token = evidence->tokens[sample];
            if (!fault_call_has_routes(&evidence->call, token))
                continue;
            bool spoilt = is_spoilt(evidence, sample, fault->kind);
            if (spoilt != fault->kind->strikes(fault, &evidence->call, token))
                return false;
            counts[spoilt]++;
        }
    return lgamma(counts[0] + counts[1] + 1) - lgamma(counts[0] + 1) - lgamma(counts[1] + 1) >= log(LEAST_CHOICES);
}

bool match_signatures(const Evidence *calls, int call_count, Findings *findings, Error *error) {
    for (const FaultClass *const *kind = FAULT_CLASSES; *kind; kind++) {
        Guesses guesses = {0};
        if ((*kind)->strikes && !guess_parameters(calls, *kind, &guesses, error))
            return false;
        const Fault *fault = guesses.faults, *end = fault + guesses.count;
        while (fault < end && !matches(calls, call_count, fault))
            fault++;
        if (fault < end)
            findings->faults[findings->fault_count++] = *fault;
    }
    return true;
}
