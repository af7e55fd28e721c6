#include "harness/diagnosis/diagnosis.h"

#include "harness/diagnosis/message.h"
#include "harness/diagnosis/search.h"
#include "harness/diagnosis/signatures.h"
#include "harness/diagnosis/values.h"
#include "harness/judge/recipe_search.h"
#include "kernels/faults/classes.h"

#include <ctype.h>

enum { CALLS_EXAMINED = 3 };
/* In weights read: a few hundred replays of one gpt-oss token. */
static const double WORK_LIMIT = 3e10;

static bool has_wrong_values(Cause cause) {
    return cause == CAUSE_NAN || cause == CAUSE_MISMATCH || cause == CAUSE_DRIFT;
}

/* The first few calls that fail as the row does. One whose predecessor is on record leads, so that faults with a
 * memory can be replayed. */
static bool gather_calls(Inquiry *inquiry, const CallRecord *calls, int call_count, Cause cause, Evidence *evidence,
                         int *count, Error *error) {
    *count = 0;
    for (int with_previous = 1; with_previous >= 0; with_previous--)
        for (int i = 0; i < call_count && *count < CALLS_EXAMINED; i++) {
            const CallRecord *previous = i && calls[i - 1].number + 1 == calls[i].number ? &calls[i - 1] : NULL;
            bool wanted = *count ? has_wrong_values(calls[i].cause) : calls[i].cause == cause;
            if (!wanted || (previous != NULL) != with_previous)
                continue;
            if (!evidence_gather(&evidence[*count], inquiry, &calls[i], previous, error))
                return false;
            *count += evidence[*count].sampled > 0;
        }
    return true;
}

/* vLLM gives a rank whole scale blocks, but has told kernels that its unpadded size is an even share. */
static bool cuts_at_even_share(const Fault *fault, const Layer *layer) {
    return fault->kind == &K_TAIL_DROPPED && fault_knob(fault, KNOB_GEMM) == GEMM_SECOND &&
           fault_knob(fault, KNOB_KEEP) == layer->global_intermediate / layer->tp;
}

/* Ends the sentence that began at *start, if anything has been written since. */
static void end_sentence(Text *text, size_t *start) {
    if (text->failed || text->length == *start)
        return;
    text->data[*start] = (char)toupper((unsigned char)text->data[*start]);
    text_printf(text, "%s ", text->data[text->length - 1] == '?' ? "" : ".");
    *start = text->length;
}

static bool is_conclusive(const Findings *findings, const Evidence *evidence) {
    const Fault *fault = findings->faults;
    return findings->fault_count == 1 && (!fault->kind->is_telling || fault->kind->is_telling(fault, &evidence->call));
}

static void state_findings(const Findings *findings, const Evidence *evidence, Text *text) {
    const char *opening = findings->fault_count > 1 ? "either " : is_conclusive(findings, evidence) ? "" : "perhaps ";
    for (int i = 0; i < findings->fault_count; i++) {
        text_printf(text, "%s", i ? " or " : opening);
        fault_explain(&findings->faults[i], &evidence->call, text);
    }
    const Layer *layer = evidence->call.layer;
    if (findings->fault_count == 1 && cuts_at_even_share(findings->faults, layer))
        text_printf(text, ". Was it told that the size is %d / %d?", layer->global_intermediate, layer->tp);
    if (findings->erased)
        text_printf(text, "GEMM %d gives only its bias, as if its input or weights were zero", findings->erased_gemm);
    if (findings->undeclared && findings->activations != layer->activations)
        text_printf(text, "the kernel computes with %s activations, not %s", findings->activations->name,
                    layer->activations->name);
    else if (findings->undeclared)
        text_printf(text, "the kernel does not round as it declares");
}

/* How to get the same output from the reference. */
static void state_replay(const Findings *findings, Text *text) {
    for (int i = 0; i < findings->fault_count; i++) {
        text_printf(text, "%s --fault ", i ? " or" : "to imitate it:");
        fault_format(&findings->faults[i], text);
    }
    if (findings->undeclared) {
        text_printf(text, "it fits the recipe ");
        recipe_format(&findings->recipe, text);
    }
}

