#include "harness/scores/fault_scores.h"

#include "base/paths.h"
#include "base/process/process.h"
#include "cases/suites.h"
#include "harness/cli/console.h"
#include "harness/selection/selection.h"
#include "kernels/faults/classes.h"

static bool add_example(SpecList *cases, const FaultClass *kind, uint64_t seed, Error *error) {
    static const char *const DEFAULTS[] = {"hidden=256", "intermediate=256", "experts=4", "top_k=2", "data=normal"};
    const char *example = kind->example ? kind->example : "";
    Text text = {0};
    text_printf(&text, "name=%s,weights=%s,activations=%s%s%s", kind->name, fault_weights(kind)->name,
                fault_activations(kind)->name, *example ? "," : "", example);
    for (size_t i = 0; i < COUNT_OF(DEFAULTS); i++)
        if (!memmem(example, strlen(example), DEFAULTS[i], strcspn(DEFAULTS[i], "=") + 1))
            text_printf(&text, ",%s", DEFAULTS[i]);
    bool ok = text.failed ? FAIL_NO_MEMORY(error) : spec_list_parse(cases, text_string(&text), seed, error);
    text_free(&text);
    return ok;
}

bool scorer_open(Scorer *scorer, uint64_t seed, Error *error) {
    if (!kernels_list(&scorer->kernels, &scorer->arena, error) || !(scorer->cache = layer_cache_create(error)))
        return false;
    if (!scorer->quick)
        return suite_read(&scorer->cases, "gate", seed, error) && suite_read(&scorer->cases, "limits", seed, error) &&
               select_rows(&scorer->cases, &scorer->rows, error);
    for (int i = 0; i < FAULT_CLASS_COUNT; i++)
        if (!add_example(&scorer->cases, FAULT_CLASSES[i], seed, error) ||
            !spec_list_add_rows(&scorer->rows, &scorer->cases.specs[i], error))
            return false;
    return true;
}

static bool is_for(const Scorer *scorer, const FaultClass *kind, const Spec *spec) {
    if (scorer->quick)
        return strcmp(spec->name, kind->name) == 0;
    return spec->operation == OPERATION_MOE && (spec->reduce != REDUCE_NONE) == (kind == &ALLREDUCE_RANGE) &&
           spec->weights == fault_weights(kind) && spec->activations == fault_activations(kind);
}

static void observe(void *context, const CallRecord *call, const uint16_t *expected) {
    *(unsigned *)context |= tolerances_rejecting(call->y, expected, (size_t)call->batch.tokens * call->layer.hidden);
}

static void count_row(Score *score, const FaultClass *kind, const ResultRow *row, unsigned rejecting) {
    bool failed = row->verdict == VERDICT_FAIL, named = kind && strcmp(row->diagnosis, kind->name) == 0;
    if (failed && !score->failed)
        snprintf(score->first_failure, sizeof score->first_failure, "%s", row->case_name);
    score->judged += row->verdict != VERDICT_UNSUPPORTED;
    score->failed += failed;
    score->named += named;
    score->misnamed += !named && *row->diagnosis;
    for (int tolerance = 0; tolerance < TOLERANCE_COUNT; tolerance++)
        score->rejected[tolerance] += (int)(rejecting >> tolerance & 1);
    score->seconds += row->seconds;
    if (failed && !named && (!kind || *row->diagnosis)) {
        console_note("%s, on %s:", kind ? kind->name : "a right kernel", row->spec);
        console_note("  %s", row->message);
    }
}

/* One process at a time, replaced when a row needs another kernel. */
typedef struct {
    const FaultClass *kind; /* NULL for a right kernel */
    const Kernel *kernel;
    Subject *subject;
} Contestant;

static void dismiss(Contestant *contestant) {
    if (contestant->subject)
        subject_destroy(contestant->subject);
    contestant->subject = NULL;
}

static bool engage(Scorer *scorer, Contestant *contestant, const Spec *spec, Error *error) {
    const Kernel *kernel = scorer->kernels.kernels, *end = kernel + scorer->kernels.count;
    while (kernel < end && (kernel->adapter || !formats_may_suit(kernel->formats, spec)))
        kernel++;
    if (kernel == end)
        return FAIL(error, "no built-in kernel takes the case %s", spec->name);
    if (kernel == contestant->kernel)
        return true;
    dismiss(contestant);
    const FaultClass *kind = contestant->kind;
    const char *program =
        kind ? paths_program(&scorer->arena, "moecheck-faulty") : device_program(&scorer->arena, DEVICE_HOST);
    Text command = {0};
    text_append_shell_word(&command, program ? program : "");
    text_printf(&command, " %s %s", kernel->name, kind ? kind->name : "");
    SubjectOptions options = scorer->timeouts;
    options.command = command.failed ? NULL : arena_strdup(&scorer->arena, text_string(&command));
    text_free(&command);
    contestant->kernel = kernel;
    return (options.command || FAIL_NO_MEMORY(error)) && (contestant->subject = subject_create(&options, error));
}

static bool score_row(Scorer *scorer, Contestant *contestant, const Spec *spec, Score *score, Error *error) {
    const FaultClass *kind = contestant->kind;
    console_progress("%s: %s, %s", kind ? kind->name : "right kernels", spec->name, DATA_FAMILY_NAMES[spec->data]);
    unsigned rejecting = 0;
    TrialOptions options = {.observe = observe, .observer_context = &rejecting};
    Trial trial = {0};
    bool ok = engage(scorer, contestant, spec, error) &&
              trial_run(scorer->cache, subject_respondent(contestant->subject), spec, &options, &trial, error) &&
              (!interrupted() || FAIL(error, "interrupted")) &&
              (!trial.not_started || FAIL(error, "%s", trial.row.message));
    if (ok)
        count_row(score, kind, &trial.row, rejecting);
    trial_free(&trial);
    return ok;
}

static bool score_rows(Scorer *scorer, const FaultClass *kind, const FaultClass *const *kinds, Score *score,
                       Error *error) {
    *score = (Score){0};
    Contestant contestant = {.kind = kind};
    bool ok = true;
    for (size_t i = 0; ok && i < scorer->rows.count; i++) {
        const Spec *spec = &scorer->rows.specs[i];
        /* The quick form spares the right kernel the 4 GiB that it would need here. */
        bool wanted = false, spared = !kind && scorer->quick && is_for(scorer, &OFFSET_WRAP_32, spec);
        for (const FaultClass *const *other = kinds; *other && !wanted; other++)
            wanted = is_for(scorer, *other, spec);
        ok = !wanted || spared || score_row(scorer, &contestant, spec, score, error);
    }
    dismiss(&contestant);
    console_end_progress();
    return ok;
}

bool score_fault(Scorer *scorer, const FaultClass *kind, Score *score, Error *error) {
    return score_rows(scorer, kind, (const FaultClass *const[]){kind, NULL}, score, error);
}

bool score_right_kernels(Scorer *scorer, const FaultClass *const *kinds, Score *score, Error *error) {
    return score_rows(scorer, NULL, kinds, score, error);
}

void scorer_close(Scorer *scorer) {
    if (scorer->cache)
        layer_cache_destroy(scorer->cache);
    spec_list_free(&scorer->rows);
    spec_list_free(&scorer->cases);
    arena_free(&scorer->arena);
}
