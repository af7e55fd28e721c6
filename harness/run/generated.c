#include "harness/run/generated.h"

#include "harness/cli/console.h"
#include "harness/subject/kernels.h"
#include "ref/layer/features.h"

#include <stdlib.h>
#include <string.h>

static bool is_real_gpu(const char *arch) {
    return (strncmp(arch, "gfx", 3) == 0 || strncmp(arch, "sm_", 3) == 0) && !strstr(arch, "-emu");
}

/* What can be told without asking the subject. */
static bool may_take(const Run *run, const RunSubject *subject, const Spec *formats) {
    Spec plainest = *formats;
    spec_set_operation(&plainest, formats->operation);
    if (plainest.weights != formats->weights || plainest.activations != formats->activations ||
        (formats->operation == OPERATION_QUANTIZE &&
         (!format_is_scaled(formats->activations) || formats->activations == ACTIVATIONS_AUTO)))
        return false;
    Text features = {0};
    layer_features(&(Layer){.operation = formats->operation,
                            .weights = formats->weights,
                            .activations = formats->activations,
                            .glu = GLU_SWIGLU},
                   &features);
    bool has_features = subject_has_features(subject->subject, text_string(&features), &(Error){""});
    text_free(&features);
    return has_features && format_filter_keeps(&run->generation.formats, formats) &&
           formats_may_suit(subject->choice->formats, formats) &&
           (!run->selection->by_default || kernel_is_default(subject->choice->kernel));
}

static bool is_in_shard(const Run *run, size_t row) {
    return !run->shard.count || row % (size_t)run->shard.count == (size_t)run->shard.number - 1;
}

/* Sets *kept if the subject takes the formats. */
static bool make_design(Run *run, Generated *generated, bool *kept, Error *error) {
    const RunSubject *subject = &run->subjects[generated->subject];
    const FormatFilter *filter = &run->generation.formats;
    Design *design = &generated->design;
    Error why;
    if (!factors_read(&design->factors, error))
        return FAIL_WITHIN(error, "%s's hello", subject_name(subject->subject));
    if (!find_base(&run->first_job, generated, kept, &why, error))
        return false;
    if (!*kept && filter->weights && filter->activations && !subject->lost)
        console_note("%s gets no generated rows for %s weights and %s activations: %s", subject_name(subject->subject),
                     design->factors.weights->name, design->factors.activations->name, why.message);
    Budget budget = {run->generation.budget, is_real_gpu(subject_arch(subject->subject))};
    if (*kept && !design_make(design, budget, error))
        return false;
    for (size_t row = 0; row < design->row_count; row++)
        run->generated_rows += is_in_shard(run, row);
    return true;
}

static bool add_design(Run *run, size_t subject, const Spec *formats, Generated ***end, Error *error) {
    Generated *generated = calloc(1, sizeof *generated);
    if (!generated)
        return FAIL_NO_MEMORY(error);
    generated->subject = subject;
    generated->design.factors =
        (Factors){.operation = formats->operation,
                  .weights = formats->weights,
                  .activations = formats->activations,
                  .options = message_get(subject_hello(run->subjects[subject].subject), "options"),
                  .pins = run->generation.pins,
                  .seed = run->generation.seed};
    bool kept = false, ok = make_design(run, generated, &kept, error);
    if (ok && kept) {
        **end = generated;
        *end = &generated->next;
    } else {
        factors_free(&generated->design.factors);
        free(generated);
    }
    return ok;
}

bool generated_open(Run *run, Error *error) {
    Generated **end = &run->generated;
    for (size_t i = 0; run->generation.budget && i < run->subject_count; i++)
        for (Spec formats = {.operation = run->generation.operation, .weights = WEIGHT_FORMATS}; formats.weights->name;
             formats.weights++)
            for (formats.activations = ACTIVATION_FORMATS; formats.activations->name; formats.activations++)
                if (!run->subjects[i].lost && may_take(run, &run->subjects[i], &formats) &&
                    !add_design(run, i, &formats, &end, error))
                    return false;
    run->next_design = run->generated;
    return true;
}

