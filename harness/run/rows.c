#include "base/names.h"
#include "base/process/process.h"
#include "harness/cli/console.h"
#include "harness/judge/tally.h"
#include "harness/run/generated.h"
#include "harness/subject/kernels.h"

#include <string.h>

/* A layer of this many weights is held by one subject at a time. */
static const double LARGE_LAYER_WEIGHTS = 5e8;

/* A default kernel's refusal, which is written only if no other kernel takes the row. */
typedef struct {
    size_t subject, row;
    Trial trial;
} Refusal;

/* Rows that share a layer. */
typedef struct {
    const Spec *specs;
    size_t count;
    bool optional;
    bool *taken; /* by row: whether some subject did not decline it */
    Refusal *refusals;
    size_t refusal_count;
    Arena arena;
} Group;

static bool is_meant_for(const Run *run, const SubjectChoice *choice, const Spec *spec) {
    if (*spec->kernel)
        return choice->built_in ? names_equal(choice->kernel, spec->kernel) : !expected_cause(spec);
    if (!run->selection->by_default)
        return true;
    return kernel_is_default(choice->kernel) && formats_may_suit(choice->formats, spec);
}

static bool is_meant_for_any(const Run *run, const Spec *spec) {
    for (size_t i = 0; i < run->subject_count; i++)
        if (is_meant_for(run, run->subjects[i].choice, spec))
            return true;
    return false;
}

/* A row that suits no default kernel goes to the first, whose refusal says why. */
bool run_offers(const Run *run, size_t subject, const Spec *spec) {
    return is_meant_for(run, run->subjects[subject].choice, spec) ||
           (subject == 0 && !*spec->kernel && !is_meant_for_any(run, spec));
}

static void count_row(Run *run, size_t subject, const ResultRow *row) {
    run->subjects[subject].judged |= row_is_judged(row);
    run->judged += row_is_judged(row);
    run->failed += row->verdict == VERDICT_FAIL && !row->expect;
}

bool run_record(Run *run, size_t subject, const ResultRow *row, Error *error) {
    count_row(run, subject, row);
    return run_writer_add(run->writer, row, error);
}

static bool record(Run *run, Group *group, size_t row, size_t subject, Trial *trial, Error *error) {
    trial->row.optional = group->optional;
    group->taken[row] |= trial->row.verdict != VERDICT_UNSUPPORTED;
    return run_record(run, subject, &trial->row, error);
}

/* Takes over the trial. */
static bool postpone(Group *group, Refusal refusal, Error *error) {
    Refusal *refusals = arena_grow(&group->arena, group->refusals, group->refusal_count, sizeof refusal);
    if (!refusals) {
        trial_free(&refusal.trial);
        return FAIL_NO_MEMORY(error);
    }
    group->refusals = refusals;
    refusals[group->refusal_count++] = refusal;
    return true;
}

void run_show_progress(const Run *run, size_t subject, const Spec *spec) {
    char position[64] = "fuzzing";
    size_t rows = run->rows->count + run->generated_rows;
    if (!run->fuzzing || run->rows_begun < rows)
        snprintf(position, sizeof position, "row %zu of %zu", run->rows_begun, rows);
    console_progress("%s, %zu judged, %zu failed: %s, %s", position, run->judged, run->failed,
                     subject_name(run->subjects[subject].subject), spec->name);
}

static bool try_row(Job *job, Group *group, size_t row, size_t number, Error *error) {
    Run *run = job->run;
    Trial trial = {0};
    bool ok = job_try(job, number, &group->specs[row], (TrialOptions){0}, &trial, error);
    if (ok && trial.row.verdict == VERDICT_UNSUPPORTED && (run->selection->by_default || group->optional))
        return postpone(group, (Refusal){number, row, trial}, error);
    ok = ok && (trial.not_started || record(run, group, row, number, &trial, error));
    trial_free(&trial);
    return ok;
}

ResultRow run_row_name(const Run *run, size_t subject, const Spec *spec, Text *storage) {
    storage->length = 0;
    spec_format(spec, storage);
    return (ResultRow){.kernel = subject_name(run->subjects[subject].subject),
                       .arch = subject_arch(run->subjects[subject].subject),
                       .label = run->label ? run->label : "",
                       .spec = text_string(storage)};
}

bool run_claim_row(Run *run, size_t subject, const Spec *spec, RowClaim *claim, Error *error) {
    Text text = {0}, key = {0};
    ResultRow wanted = run_row_name(run, subject, spec, &text);
    row_key(&wanted, &key);
    bool repeated = key_index_find(&run->tried, text_string(&key)) != KEY_ABSENT;
    key_index_add(&run->tried, text_string(&key), 0);
    claim->earlier = repeated ? NULL : run_writer_find_earlier(run->writer, &wanted);
    claim->is_due = !repeated && !claim->earlier;
    if (claim->earlier)
        count_row(run, subject, claim->earlier);
    bool ok = !(text.failed || key.failed || run->tried.failed) || FAIL_NO_MEMORY(error);
    text_free(&text);
    text_free(&key);
    return ok;
}

