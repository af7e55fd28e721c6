#include "harness/diagnosis/search.h"

#include "harness/diagnosis/guesses.h"
#include "harness/diagnosis/recipes.h"
#include "kernels/faults/classes.h"

#include <math.h>

/* The share of the squared error that a hypothesis may leave, under a recipe that may be the wrong one, and still be
 * followed up; and the same where the error is so faint that unknown roundings are a good part of it. */
static const double PROMISING = 0.45, PROMISING_IF_FAINT = 0.9, FAINT = 1e-4;

enum {
    SHORTLIST = 6,     /* guesses of one class that get a full replay */
    LARGE_CLASS = 100, /* guesses; such a class permutes data, and cannot tie with a smaller one */
};

typedef struct {
    Hypothesis hypothesis;
    double remaining;
} Lead;

typedef struct {
    const Evidence *calls;
    int call_count;
    double worst_error;
    Glimpse glimpse;
    Lead *leads;
    size_t lead_count;
    Findings *findings;
} Search;

static bool has_work_left(Search *search) {
    search->findings->cut_short = search->calls->inquiry->work_left < 0;
    return !search->findings->cut_short;
}

static bool explains_row(const Search *search, const Hypothesis *hypothesis, bool *explains, Error *error) {
    const Fault *fault = &hypothesis->fault;
    *explains = true;
    for (int i = 0; *explains && i < (fault->kind->traits & TRAIT_TRANSIENT ? 1 : search->call_count); i++) {
        const Evidence *evidence = &search->calls[i];
        /* The first call may follow another row's, which is not on record. */
        if ((fault->kind->traits & TRAIT_HISTORY) && !evidence->call.previous_tokens)
            continue;
        Recipe recipe;
        Hypothesis in_call = {*fault, evidence->call.layer->activations};
        *explains = fault_is_active(fault, &evidence->call);
        if (*explains && !explains_call(evidence, &in_call, &evidence->record->declared, &recipe, explains, error))
            return false;
    }
    return true;
}

static bool follow_up(Search *search, const Fault *fault, Error *error) {
    const Evidence *evidence = search->calls;
    bool reaches = true;
    if ((fault->kind->traits & TRAIT_ROUTES_ONLY) && !evidence_routes_differ(evidence, fault, &reaches, error))
        return false;
    Hypothesis hypothesis = {*fault, evidence->call.layer->activations};
    Agreement agreement = {.remaining = INFINITY};
    if (reaches && !evidence_replay(evidence, &hypothesis, 1, &evidence->record->recipe, 1, &agreement, NULL, error))
        return false;
    if (!(agreement.remaining <= (search->worst_error < FAINT ? PROMISING_IF_FAINT : PROMISING)))
        return true;
    search->leads = arena_grow(&evidence->inquiry->arena, search->leads, search->lead_count, sizeof(Lead));
    if (!search->leads)
        return FAIL_NO_MEMORY(error);
    search->leads[search->lead_count++] = (Lead){hypothesis, agreement.remaining};
    return true;
}

/* Keeps the guesses that look best in a glimpse, in their order. */
static bool shortlist(Search *search, Guesses *guesses, Error *error) {
    const Evidence *evidence = search->calls;
    double *scores = ARENA_NEW(&evidence->inquiry->arena, double, guesses->count);
    if (!scores)
        return FAIL_NO_MEMORY(error);
    if (!search->glimpse.count && !glimpse_prepare(&search->glimpse, evidence, error))
        return false;
    for (size_t i = 0; i < guesses->count && has_work_left(search); i++)
        if (!glimpse_score(&search->glimpse, evidence, &guesses->faults[i], &scores[i], error))
            return false;
    size_t kept = 0;
    for (size_t i = 0; i < guesses->count; i++) {
        int better = 0;
        for (size_t other = 0; other < guesses->count; other++)
            better += scores[other] < scores[i] || (scores[other] == scores[i] && other < i);
        if (better < SHORTLIST && scores[i] <= 1)
            guesses->faults[kept++] = guesses->faults[i];
    }
    guesses->count = kept;
    return true;
}

static bool follow_guesses(Search *search, Guesses guesses, Error *error) {
    for (size_t i = 0; i < guesses.count && has_work_left(search); i++)
        if (!follow_up(search, &guesses.faults[i], error))
            return false;
    return true;
}

/* Within a class, the likeliest guess that is about as good as the best; a class far behind the best is not tried. */
static bool confirm_leads(Search *search, Error *error) {
    Findings *findings = search->findings;
    double best = INFINITY;
    for (size_t i = 0; i < search->lead_count; i++)
        best = fmin(best, search->leads[i].remaining);
    for (size_t i = 0; i < search->lead_count && has_work_left(search); i++) {
        const Lead *lead = &search->leads[i];
        int found = findings->fault_count;
        if ((found && findings->faults[found - 1].kind == lead->hypothesis.fault.kind) ||
            lead->remaining > 2 * best + 0.01)
            continue;
        bool explains;
        if (!explains_row(search, &lead->hypothesis, &explains, error))
            return false;
        if (explains)
            findings->faults[findings->fault_count++] = lead->hypothesis.fault;
    }
    search->lead_count = 0;
    return true;
}

