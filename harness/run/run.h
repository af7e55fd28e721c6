/* One run of subjects over rows, from its folder to its exit status. The parts are setup.c (the folder,
 * its facts and the subjects), resume.c, rows.c (the trials), jobs.c, generated.h, fuzz.c and summary.c. */
#pragma once

#include "harness/selection/selection.h"
#include "harness/selection/shard.h"
#include "harness/trial/trial.h"
#include "reports/compare/decision.h"
#include "reports/store/run_writer.h"

#include <pthread.h>

enum { MOST_JOBS = 48 }; /* OpenBLAS has a limit on callers */

typedef struct {
    Subject *subject;
    const char *log_path;
} SubjectCopy;

typedef struct {
    const SubjectChoice *choice;
    SubjectCopy copies[MOST_JOBS]; /* by job */
    Subject *subject;              /* the first, which speaks for them all */
    bool lost;                     /* it would not start, or start again, so it has no verdict on its remaining rows */
    bool judged;                   /* on some row */
} RunSubject;

/* One thread's share of a run. It holds the run's lock at all times but in a trial. */
typedef struct {
    struct Run *run;
    LayerCache *cache;
    int number;
} Job;

/* Set the first group of fields and zero the rest. */
typedef struct Run {
    const SubjectSelection *selection;
    SpecList *rows; /* in the order of select_rows; run_open drops other shards' rows */
    Generation generation;
    Shard shard;
    int jobs;
    const char *folder; /* NULL: a new one under moecheck-runs */
    bool resume, allow_unsupported, strict, fuzzing;
    const char *label, *recipe_text, *baseline; /* may be NULL */
    const Recipe *recipe;
    const char *replay_flags; /* what a replay needs besides subject and case, each after a space */

    RunSubject *subjects;
    size_t subject_count;
    RunWriter *writer;
    pthread_mutex_t lock;
    Job first_job;
    SpecList unsharded_rows; /* empty unless there are other shards */
    size_t judged, failed;   /* rows, for the progress line */
    KeyIndex tried;          /* so that a subject is given each spec once */
    size_t rows_begun, rows_for_others;
    struct Generated *generated, *next_design;
    size_t generated_rows, next_generated_row;
    bool stopping; /* a job has failed */
    bool complete;
    Arena arena;
} Run;

/* Locks the folder, starts the subjects and, when resuming, checks that nothing has changed. A subject that does not
 * start is no error. Close the run in either case. */
bool run_open(Run *run, Error *error);
/* Stops the subjects and unlocks the folder. */
void run_close(Run *run);
size_t run_live_subjects(const Run *run);
bool run_subject_is_named(const RunSubject *subject, const char *kernel, const char *arch);
/* Stops the subjects, notes how they ended, and marks the folder complete. */
bool run_finish(Run *run, Error *error);

/* Refuses to go on with a run whose subjects are not as they were, by what they say or by what they do. */
bool run_check_resumable(Run *run, Error *error);
/* Whether the row is one for that subject. */
bool run_offers(const Run *run, size_t subject, const Spec *spec);
/* The key of the row that a subject would give. */
ResultRow run_row_name(const Run *run, size_t subject, const Spec *spec, Text *storage);

/* These return false if moecheck itself failed or was interrupted. */
bool run_rows(Run *run, Error *error);
/* Calls `work` on each job's thread, and waits for them all. */
bool run_in_jobs(Run *run, bool (*work)(Job *job, Error *error), Error *error);
/* A trial on the job's copy of a subject, with the run's own options. A subject that does not start is lost. */
bool job_try(Job *job, size_t subject, const Spec *spec, TrialOptions options, Trial *trial, Error *error);
/* A row is due unless this run has begun it, or the one that it resumes has it. */
typedef struct {
    bool is_due;
    const ResultRow *earlier;
} RowClaim;
bool run_claim_row(Run *run, size_t subject, const Spec *spec, RowClaim *claim, Error *error);
bool run_record(Run *run, size_t subject, const ResultRow *row, Error *error);
/* A random case, which a subject may decline; *taken is set if one did not. */
bool run_optional_row(Run *run, const Spec *spec, bool *taken, Error *error);
/* Draws cases from `seed` on, in the formats that pass the filter, until the time is up. */
bool run_fuzz(Run *run, const FormatFilter *filter, uint64_t seed, double seconds, Error *error);

void run_show_progress(const Run *run, size_t subject, const Spec *spec);
/* The table, then each finding with the command that replays it, unless a comparison is going to list failures. */
void run_print_findings(const Run *run, const Decision *decision);
void run_print_conclusion(const Run *run, const Decision *decision);
