#include "base/files.h"
#include "base/numeric.h"
#include "base/process/process.h"
#include "harness/cli/console.h"
#include "harness/cli/identity.h"
#include "harness/run/generated.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_resuming(const Run *run) {
    return run_writer_earlier(run->writer)->environment.count > 0;
}

static bool record_facts(Run *run, Error *error) {
    const struct {
        const char *key, *flags, *value;
    } facts[] = {
        {ENV_SELECTION, "the cases", digest_rows(run->rows, &run->arena)},
        {ENV_SHARD, "--shard", run->shard.count ? arena_printf(&run->arena, "%d", run->shard.number) : NULL},
        {ENV_SHARDS, "--shard", run->shard.count ? arena_printf(&run->arena, "%d", run->shard.count) : NULL},
        {ENV_PINS, "--pin", run->generation.pins},
        {ENV_LABEL, "--label", run->label},
        {ENV_RECIPE, "--recipe", run->recipe_text},
    };
    if (run->arena.failed)
        return FAIL_NO_MEMORY(error);
    for (size_t i = 0; i < COUNT_OF(facts); i++) {
        const char *value = facts[i].value ? facts[i].value : "";
        const char *earlier = run_folder_fact(run_writer_earlier(run->writer), facts[i].key);
        if (is_resuming(run) && strcmp(earlier, value) != 0)
            return FAIL(error, "cannot resume %s: %s must be as when it began (%s was '%s' and is '%s')", run->folder,
                        facts[i].flags, facts[i].key, earlier, value);
        if (*value)
            environment_set(run_writer_environment(run->writer), "", "", facts[i].key, value);
    }
    return true;
}

/* How many folders down from its baseline the run is written, or 0 if it lies elsewhere. */
static int depth_in_baseline(const Run *run) {
    char baseline[PATH_MAX], folder[PATH_MAX];
    if (!run->baseline || !realpath(run->baseline, baseline) || !realpath(run->folder, folder))
        return 0;
    size_t length = strlen(baseline);
    int depth = 0;
    if (strncmp(folder, baseline, length) == 0 && folder[length] == '/')
        for (const char *at = folder + length; *at; at++)
            depth += *at == '/';
    return depth;
}

/* Unlike the facts above, these may change when the run is resumed. */
static void record_choices(Run *run) {
    Environment *environment = run_writer_environment(run->writer);
    environment_set(environment, "", "", ENV_ALLOW_UNSUPPORTED, run->allow_unsupported ? "yes" : "no");
    environment_set(environment, "", "", ENV_SUBJECTS, run->selection->by_default ? "default" : "named");
    char text[16];
    int depth = depth_in_baseline(run);
    snprintf(text, sizeof text, "%d", depth);
    if (depth)
        environment_set(environment, "", "", ENV_DEPTH_IN_BASELINE, text);
}

static bool keep_shard(Run *run, Error *error) {
    for (size_t i = 0; run->shard.count > 1 && i < run->rows->count; i++)
        if (!spec_list_add(&run->unsharded_rows, &run->rows->specs[i], error))
            return false;
    return shard_keep(run->shard, run->rows, error);
}

static const char *name_log(Run *run, size_t number, int job) {
    const char *kernel = run->selection->choices[number].kernel;
    const char *which = run->selection->count == 1 ? ""
                                                   : arena_printf(&run->arena, "-%zu%s%s", number + 1,
                                                                  kernel ? "-" : "", kernel ? path_name(kernel) : "");
    const char *copy = job ? arena_printf(&run->arena, "-job%d", job + 1) : "";
    return which && copy ? arena_printf(&run->arena, "%s/subject%s%s.log", run->folder, which, copy) : NULL;
}

/* All but the first start when their job first needs them. */
static bool create_copies(Run *run, size_t number, Error *error) {
    RunSubject *subject = &run->subjects[number];
    SubjectOptions options = subject->choice->options;
    for (options.job = 0; options.job < run->jobs; options.job++) {
        SubjectCopy *copy = &subject->copies[options.job];
        copy->log_path = options.log_path = name_log(run, number, options.job);
        if (!(copy->subject = subject_create(&options, error)))
            return false;
    }
    subject->subject = subject->copies->subject;
    return true;
}

