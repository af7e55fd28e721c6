#include "base/numeric.h"
#include "base/process/process.h"
#include "harness/cli/console.h"
#include "harness/run/run.h"

#include <omp.h>
#include <string.h>

bool job_try(Job *job, size_t number, const Spec *spec, TrialOptions options, Trial *trial, Error *error) {
    Run *run = job->run;
    RunSubject *subject = &run->subjects[number];
    Subject *copy = subject->copies[job->number].subject;
    options.recipe = run->recipe;
    options.label = run->label;
    options.strict = run->strict;
    run_show_progress(run, number, spec);
    pthread_mutex_unlock(&run->lock);
    bool ok = trial_run(job->cache, subject_respondent(copy), spec, &options, trial, error) ||
              FAIL_WITHIN(error, "case '%s'", spec->name);
    pthread_mutex_lock(&run->lock);
    if (interrupted())
        return FAIL(error, "interrupted");
    if (ok && trial->not_started) {
        subject->lost = true;
        console_note("%s did not start again: %s (see %s)", subject->choice->flags, trial->row.message,
                     subject->copies[job->number].log_path);
    }
    return ok && (subject->lost || run_subject_is_named(subject, subject_name(copy), subject_arch(copy)) ||
                  FAIL(error, "with --jobs, one copy of %s runs on %s and another on %s; show it GPUs of one kind",
                       subject_name(subject->subject), subject_arch(subject->subject), subject_arch(copy)));
}

typedef struct {
    Job job;
    bool (*work)(Job *job, Error *error);
    pthread_t thread;
    int threads;
    bool ok;
    Error error;
} Worker;

static void do_work(Worker *worker) {
    omp_set_num_threads(worker->threads);
    worker->ok = worker->work(&worker->job, &worker->error);
    worker->job.run->stopping |= !worker->ok;
}

static void *work_on_own_thread(void *argument) {
    Worker *worker = argument;
    Run *run = worker->job.run;
    pthread_mutex_lock(&run->lock);
    if ((worker->job.cache = layer_cache_create(&worker->error)))
        do_work(worker);
    pthread_mutex_unlock(&run->lock);
    layer_cache_destroy(worker->job.cache);
    for (size_t i = 0; i < run->subject_count; i++)
        subject_stop(run->subjects[i].copies[worker->job.number].subject);
    return NULL;
}

bool run_in_jobs(Run *run, bool (*work)(Job *job, Error *error), Error *error) {
    Worker workers[MOST_JOBS];
    int threads = omp_get_max_threads(), started = 1;
    workers[0] = (Worker){run->first_job, work, .threads = MAX(1, threads / run->jobs)};
    /* A job that gets no thread leaves its rows to the others. */
    for (; started < run->jobs; started++) {
        workers[started] = (Worker){{run, .number = started}, work, .threads = workers[0].threads};
        if (pthread_create(&workers[started].thread, NULL, work_on_own_thread, &workers[started]) != 0)
            break;
    }
    do_work(workers);
    omp_set_num_threads(threads);
    pthread_mutex_unlock(&run->lock);
    for (int i = 1; i < started; i++)
        pthread_join(workers[i].thread, NULL);
    pthread_mutex_lock(&run->lock);
    for (int i = 0; i < started; i++)
        if (!workers[i].ok)
            return FAIL(error, "%s", workers[i].error.message);
    return true;
}
