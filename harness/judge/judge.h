/* Compares one call's output with its envelope, element by element, and tests it for drift. */
#pragma once

#include "harness/judge/reference_cache.h"
#include "ref/moe/drift.h"
#include "reports/store/row.h"

/* A token is conclusive if no error of more than this share of its RMS could pass. */
#define CONCLUSIVE_WIDTH 0.1

/* One token against one row of an envelope. Sums leave out outputs that are not finite. */
typedef struct {
    int outside, non_finite;                                 /* the first includes the second */
    bool conclusive;                                         /* by its mean half-width */
    bool fitted;                                             /* it is conclusive once flips are fitted */
    double signal, error, along, largest_error, half_widths; /* against the unrounded reference */
    bool sharp;          /* some element would be outside if it were zero, or a quarter larger */
    Deviation deviation; /* against the rounded one */
} TokenScore;
TokenScore score_token(Envelope row, const Recipe *recipe, const uint16_t *y);

/* An error that lies inside the envelope. */
typedef enum {
    DRIFT_NONE,
    DRIFT_TOKEN_GAIN,
    DRIFT_RMS,
    DRIFT_ELEMENT,
    DRIFT_EXPERT_GAIN,
    DRIFT_CALL_GAIN,
    DRIFT_FORMAT
} DriftKind;
typedef struct {
    DriftKind kind;
    int token;   /* one that shows it */
    int place;   /* the column, the global expert, or the row of ACTIVATION_FORMATS */
    double size; /* relative */
} Drift;

enum { WORST_ELEMENTS = 10 };

typedef struct {
    Recipe recipe;
    Cause cause; /* none, nan, mismatch or drift */
    int64_t elements, outside, non_finite;
    int tokens, conclusive_tokens, failed_tokens; /* padding is not counted */
    /* Zeros, or an output a quarter too large, would not have passed in at least half the tokens that have any. */
    bool could_have_failed;
    int *outside_by_token;
    Drift drift;
    double rms_error, max_error, envelope, gain, noise; /* as in ResultRow */
    Mismatch worst[WORST_ELEMENTS];
    int worst_count;
    HeatMap heat_map;
} Judgement;

/* `y` is bf16 [tokens][hidden]. The recipe has no `any` before GEMM 2; recipe_search.h deals with those. */
bool judge_with_recipe(const Call *call, const Recipe *recipe, const uint16_t *y, bool tests_drift,
                       Judgement *judgement, Arena *arena, Error *error);
/* Against an envelope that the caller made, and with no test for drift. */
bool judge_against(const Call *call, EnvelopeView view, const Recipe *recipe, const uint16_t *y, Judgement *judgement,
                   Arena *arena, Error *error);
