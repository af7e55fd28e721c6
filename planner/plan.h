/* What a stack would do with a case on an arch, worked out from shapes alone. One plan covers all the case's ranks.
 *
 * Every rank allocates intermediate / tp channels, rounded up as its rule says, and loads whole scale blocks: the first
 * ranks ⌈blocks / tp⌉ each and the last the rest. With `even_shards` it loads just that share. */
#pragma once

#include "cases/spec/spec.h"
#include "planner/rules.h"
#include "reports/store/row.h"

typedef struct {
    Cause cause; /* CAUSE_NONE for a warning */
    const char *message, *cure;
} Finding;

enum { PLAN_MAX_FINDINGS = 16 };

/* Strings are never NULL. */
typedef struct {
    const Spec *spec;
    const char *arch, *backend; /* the backend is "" if none applies */
    const char *rejected;       /* why each other backend was not chosen */
    Verdict verdict;
    Cause cause;
    /* In the order that a server would meet them: while loading, at launch, then in the results. */
    Finding findings[PLAN_MAX_FINDINGS];
    int finding_count;

    /* The rest is set if there is a backend. */
    int loaded_intermediate; /* by the largest rank */
    int padded_hidden, padded_intermediate;
    bool takes_pads;
    int hidden_pad, intermediate_pad;    /* as passed to the kernel */
    int64_t weight_bytes, padding_bytes; /* of one layer, over all ranks; the first includes the second */
} Plan;

/* `forced` is NULL, or one of the set's backends. The plan borrows the spec and the arch; its texts go in the arena. */
bool plan_make(Plan *plan, const RuleSet *set, const Spec *spec, const char *arch, const char *forced, Arena *arena,
               Error *error);
