#include "harness/bisect/visit.h"

#include "base/process/process.h"
#include "harness/bisect/command.h"
#include "harness/cli/console.h"

#include <string.h>

enum { CONFIRM_ROUNDS = 4, CONFIRMED_ROWS = 4, DIGEST_DIGITS = 64 };
const char *const PURPOSE_NAMES[] = {"end", "search", "confirm"};

static void record_fact(const Visit *visit, const char *key, const char *value) {
    environment_set(run_writer_environment(visit->writer), "", "", key, value);
}

static bool has_fact(const Visit *visit, const char *key) {
    return *environment_get(run_writer_environment(visit->writer), "", "", key);
}

static void record_obstacle(const Visit *visit, const char *what, const char *detail) {
    Error obstacle;
    error_format(&obstacle, "%s %s", what, detail);
    record_fact(visit, ATTEMPT_OBSTACLE, obstacle.message);
}

static bool run_for_candidate(const Visit *visit, const char *pattern, RunOptions options, RunResult *result,
                              Error *error) {
    Text command = {0};
    bisect_command(pattern, visit->candidate, visit->range->folder, &command);
    options.command = text_string(&command);
    options.log_path = visit->command_log;
    *result = (RunResult){0};
    bool ok = (!command.failed || FAIL_NO_MEMORY(error)) && process_run(&options, result, error);
    text_free(&command);
    return ok;
}

/* The first sha256:... in what a pull or an inspection printed. */
static void record_digest(const Visit *visit, const char *output) {
    static const char prefix[] = "sha256:";
    const char *announced = strstr(output, "Digest: sha256:"), *digest = strstr(announced ? announced : output, prefix);
    if (digest && strspn(digest + strlen(prefix), "0123456789abcdef") == DIGEST_DIGITS) {
        char text[sizeof prefix + DIGEST_DIGITS];
        snprintf(text, sizeof text, "%s", digest);
        record_fact(visit, ATTEMPT_DIGEST, text);
    }
}

static bool run_stage(const Visit *visit, const char *flag, const char *pattern, bool may_pull, Error *error) {
    if (!pattern || has_fact(visit, ATTEMPT_OBSTACLE) || interrupted())
        return true;
    console_progress("%s: %s", visit->candidate, flag);
    RunResult result;
    bool ok = run_for_candidate(visit, pattern, (RunOptions){.capture = may_pull}, &result, error);
    if (ok && result.status != 0)
        record_obstacle(visit, flag, result.summary);
    record_digest(visit, text_string(&result.output));
    text_free(&result.output);
    return ok;
}

/* After the subject has run, since `docker run` may be what pulled the image. A missing digest stops nothing. */
static void ask_for_digest(const Visit *visit) {
    const AttemptCommands *commands = visit->commands;
    Text inspect = {0};
    RunResult result = {0};
    Error ignored;
    const char *pattern = commands->digest;
    if (!pattern && !has_fact(visit, ATTEMPT_DIGEST) && bisect_digest_command(commands->subject.command, &inspect))
        pattern = text_string(&inspect);
    RunOptions options = {.capture = true, .timeout = commands->subject.timeout};
    if (pattern && run_for_candidate(visit, pattern, options, &result, &ignored) && !result.status &&
        result.output.data) {
        result.output.data[strcspn(result.output.data, "\r\n")] = '\0';
        if (commands->digest)
            record_fact(visit, ATTEMPT_DIGEST, result.output.data);
        else
            record_digest(visit, result.output.data);
    }
    text_free(&result.output);
    text_free(&inspect);
}

void visit_clean_up(const Visit *visit) {
    const char *pattern = visit->commands->cleanup;
    if (!pattern)
        return;
    RunResult result;
    Error error;
    if (!run_for_candidate(visit, pattern, (RunOptions){.uninterruptible = true}, &result, &error))
        console_note("--cleanup for %s: %s", visit->candidate, error.message);
    else if (result.status != 0)
        console_note("--cleanup for %s %s", visit->candidate, result.summary);
}

