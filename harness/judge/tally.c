#include "harness/judge/tally.h"

#include "base/names.h"
#include "base/numeric.h"
#include "cases/workload.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>

enum { LONGEST_LIST = 2000 };

/* After a failed allocation the column stays a string; tally_finish reports the failure. */
static const char *keep(const Tally *tally, const char *text) {
    const char *copy = arena_strdup(tally->arena, text);
    return copy ? copy : "";
}

static const char *keep_text(const Tally *tally, Text *text) {
    tally->arena->failed |= text->failed;
    const char *copy = keep(tally, text_string(text));
    text_free(text);
    return copy;
}

Cause expected_cause(const Spec *spec) {
    int cause = names_find(CAUSE_NAMES, spec->expect);
    return cause < 0 ? CAUSE_NONE : (Cause)cause;
}

Tally tally_begin(ResultRow *row, const Spec *spec, Arena *arena) {
    Tally tally = {.row = row, .arena = arena};
    *row = row_blank();
    row->generator = GENERATOR_VERSION;
    row->verdict = VERDICT_INCONCLUSIVE;
    if (spec) {
        Text text = {0};
        spec_format(spec, &text);
        row->spec = keep_text(&tally, &text);
        row->case_name = keep(&tally, spec->name);
        row->model = keep(&tally, spec->model);
        row->data = DATA_FAMILY_NAMES[spec->data];
        row->rank = spec->rank;
        row->expect = expected_cause(spec);
        row->for_kernel = keep(&tally, spec->kernel);
    }
    return tally;
}

void tally_failure(Tally *tally, Cause cause, const char *format, ...) {
    ResultRow *row = tally->row;
    tally->causes |= 1U << cause;
    if (row->cause != CAUSE_NONE && row->cause <= cause)
        return;
    char message[sizeof(Error) + 200];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    make_printable(message);
    row->cause = cause;
    row->message = keep(tally, message);
}

void tally_list(Tally *tally, const char **column, const char *separator, const char *item) {
    size_t length = strlen(item), gap = strlen(separator);
    if (!length || strlen(*column) > LONGEST_LIST)
        return;
    for (const char *at = *column; at; at = (at = strstr(at, separator)) ? at + gap : NULL)
        if (strncmp(at, item, length) == 0 && (!at[length] || strncmp(at + length, separator, gap) == 0))
            return;
    Text text = {0};
    text_printf(&text, "%s%s%.*s", *column, **column ? separator : "", LONGEST_LIST, item);
    if (text.data)
        make_printable(text.data);
    *column = keep_text(tally, &text);
}

static void describe_drift(Drift drift, Text *text) {
    double percent = 100 * drift.size;
    switch (drift.kind) {
    case DRIFT_TOKEN_GAIN: text_printf(text, "token %d has a gain of %+.2f%%", drift.token, percent); break;
    case DRIFT_EXPERT_GAIN: text_printf(text, "expert %d has a gain of %+.2f%%", drift.place, percent); break;
    case DRIFT_CALL_GAIN: text_printf(text, "the output has a gain of %+.2f%%", percent); break;
    case DRIFT_ELEMENT:
        text_printf(text, "y[%d][%d] is further off than the rest of its token explains", drift.token, drift.place);
        break;
    case DRIFT_FORMAT:
        text_printf(text, "%.0f%% of its squared error is that of %s activations, which the case does not ask for",
                    percent, ACTIVATION_FORMATS[drift.place].name);
        break;
    default: text_printf(text, "token %d has %.2f%% RMS error, more than rounding explains", drift.token, percent);
    }
}

static void describe(Tally *tally, const Judgement *found, int number, int tokens) {
    Text drift = {0};
    describe_drift(found->drift, &drift);
    if (found->cause == CAUSE_DRIFT)
        tally_failure(tally, CAUSE_DRIFT, "Call %d (%d tokens) is inside the envelope, but %s.", number, tokens,
                      text_string(&drift));
    else
        tally_failure(tally, found->cause,
                      "Call %d (%d tokens) has %" PRId64
                      " elements %s, in %d tokens; the worst is token %d, column %d.",
                      number, tokens, found->non_finite ? found->non_finite : found->outside,
                      found->non_finite ? "that are not finite" : "outside the envelope", found->failed_tokens,
                      found->worst->token, found->worst->column);
    text_free(&drift);
}

