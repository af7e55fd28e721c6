#include "harness/shrink/shrink.h"
#include "base/files.h"
#include "base/process/process.h"
#include "harness/cli/command.h"
#include "harness/cli/console.h"
#include "harness/selection/selection.h"
#include "harness/shrink/files.h"

#include <ctype.h>

typedef struct {
    const char *folder;
    SubjectSelection selection;
    SpecList cases, rows;
    Subject *subject;
    LayerCache *cache;
    Recipe recipe;
    TrialOptions options;
    Trial original;
    int tries;
    Arena arena;
} Job;

static bool try_row(Job *job, const Spec *spec, Trial *trial, Error *error) {
    console_progress("try %d: %d tokens, %d experts, %d x %d", ++job->tries, spec->tokens, spec->experts, spec->hidden,
                     spec->intermediate);
    trial_free(trial);
    if (!trial_run(job->cache, subject_respondent(job->subject), spec, &job->options, trial, error))
        return false;
    return interrupted() ? FAIL(error, "interrupted") : !trial->not_started || FAIL(error, "%s", trial->row.message);
}

static bool equal_but_for_numbers(const char *a, const char *b) {
    for (;; a++, b++) {
        while (isdigit((unsigned char)*a))
            a++;
        while (isdigit((unsigned char)*b))
            b++;
        if (*a != *b || !*a)
            return *a == *b;
    }
}

/* An `error` may be any exception, and a tiny shape easily raises another. */
static bool is_alike(const ResultRow *row, const ResultRow *original) {
    return row->verdict == VERDICT_FAIL && row->cause == original->cause &&
           (!*original->diagnosis || strcmp(row->diagnosis, original->diagnosis) == 0) &&
           (row->cause != CAUSE_ERROR || equal_but_for_numbers(row->message, original->message));
}

static bool fails_alike(void *context, const Spec *spec, bool *fails, Error *error) {
    Job *job = context;
    Trial trial = {0};
    bool ok = try_row(job, spec, &trial, error);
    *fails = ok && is_alike(&trial.row, &job->original.row);
    trial_free(&trial);
    return ok;
}

static bool read_arguments(Job *job, const Args *args, Error *error) {
    const char *recipe = args_text(args, "recipe");
    job->folder = args_has(args, "out") ? args_text(args, "out") : "moecheck-shrunk";
    job->options.recipe = recipe ? &job->recipe : NULL;
    if (recipe && !recipe_parse(&job->recipe, recipe, error))
        return FAIL_WITHIN(error, "--recipe");
    return select_one_subject(args, &job->selection, error) && select_cases(args, NULL, &job->cases, error) &&
           select_rows(&job->cases, &job->rows, error) && folder_create(job->folder, error);
}

static bool start(Job *job, Error *error) {
    SubjectOptions options = job->selection.choices[0].options;
    options.log_path = path_join(&job->arena, job->folder, "subject.log");
    interrupts_catch();
    return (job->subject = subject_create(&options, error)) && (job->cache = layer_cache_create(error));
}

static bool find_failure(Job *job, Spec *spec, Error *error) {
    for (size_t i = 0; i < job->rows.count; i++) {
        *spec = job->rows.specs[i];
        if (!try_row(job, spec, &job->original, error))
            return false;
        if (job->original.row.verdict == VERDICT_FAIL)
            return true;
    }
    if (job->rows.count && job->original.row.verdict == VERDICT_UNSUPPORTED)
        return FAIL(error, "there is no failure to shrink: %s", job->original.row.message);
    return FAIL(error, "there is no failure to shrink");
}

static void print_failure(const char *heading, const ResultRow *row) {
    console_end_progress();
    printf("%s: %s%s%s\n  ", heading, CAUSE_NAMES[row->cause], *row->diagnosis ? ", " : "", row->diagnosis);
    put_printable(row->message, stdout);
    printf("\n");
    fflush(stdout);
}

/* A race may need a few runs to show again. */
static bool save_result(Job *job, const Spec *spec, Trial *trial, Error *error) {
    enum { ATTEMPTS = 10 };
    job->options.skip_diagnosis = false;
    for (int attempt = 0; attempt < ATTEMPTS && trial->row.verdict != VERDICT_FAIL; attempt++)
        if (!try_row(job, spec, trial, error))
            return false;
    if (trial->row.verdict != VERDICT_FAIL)
        return FAIL(error, "the smallest case failed once, but not in %d more runs; try more repeats", ATTEMPTS);
    print_failure("shrunk", &trial->row);
    if (!shrink_save(job->folder, spec, trial, error))
        return false;
    printf("%d tries; saved in %s\n", job->tries, job->folder);
    return true;
}

static int shrink_failure(Job *job, Error *error) {
    Spec spec;
    if (!start(job, error) || !find_failure(job, &spec, error))
        return STATUS_NO_VERDICT;
    print_failure("original", &job->original.row);
    job->options.skip_diagnosis = !*job->original.row.diagnosis;
    Trial smallest = {0};
    bool ok = shrink_spec(&spec, (ShrinkTest){fails_alike, job}, error) && save_result(job, &spec, &smallest, error);
    trial_free(&smallest);
    console_end_progress();
    Text text = {0};
    spec_format(&spec, &text);
    put_printable(text_string(&text), stdout);
    printf("\n");
    text_free(&text);
    return ok ? STATUS_OK : STATUS_NO_VERDICT;
}

static int run(const Args *args, Error *error) {
    Job job = {0};
    int status = read_arguments(&job, args, error) ? shrink_failure(&job, error) : STATUS_USAGE;
    console_end_progress();
    trial_free(&job.original);
    if (job.cache)
        layer_cache_destroy(job.cache);
    if (job.subject)
        subject_destroy(job.subject);
    spec_list_free(&job.rows);
    spec_list_free(&job.cases);
    subject_selection_free(&job.selection);
    arena_free(&job.arena);
    return status;
}

const Command COMMAND_SHRINK = {
    .name = "shrink",
    .summary = "Find the smallest case that fails the same way",
    .usage = "SUBJECT --case SPEC [--out DIR]",
    .details = "Takes the first row that fails, and removes calls, ranks, tokens, experts, sizes and features while\n"
               "its cause and diagnosis stay. Saves the spec, the tensors and a Python script that loads them. The\n"
               "last line printed is the spec. Exits with 3 if no row fails.",
    .example = "moecheck shrink --kernel w4a16 --fault k-tail-dropped --case model=gpt-oss-20b,tp=2,tokens=64",
    .flags = (const Flag[]){{"out", "DIR", "where to save the case (default: moecheck-shrunk)", false},
                            {"recipe", "RECIPE", "hold the kernel to this recipe, not the one it declares", false},
                            {0}},
    .groups = {&SUBJECT_FLAGS, &CASES_FLAGS, &TIMEOUT_FLAGS},
    .run = run,
};