/* Sets *stop if there is no point in going on to another row. */
static bool judge_target(const Visit *visit, Subject *subject, size_t number, bool *stop, Error *error) {
    const Target *target = &visit->chase->targets[number];
    int rounds = visit->purpose == PURPOSE_CONFIRM && number < CONFIRMED_ROWS ? CONFIRM_ROUNDS : 1;
    Outcome first = OUTCOME_GOOD;
    bool ok = true, lost = false;
    for (int round = 0; ok && !lost && round < rounds; round++) {
        console_progress("%s: row %zu of %zu", visit->candidate, number + 1, visit->chase->count);
        TrialOptions options = {.recipe = visit->commands->recipe, .skip_diagnosis = round > 0};
        Trial trial = {0};
        ok = trial_run(benches_for(visit->benches, target->spec), subject_respondent(subject), target->spec, &options,
                       &trial, error);
        if (ok && trial.not_started) {
            record_obstacle(visit, "the subject did not start again:", trial.row.message);
            *stop = true;
        } else if (ok) {
            Text why = {0};
            Outcome outcome = chase_judge_row(visit->chase, target, &trial.row, &why);
            text_free(&why);
            first = round ? first : outcome;
            if (outcome != first && outcome != OUTCOME_SKIP && first != OUTCOME_SKIP)
                record_fact(visit, ATTEMPT_UNSTEADY, "1");
            ok = round > 0 || run_writer_add(visit->writer, &trial.row, error);
            /* What timed out may still hold the GPU until --cleanup has run. */
            *stop |= trial.row.cause == CAUSE_TIMEOUT || (outcome == OUTCOME_BAD && visit->purpose != PURPOSE_END);
        }
        lost = !subject_process_number(subject);
        trial_free(&trial);
    }
    return ok;
}

static void record_subject(const Visit *visit, const Subject *subject) {
    Environment *environment = run_writer_environment(visit->writer);
    Text flags = {0};
    text_printf(&flags, "--subject ");
    text_append_shell_word(&flags, subject_command(subject));
    environment_set_hello(environment, subject_name(subject), subject_arch(subject), subject_hello(subject));
    environment_set(environment, subject_name(subject), subject_arch(subject), ENV_SUBJECT, text_string(&flags));
    text_free(&flags);
}

static bool judge_subject(const Visit *visit, Subject *subject, Error *error) {
    Error why;
    console_progress("%s: starting", visit->candidate);
    if (!subject_start(subject, &why)) {
        record_obstacle(visit, "the subject did not start:", why.message);
        return true;
    }
    record_subject(visit, subject);
    bool stop = false;
    for (size_t i = 0; i < visit->chase->count && !stop && !interrupted(); i++)
        if (!judge_target(visit, subject, i, &stop, error))
            return false;
    return true;
}

static bool judge_candidate(const Visit *visit, Error *error) {
    if (has_fact(visit, ATTEMPT_OBSTACLE) || interrupted())
        return true;
    Text command = {0};
    SubjectOptions options = visit->commands->subject;
    bisect_command(options.command, visit->candidate, visit->range->folder, &command);
    options.command = text_string(&command);
    options.log_path = visit->subject_log;
    Subject *subject = !command.failed || FAIL_NO_MEMORY(error) ? subject_create(&options, error) : NULL;
    bool ok = subject && judge_subject(visit, subject, error);
    if (subject)
        subject_destroy(subject);
    text_free(&command);
    ask_for_digest(visit);
    return ok;
}

bool visit_candidate(const Visit *visit, Error *error) {
    const AttemptCommands *commands = visit->commands;
    Range *range = visit->range;
    record_fact(visit, ATTEMPT_CANDIDATE, visit->candidate);
    record_fact(visit, ATTEMPT_PURPOSE, PURPOSE_NAMES[visit->purpose]);
    if (commands->recipe)
        record_fact(visit, ENV_RECIPE, commands->recipe_text);
    record_digest(visit, visit->candidate);
    if ((range->check_out && !range->check_out(range, visit->candidate, error)) ||
        !run_writer_save(visit->writer, error))
        return false;
    bool ok = run_stage(visit, "--prepare", commands->prepare, true, error) &&
              run_stage(visit, "--build", commands->build, false, error) && judge_candidate(visit, error);
    bool cut_short = interrupted();
    visit_clean_up(visit);
    console_end_progress();
    if (ok && !cut_short)
        return run_writer_finish(visit->writer, error);
    Error ignored;
    record_fact(visit, ATTEMPT_CLEANED, "1");
    (void)run_writer_save(visit->writer, &ignored);
    return ok && FAIL(error, "interrupted");
}