static void keep_evidence(Tally *tally, const Judgement *judgement, int call_number) {
    ResultRow *row = tally->row;
    Mismatch *worst = arena_copy(tally->arena, judgement->worst, sizeof judgement->worst);
    for (int i = 0; worst && i < judgement->worst_count; i++)
        worst[i].call = call_number;
    row->mismatches = worst;
    row->mismatch_count = worst ? judgement->worst_count : 0;
    row->heat_map = arena_copy(tally->arena, &judgement->heat_map, sizeof judgement->heat_map);
}

static double coarseness(const Recipe *recipe) {
    Precision stages[] = {recipe->gemm1, recipe->gate, recipe->glu, recipe->gemm2, recipe->weighted, recipe->combine};
    double sum = 100 * recipe->class - recipe->bits;
    for (size_t i = 0; i < COUNT_OF(stages); i++)
        sum += 0x1p9 * precision_error(stages[i], ELEMENT_BF16) + (stages[i] == PRECISION_ANY);
    return sum;
}

void tally_judgement(Tally *tally, const Judgement *judgement, const CallRecord *call) {
    ResultRow *row = tally->row;
    Basis basis = judgement->recipe.class               ? BASIS_CLASS
                  : recipe_is_declared(&call->declared) ? BASIS_DECLARED
                                                        : BASIS_FOUND;
    row->basis = MAX(row->basis, basis);
    /* The figures stay those of the calls that the case lists, so that any two runs of it can be compared. */
    if (call->further && judgement->cause == CAUSE_NONE && !isnan(row->rms_error))
        return;
    row->elements += judgement->elements;
    row->outside += judgement->outside;
    row->rms_error = fmax(row->rms_error, judgement->rms_error);
    row->max_error = fmax(row->max_error, judgement->max_error);
    row->envelope = fmax(row->envelope, judgement->envelope);
    row->noise = fmax(row->noise, judgement->noise);
    if (isnan(row->gain) || fabs(judgement->gain) > fabs(row->gain))
        row->gain = judgement->gain;
    tally->tokens += call->further ? 0 : judgement->tokens;
    tally->conclusive_tokens += call->further ? 0 : judgement->conclusive_tokens;
    if (layer_has(&call->layer, STEPS_QUANTIZE))
        tally_list(tally, &row->activations, "+", call->layer.activations->name);
    if (!tally->has_recipe || coarseness(&judgement->recipe) > coarseness(&tally->recipe))
        tally->recipe = judgement->recipe;
    tally->has_recipe = true;
    if (judgement->worst_count && !row->heat_map)
        keep_evidence(tally, judgement, call->number);
    if (judgement->cause != CAUSE_NONE)
        describe(tally, judgement, call->number, call->batch.tokens);
}

bool tally_would_pass(const Tally *tally) {
    return tally->row->cause == CAUSE_NONE && tally->tokens > 0 && 10 * tally->conclusive_tokens >= 9 * tally->tokens;
}

bool tally_finish(Tally *tally, Error *error) {
    ResultRow *row = tally->row;
    Text text = {0};
    if (tally->has_recipe) {
        recipe_format(&tally->recipe, &text);
        row->recipe = keep_text(tally, &text);
    }
    for (int cause = CAUSE_NONE + 1; *row->findings && CAUSE_NAMES[cause]; cause++)
        if (tally->causes >> cause & 1 && cause != CAUSE_RACE && cause != CAUSE_OVERREAD)
            tally_list(tally, &row->findings, LIST_SEPARATOR, CAUSE_NAMES[cause]);
    if (row->cause != CAUSE_NONE) {
        row->verdict = VERDICT_FAIL;
    } else if (row->verdict != VERDICT_UNSUPPORTED) {
        bool conclusive = tally_would_pass(tally);
        row->verdict = conclusive ? VERDICT_PASS : VERDICT_INCONCLUSIVE;
        if (!conclusive && !*row->message) {
            text_printf(&text,
                        "Nothing is outside, but the envelope is narrow enough to tell in only %" PRId64 " of %" PRId64
                        " tokens.",
                        tally->conclusive_tokens, tally->tokens);
            row->message = keep_text(tally, &text);
        }
    }
    return !tally->arena->failed || FAIL_NO_MEMORY(error);
}
