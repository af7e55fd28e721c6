/* What diagnosis knows of one failed call: a sample of its tokens with their right outputs, and the means to replay a
 * hypothesis on them. */
#pragma once

#include "cases/workload.h"
#include "harness/judge/call_record.h"
#include "kernels/faults/scene.h"

enum { SAMPLE_CAPACITY = 96 };

/* What the calls of one row share. `work_left` counts weights read, so a diagnosis does not depend on the clock. */
typedef struct {
    WeightStore store;
    double work_left;
    Arena arena;
} Inquiry;

typedef struct {
    Inquiry *inquiry;
    const CallRecord *record, *previous; /* the call just before may be NULL */
    FaultCall call;
    int judged, wrong; /* tokens in the whole call */
    /* The sample: `sampled_wrong` wrong tokens, the worst first, then right ones. */
    int tokens[SAMPLE_CAPACITY], sampled, sampled_wrong;
    Envelope right;           /* of the sample */
    const uint16_t *expected; /* [sampled][hidden] */
} Evidence;

/* The evidence lives in the inquiry's arena. */
bool evidence_gather(Evidence *evidence, Inquiry *inquiry, const CallRecord *record, const CallRecord *previous,
                     Error *error);
/* In a call that only drifts, every token with an expert counts as wrong. */
bool evidence_is_wrong(const Evidence *evidence, int token);
/* The kernel's output, and the right one, for a token of the sample. */
const uint16_t *evidence_got(const Evidence *evidence, int sample);
const uint16_t *evidence_expected(const Evidence *evidence, int sample);
float evidence_value(const Evidence *evidence, uint16_t code);
/* The token's squared error over its squared signal; NaN if it is not finite. */
double evidence_error(const Evidence *evidence, int sample);
bool evidence_is_outside(const Evidence *evidence, int sample, int column);

typedef struct {
    Fault fault; /* may have no class */
    const Format *activations;
} Hypothesis;

typedef struct {
    double remaining; /* the share of the wrong tokens' squared error that is left */
    bool inside;      /* every element lies in the hypothesis's envelope */
} Agreement;

/* Replays on the first `count` tokens of the sample, and fills one Agreement for each recipe. If `output` is set, it
 * gets the first token's output under the first recipe, [hidden]. */
bool evidence_replay(const Evidence *evidence, const Hypothesis *hypothesis, int count, const Recipe *recipes,
                     int recipe_count, Agreement *agreements, uint16_t *output, Error *error);

/* A cheap look at a hypothesis that only changes weights: a few wrong tokens through a few channels of one expert. */
enum { GLIMPSE_TOKENS = 4 };
typedef struct {
    int expert, first_channel, count;
    int samples[GLIMPSE_TOKENS];
    const double *right; /* [count][hidden] */
} Glimpse;

bool glimpse_prepare(Glimpse *glimpse, const Evidence *evidence, Error *error);
/* The share of the squared error that is left if the fault is applied to those channels alone. The true fault's is
 * among the lowest of its class. */
bool glimpse_score(const Glimpse *glimpse, const Evidence *evidence, const Fault *fault, double *score, Error *error);

/* Whether the fault reroutes every wrong token of the call. It needs no arithmetic. */
bool evidence_routes_differ(const Evidence *evidence, const Fault *fault, bool *differ, Error *error);