static bool offer_row(Job *job, Group *group, size_t row, size_t number, Error *error) {
    RowClaim claim;
    if (job->run->subjects[number].lost || !run_offers(job->run, number, &group->specs[row]))
        return true;
    if (!run_claim_row(job->run, number, &group->specs[row], &claim, error))
        return false;
    group->taken[row] |= claim.earlier && claim.earlier->verdict != VERDICT_UNSUPPORTED;
    return !claim.is_due || try_row(job, group, row, number, error);
}

static bool is_large(const Spec *spec) {
    Layer layer;
    return spec->reduce == REDUCE_NONE && !*spec->unsupported && spec_layer_shape(spec, &layer) &&
           3.0 * layer.experts * layer.hidden * layer.intermediate > LARGE_LAYER_WEIGHTS;
}

/* Row by row, the reference is computed once for all subjects. With a large layer memory matters more. */
static bool offer_rows(Job *job, Group *group, Error *error) {
    const Run *run = job->run;
    bool one_at_a_time = run->subject_count > 1 && is_large(group->specs);
    for (size_t step = 0; step < group->count * run->subject_count; step++) {
        size_t row = one_at_a_time ? step % group->count : step / run->subject_count;
        size_t subject = one_at_a_time ? step / group->count : step % run->subject_count;
        if (!offer_row(job, group, row, subject, error))
            return false;
        if (one_at_a_time && row + 1 == group->count)
            subject_stop(run->subjects[subject].copies[job->number].subject);
    }
    return true;
}

static bool run_group(Job *job, Group *group, Error *error) {
    bool ok = (group->taken || FAIL_NO_MEMORY(error)) && offer_rows(job, group, error);
    for (size_t i = 0; i < group->refusal_count; i++) {
        Refusal *refusal = &group->refusals[i];
        if (ok && !group->taken[refusal->row] && !group->optional)
            ok = record(job->run, group, refusal->row, refusal->subject, &refusal->trial, error);
        trial_free(&refusal->trial);
    }
    arena_free(&group->arena);
    return ok;
}

/* A subject that has declined this shard's rows is not idle if it takes any of the others'. */
static bool try_other_shards(Run *run, size_t number, Error *error) {
    Subject *subject = run->subjects[number].subject;
    bool ok = true, taken = false;
    for (size_t i = 0; ok && !taken && !interrupted() && i < run->unsharded_rows.count; i++) {
        const Spec *spec = &run->unsharded_rows.specs[i];
        if (!run_offers(run, number, spec))
            continue;
        Trial trial = {0};
        ok = trial_run(run->first_job.cache, subject_respondent(subject), spec, &(TrialOptions){.skip_diagnosis = true},
                       &trial, error);
        taken = !trial.not_started && trial.row.verdict != VERDICT_UNSUPPORTED;
        trial_free(&trial);
    }
    if (ok && taken)
        environment_set(run_writer_environment(run->writer), subject_name(subject), subject_arch(subject),
                        ENV_TAKES_OTHER_SHARDS, "yes");
    return ok && (!interrupted() || FAIL(error, "interrupted"));
}

static bool work(Job *job, Error *error) {
    Run *run = job->run;
    const SpecList *rows = run->rows;
    while (run->rows_begun < rows->count && !run->stopping) {
        Group group = {.specs = &rows->specs[run->rows_begun], .count = 1};
        while (run->rows_begun + group.count < rows->count &&
               workload_same_layer(group.specs, group.specs + group.count))
            group.count++;
        run->rows_begun += group.count;
        for (size_t i = 0; i < group.count; i++)
            run->rows_for_others += *group.specs[i].kernel && !is_meant_for_any(run, &group.specs[i]);
        group.taken = ARENA_NEW(&group.arena, bool, group.count);
        if (!run_group(job, &group, error))
            return false;
    }
    return generated_run(job, error);
}

bool run_rows(Run *run, Error *error) {
    if (!generated_open(run, error) || !run_in_jobs(run, work, error))
        return false;
    for (size_t i = 0; i < run->subject_count && run->judged && !run->selection->by_default; i++)
        if (!run->subjects[i].judged && !run->subjects[i].lost && !try_other_shards(run, i, error))
            return false;
    return true;
}

bool run_optional_row(Run *run, const Spec *spec, bool *taken, Error *error) {
    return run_group(&run->first_job, &(Group){.specs = spec, .count = 1, .optional = true, .taken = taken}, error);
}