static bool could_show(const FaultClass *kind, double error) {
    return !(kind->traits & TRAIT_NO_REPLAY) && isnan(error) == !!(kind->traits & TRAIT_NAN) &&
           (!(kind->traits & TRAIT_SCRAMBLES) || error > 0.1);
}

/* The large classes are costly, and most often wrong in both GEMMs. */
typedef enum { TIER_SMALL, TIER_LARGE, TIER_LARGE_IN_ONE_GEMM } Tier;

static void keep_tier(Guesses *guesses, Tier tier) {
    size_t kept = 0;
    for (size_t i = 0; i < guesses->count; i++)
        if (tier == TIER_SMALL || (fault_knob(&guesses->faults[i], KNOB_GEMM) == GEMM_BOTH) == (tier == TIER_LARGE))
            guesses->faults[kept++] = guesses->faults[i];
    guesses->count = kept;
}

static bool try_classes(Search *search, Tier tier, Error *error) {
    for (const FaultClass *const *kind = FAULT_CLASSES; *kind && has_work_left(search); kind++) {
        if (!could_show(*kind, search->worst_error) ||
            (fault_combinations(*kind) > LARGE_CLASS) == (tier == TIER_SMALL))
            continue;
        Guesses guesses;
        if (!guess_parameters(search->calls, *kind, &guesses, error))
            return false;
        keep_tier(&guesses, tier);
        bool reads_weights = (*kind)->codes || (*kind)->scales || (*kind)->bias;
        if (guesses.count > SHORTLIST && reads_weights && !((*kind)->traits & TRAIT_TRANSIENT) &&
            !shortlist(search, &guesses, error))
            return false;
        if (!follow_guesses(search, guesses, error))
            return false;
    }
    return confirm_leads(search, error);
}

/* Any number of bugs hand a GEMM nothing but zeros, so if that explains the output, no class is tried. */
static bool try_erasure(Search *search, Error *error) {
    const Evidence *evidence = search->calls;
    Findings *findings = search->findings;
    for (Gemm gemm = GEMM_SECOND; gemm >= GEMM_FIRST && !findings->erased && evidence->call.layer->bias; gemm--) {
        Hypothesis erasure = {fault_default(&K_TAIL_DROPPED), evidence->call.layer->activations};
        erasure.fault.knobs[KNOB_GEMM] = gemm;
        erasure.fault.knobs[KNOB_TILE] = 2 * SPEC_MAX_SIZE;
        Agreement agreement;
        if (!evidence_replay(evidence, &erasure, 1, &evidence->record->recipe, 1, &agreement, NULL, error))
            return false;
        if (agreement.remaining <= PROMISING && !explains_call(evidence, &erasure, &evidence->record->declared,
                                                               &findings->recipe, &findings->erased, error))
            return false;
        findings->erased_gemm = gemm;
    }
    return true;
}

static bool try_small_classes(Search *search, Error *error) {
    return try_classes(search, TIER_SMALL, error);
}

static bool try_large_classes(Search *search, Error *error) {
    return try_classes(search, TIER_LARGE, error) &&
           (search->findings->fault_count || try_classes(search, TIER_LARGE_IN_ONE_GEMM, error));
}

/* Comes after the classes, because a free cut would tie with every fault that loses the last channels. */
static bool try_free_cuts(Search *search, Error *error) {
    for (Gemm gemm = GEMM_SECOND; gemm >= GEMM_FIRST && !search->findings->fault_count; gemm--) {
        Guesses guesses;
        if (!guess_cut(search->calls, gemm, &guesses, error) || !follow_guesses(search, guesses, error) ||
            !confirm_leads(search, error))
            return false;
    }
    return true;
}

static bool try_undeclared(Search *search, Error *error) {
    const Evidence *evidence = search->calls;
    const Layer *layer = evidence->call.layer;
    const Format *const formats[] = {layer->activations,    ACTIVATIONS_MXFP8,     ACTIVATIONS_MXFP4,
                                     ACTIVATIONS_FP8_TOKEN, ACTIVATIONS_FP8_BLOCK, ACTIVATIONS_BF16};
    Findings *findings = search->findings;
    Recipe unknown = recipe_unknown();
    unknown.bits = evidence->record->declared.bits;
    unknown.promote = evidence->record->declared.promote;
    for (size_t i = 0; i < COUNT_OF(formats) && !findings->undeclared && has_work_left(search); i++) {
        if ((i && formats[i] == layer->activations) || !layer_fits_format(layer, formats[i]))
            continue;
        findings->activations = formats[i];
        if (!explains_call(evidence, &(Hypothesis){.activations = formats[i]}, &unknown, &findings->recipe,
                           &findings->undeclared, error))
            return false;
    }
    return true;
}

bool search_hypotheses(const Evidence *calls, int call_count, Findings *findings, Error *error) {
    *findings = (Findings){0};
    Search search = {
        .calls = calls, .call_count = call_count, .worst_error = evidence_error(calls, 0), .findings = findings};
    bool (*const rounds[])(Search *, Error *) = {try_erasure, try_small_classes, try_free_cuts, try_large_classes,
                                                 try_undeclared};
    size_t round_count = isnan(search.worst_error) ? 2 : COUNT_OF(rounds);
    for (size_t round = 0; round < round_count && !findings->fault_count && !findings->erased && has_work_left(&search);
         round++)
        if (!rounds[round](&search, error))
            return false;
    return true;
}