void generated_close(Run *run) {
    for (Generated *generated; (generated = run->generated); free(generated)) {
        run->generated = generated->next;
        factors_free(&generated->design.factors);
    }
}

static const char *list_left_out(const Factors *factors, const ValueSet *whole, const ValueSet *kept, Arena *arena) {
    const char *list = "";
    for (int value = 0; list && value < factors->value_count; value++)
        if (whole->has[value] && !kept->has[value])
            list = arena_printf(arena, "%s%s%s", list, *list ? LIST_SEPARATOR : "", factors->values[value].text);
    return list;
}

/* Leaves the trial of a declined row for the caller to record. Any other is empty. */
static bool judge_row(Job *job, const Generated *generated, const Combination *row, const ValueSet *whole, Trial *trial,
                      Error *error) {
    Run *run = job->run;
    const Factors *factors = &generated->design.factors;
    SpecList list = {0};
    RowClaim claim = {0};
    bool ok = factors_make_case(factors, row, &list, error) &&
              run_claim_row(run, generated->subject, list.specs, &claim, error) &&
              (!claim.is_due || job_try(job, generated->subject, list.specs, (TrialOptions){0}, trial, error));
    spec_list_free(&list);
    if (!ok || !claim.is_due || trial->not_started) {
        trial_free(trial);
        return ok;
    }
    trial->row.optional = true;
    if (!(trial->row.left_out = list_left_out(factors, whole, &row->values, &trial->arena)))
        return FAIL_NO_MEMORY(error);
    if (trial->row.verdict == VERDICT_UNSUPPORTED)
        return true;
    ok = run_record(run, generated->subject, &trial->row, error);
    trial_free(trial);
    return ok;
}

/* NOLINTNEXTLINE(misc-no-recursion): once, for a stand-in that loads but whose calls are declined */
static bool judge_stand_ins(Job *job, Generated *generated, const Combination *declined, const ValueSet *whole,
                            Depth depth, Error *error) {
    StandIns found;
    bool ok = find_stand_ins(job, generated, declined, depth, &found, error);
    for (int i = 0; ok && i < found.count && !job->run->subjects[generated->subject].lost; i++) {
        Combination row = *declined;
        row.values = values_filled(&generated->design.factors, found.kept[i], &generated->base);
        Trial trial = {0};
        ok = judge_row(job, generated, &row, whole, &trial, error) &&
             (trial.row.verdict != VERDICT_UNSUPPORTED || depth == ASK_CALLS ||
              judge_stand_ins(job, generated, &row, whole, ASK_CALLS, error));
        trial_free(&trial);
    }
    return ok;
}

/* A refusal is recorded after its stand-ins, so that a resumed run that has it has them too. */
static bool judge_or_replace(Job *job, Generated *generated, Combination row, Error *error) {
    const Factors *factors = &generated->design.factors;
    ValueSet plain = factors_plain(factors);
    row.values = values_filled(factors, row.values, &plain);
    Trial trial = {0};
    bool loads = false, ok = judge_row(job, generated, &row, &row.values, &trial, error);
    if (ok && trial.row.verdict == VERDICT_UNSUPPORTED)
        ok = subject_takes(job, generated, &row, ASK_LOAD, &loads, &(Error){""}, error) &&
             judge_stand_ins(job, generated, &row, &row.values, loads ? ASK_CALLS : ASK_LOAD, error) &&
             (job->run->subjects[generated->subject].lost ||
              run_record(job->run, generated->subject, &trial.row, error));
    trial_free(&trial);
    return ok;
}

bool generated_run(Job *job, Error *error) {
    Run *run = job->run;
    for (Generated *generated; !run->stopping && (generated = run->next_design);) {
        size_t row = run->next_generated_row++;
        if (row >= generated->design.row_count) {
            run->next_design = generated->next;
            run->next_generated_row = 0;
        } else if (is_in_shard(run, row) && !run->subjects[generated->subject].lost) {
            run->rows_begun++;
            if (!judge_or_replace(job, generated, generated->design.rows[row], error))
                return false;
        }
    }
    return true;
}