/* What can be said of the cause without a hypothesis. */
static void add_hints(const Spec *spec, const Findings *findings, const Evidence *evidence, Text *text) {
    if (findings->cut_short)
        text_printf(text, "the layer is too large to try every known fault, so shrink the case");
    else if (evidence->record->cause == CAUSE_NAN && spec->nan_rows)
        text_printf(text, "the batch has NaN padding rows, which may have leaked");
    else if (spec->data == DATA_PROBE && !findings->fault_count && !findings->undeclared && !findings->erased)
        text_printf(text, "on probe data GEMM 2 only selects channels, so suspect GEMM 1 and the GLU first");
}

/* Where no fault and no usual recipe explains the output, a rarer recipe may. */
static bool suggest_recipe(const Spec *spec, const Evidence *evidence, const ResultRow *row, Findings *findings,
                           Error *error) {
    const CallRecord *record = evidence->record;
    if (findings->fault_count || findings->undeclared || findings->erased || record->cause == CAUSE_NAN ||
        is_beyond_rounding(&record->layer, row->rms_error))
        return true;
    findings->activations = record->layer.activations;
    return recipe_that_fits(&(Call){.layer = &record->layer, .batch = &record->batch}, record->y, record->outside,
                            data_shows_drift(spec->data), &findings->recipe, &findings->undeclared, error);
}

static bool diagnose_values(Inquiry *inquiry, const Spec *spec, const CallRecord *calls, int call_count, ResultRow *row,
                            Text *text, Error *error) {
    Evidence evidence[CALLS_EXAMINED];
    Findings findings = {0};
    int count;
    if (!gather_calls(inquiry, calls, call_count, row->cause, evidence, &count, error))
        return false;
    if (!count)
        return true;
    if (!is_featureless(evidence) && !search_hypotheses(evidence, count, &findings, error))
        return false;
    if (findings.cut_short)
        findings = (Findings){.cut_short = true};
    else if (!findings.fault_count && !findings.undeclared && !findings.erased &&
             !match_signatures(evidence, count, &findings, error))
        return false;
    if (!findings.cut_short && !suggest_recipe(spec, evidence, row, &findings, error))
        return false;
    if (is_conclusive(&findings, evidence)) {
        row->diagnosis = findings.faults[0].kind->name;
        if (findings.faults[0].kind->traits & TRAIT_PADDING || cuts_at_even_share(findings.faults, &calls->layer))
            row->cause = CAUSE_PADDING;
    }
    /* The judge's own message says more of a drift that is found only once flips are fitted. */
    if (row->cause == CAUSE_DRIFT && recipe_is_coarse(&evidence->record->recipe) && !findings.fault_count)
        return true;
    size_t start = 0;
    state_findings(&findings, evidence, text);
    end_sentence(text, &start);
    describe_errors(evidence, text);
    end_sentence(text, &start);
    if (spec->tp * spec->ep > 1)
        text_printf(text, "on rank %d, ", calls->layer.rank);
    describe_calls(calls, call_count, text);
    end_sentence(text, &start);
    add_hints(spec, &findings, evidence, text);
    end_sentence(text, &start);
    state_replay(&findings, text);
    end_sentence(text, &start);
    return true;
}

bool diagnose(const Spec *spec, const CallRecord *calls, int call_count, ResultRow *row, Arena *arena, Error *error) {
    if (row->cause == CAUSE_OVERRUN)
        row->diagnosis = STRAY_WRITE.name;
    if (!has_wrong_values(row->cause) || !call_count)
        return true;
    Inquiry inquiry = {.work_left = WORK_LIMIT};
    Text text = {0};
    bool ok = weight_store_open(&inquiry.store, &calls->layer, error) &&
              diagnose_values(&inquiry, spec, calls, call_count, row, &text, error);
    if (ok && text.length) {
        const char *message = text.failed ? NULL : arena_printf(arena, "%.*s", (int)text.length - 1, text.data);
        row->message = message ? message : row->message;
        ok = message || FAIL_NO_MEMORY(error);
    }
    text_free(&text);
    weight_store_close(&inquiry.store);
    arena_free(&inquiry.arena);
    return ok;
}
