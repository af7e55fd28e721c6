#include "base/process/process.h"
#include "harness/cli/console.h"
#include "harness/judge/tally.h"
#include "harness/run/run.h"
#include "reports/compare/degradation.h"
#include "reports/render/row_words.h"

#include <string.h>

/* A requeued job may get another node, or another of its GPUs. */
static bool may_change(const char *key) {
    return strcasestr(key, "visible_devices") || strcasestr(key, "host");
}

static bool check_hellos(const Run *run, Error *error) {
    const Environment *earlier = &run_writer_earlier(run->writer)->environment;
    for (const EnvEntry *entry = earlier->entries; entry && entry < earlier->entries + earlier->count; entry++) {
        if (!*entry->kernel)
            continue;
        const RunSubject *subject = run->subjects, *end = subject + run->subject_count;
        while (subject < end && !run_subject_is_named(subject, entry->kernel, entry->arch))
            subject++;
        if (subject == end && run_live_subjects(run) < run->subject_count)
            continue;
        if (subject == end)
            return FAIL(error, "it began with %s on %s, which is not among the subjects now", entry->kernel,
                        entry->arch);
        const char *now = environment_get(run_writer_environment(run->writer), entry->kernel, entry->arch, entry->key);
        if (strcmp(now, entry->value) != 0 && !may_change(entry->key))
            return FAIL(error, "%s's %s was '%.300s' and is '%.300s'", entry->kernel, entry->key, entry->value, now);
    }
    return true;
}

/* A stored failure that does not come back stands, since it may be a race. */
static bool still_holds(const ResultRow *stored, const ResultRow *now, Text *why) {
    if (stored->verdict == VERDICT_FAIL && now->verdict == VERDICT_PASS)
        return true;
    if (stored->verdict != now->verdict || !row_has_cause(now, stored->cause)) {
        text_printf(why, "it was %s, and is now ",
                    stored->cause ? CAUSE_NAMES[stored->cause] : VERDICT_NAMES[stored->verdict]);
        describe_outcome(now, why);
        return false;
    }
    return stored->verdict == VERDICT_FAIL ? !failure_has_grown(stored, now, why)
                                           : stored->verdict != VERDICT_PASS || !row_is_degraded(stored, now, why);
}

static bool judge_again(Run *run, RunSubject *subject, const Spec *spec, const ResultRow *stored, Error *error) {
    console_progress("checking that %s is as it was: %s", stored->kernel, spec->name);
    Trial trial = {0};
    Text name = {0}, why = {0};
    bool ok = trial_run(run->first_job.cache, subject_respondent(subject->subject), spec,
                        &(TrialOptions){.recipe = run->recipe}, &trial, error);
    subject->lost = ok && (trial.not_started || interrupted());
    if (ok && !subject->lost && !still_holds(stored, &trial.row, &why)) {
        describe_case(stored, &name);
        ok = FAIL(error, "%s has changed since, so choose another folder with --out. On %.200s: %s", stored->kernel,
                  text_string(&name), text_string(&why));
    }
    text_free(&name);
    text_free(&why);
    trial_free(&trial);
    return ok;
}

/* With no row left to judge, every one is judged again. Otherwise one of each kind is: the rest of the run will put the
 * subject to the test, and a job that is stopped often must still get ahead. */
static bool is_due(const Run *run, size_t subject, const Spec *spec, const ResultRow *stored, KeyIndex *kinds) {
    char kind[128];
    snprintf(kind, sizeof kind, "%zu %d %d %s %s %d", subject, stored->verdict, spec->operation, spec->weights->name,
             spec->activations->name, spec->reduce);
    bool is_first = key_index_find(kinds, kind) == KEY_ABSENT;
    key_index_add(kinds, kind, 0);
    return is_first || run_writer_earlier(run->writer)->state == RUN_COMPLETE;
}

/* A rebuilt kernel says the same hello, so only its outputs can show that it is another. */
static bool check_rows(Run *run, Error *error) {
    KeyIndex kinds = {0};
    Text text = {0};
    bool ok = true;
    for (const Spec *spec = run->rows->specs; ok && spec < run->rows->specs + run->rows->count; spec++)
        for (size_t i = 0; ok && i < run->subject_count; i++) {
            if (run->subjects[i].lost || !run_offers(run, i, spec))
                continue;
            ResultRow name = run_row_name(run, i, spec, &text), *stored = run_writer_find_earlier(run->writer, &name);
            if (!stored)
                continue;
            /* The case file may expect something else by now, and the first release stored neither. */
            stored->expect = expected_cause(spec);
            stored->for_kernel = spec->kernel;
            ok = !is_due(run, i, spec, stored, &kinds) || judge_again(run, &run->subjects[i], spec, stored, error);
        }
    ok = ok && (!text.failed || FAIL_NO_MEMORY(error));
    key_index_free(&kinds);
    text_free(&text);
    return ok;
}

/* These are not yet planned, so their cases come from what is stored. */
static bool check_generated_rows(Run *run, Error *error) {
    const RunFolder *earlier = run_writer_earlier(run->writer);
    KeyIndex kinds = {0};
    bool ok = true;
    for (const ResultRow *stored = earlier->rows; ok && stored && stored < earlier->rows + earlier->count; stored++)
        for (size_t i = 0; ok && stored->optional && i < run->subject_count; i++) {
            SpecList list = {0};
            if (run_subject_is_named(&run->subjects[i], stored->kernel, stored->arch))
                ok = spec_list_parse(&list, stored->spec, 0, error) &&
                     (!is_due(run, i, list.specs, stored, &kinds) ||
                      judge_again(run, &run->subjects[i], list.specs, stored, error));
            spec_list_free(&list);
        }
    key_index_free(&kinds);
    return ok;
}

bool run_check_resumable(Run *run, Error *error) {
    return check_hellos(run, error) && check_rows(run, error) && check_generated_rows(run, error);
}