bool run_subject_is_named(const RunSubject *subject, const char *kernel, const char *arch) {
    return !subject->lost && strcmp(subject_name(subject->subject), kernel) == 0 &&
           strcmp(subject_arch(subject->subject), arch) == 0;
}

static bool start_subject(Run *run, size_t number, Error *error) {
    RunSubject *added = &run->subjects[number];
    *added = (RunSubject){.choice = &run->selection->choices[number]};
    run->subject_count++;
    if (!create_copies(run, number, error))
        return false;
    console_progress("starting %s", added->choice->flags);
    Error why;
    added->lost = interrupted() || !subject_start(added->subject, &why);
    if (added->lost && !interrupted())
        console_note("%s did not start: %s (see %s)", added->choice->flags, why.message, added->copies->log_path);
    for (size_t i = 0; i < number && !added->lost; i++)
        if (run_subject_is_named(&run->subjects[i], subject_name(added->subject), subject_arch(added->subject)))
            return FAIL(error,
                        "%s and %s are both '%s' on %s, so their rows could not be told apart; run them separately",
                        run->subjects[i].choice->flags, added->choice->flags, subject_name(added->subject),
                        subject_arch(added->subject));
    return true;
}

static bool start_subjects(Run *run, Error *error) {
    run->subjects = ARENA_NEW(&run->arena, RunSubject, run->selection->count);
    if (!run->subjects)
        return FAIL_NO_MEMORY(error);
    Environment *environment = run_writer_environment(run->writer);
    for (size_t i = 0; i < run->selection->count; i++) {
        if (!start_subject(run, i, error))
            return false;
        if (run->subjects[i].lost)
            continue;
        const Subject *subject = run->subjects[i].subject;
        environment_set_hello(environment, subject_name(subject), subject_arch(subject), subject_hello(subject));
        environment_set(environment, subject_name(subject), subject_arch(subject), ENV_SUBJECT,
                        run->subjects[i].choice->flags);
    }
    return !is_resuming(run) || run_check_resumable(run, error) || FAIL_WITHIN(error, "cannot resume %s", run->folder);
}

bool run_open(Run *run, Error *error) {
    pthread_mutex_init(&run->lock, NULL);
    pthread_mutex_lock(&run->lock);
    if (!run->folder && !make_run_folder(&run->folder, &run->arena, error))
        return false;
    run->writer = run_writer_open(run->folder, run->resume ? RUN_WRITER_RESUME : RUN_WRITER_NEW, error);
    run->first_job = (Job){run, run->writer ? layer_cache_create(error) : NULL, 0};
    if (!run->first_job.cache || !record_facts(run, error))
        return false;
    record_choices(run);
    return keep_shard(run, error) && start_subjects(run, error);
}

bool run_finish(Run *run, Error *error) {
    for (size_t i = 0; i < run->subject_count; i++) {
        Subject *subject = run->subjects[i].subject;
        subject_stop(subject);
        for (const SubjectCopy *copy = run->subjects[i].copies; copy < run->subjects[i].copies + run->jobs; copy++)
            if (*subject_bad_exit(copy->subject))
                environment_set(run_writer_environment(run->writer), subject_name(subject), subject_arch(subject),
                                ENV_BAD_EXIT, subject_bad_exit(copy->subject));
    }
    return run->complete = run_writer_finish(run->writer, error);
}

size_t run_live_subjects(const Run *run) {
    size_t count = 0;
    for (size_t i = 0; i < run->subject_count; i++)
        count += !run->subjects[i].lost;
    return count;
}

void run_close(Run *run) {
    console_end_progress();
    layer_cache_destroy(run->first_job.cache);
    for (size_t i = 0; i < run->subject_count; i++)
        for (int job = 0; job < run->jobs; job++) {
            subject_destroy(run->subjects[i].copies[job].subject);
            const char *log = run->subjects[i].copies[job].log_path;
            struct stat status;
            if ((run->subject_count > 1 || job) && log && stat(log, &status) == 0 && status.st_size == 0)
                unlink(log);
        }
    generated_close(run);
    run_writer_close(run->writer);
    spec_list_free(&run->unsharded_rows);
    key_index_free(&run->tried);
    arena_free(&run->arena);
}
