#include "base/files.h"
#include "base/numeric.h"
#include "base/process/process.h"
#include "harness/bisect/command.h"
#include "harness/bisect/question.h"
#include "harness/cli/command.h"
#include "harness/cli/identity.h"
#include "harness/selection/selection.h"
#include "reports/store/folder_lock.h"

#include <string.h>
#include <unistd.h>

/* What `git bisect run` expects. */
enum { GIT_SKIP = 125, GIT_ABORT = 128 };

typedef struct {
    const Args *args;
    SubjectSelection subject;
    SpecList cases, rows;
    Recipe recipe;
    Cause cause;
    Attempts attempts;
    int lock;
    Arena arena;
} Setup;

static bool refuse(const Args *args, const char *flag, const char *reason, Error *error) {
    return !args_has(args, flag) || FAIL(error, "--%s %s", flag, reason);
}

static bool check_flags(const Args *args, Error *error) {
    if (args_has(args, "list") + args_has(args, "git") + args_has(args, "step") != 1)
        return FAIL(error, "give exactly one of --list FILE, --git GOOD..BAD and --step");
    return (args_has(args, "git") || refuse(args, "repo", "goes with --git", error)) &&
           (args_has(args, "step")
                ? refuse(args, "resume", "does not go with --step", error)
                : refuse(args, "baseline", "goes with --step; here the good end is the baseline", error)) &&
           (args_has(args, "out") || refuse(args, "resume", "needs the folder, as --out DIR", error));
}

static bool read_setup(Setup *setup, Error *error) {
    const Args *args = setup->args;
    int cause = CAUSE_NONE;
    const char *recipe = args_text(args, "recipe");
    if (!check_flags(args, error) || !args_choice(args, "cause", CAUSE_NAMES, &cause, error) ||
        (recipe && !recipe_parse(&setup->recipe, recipe, error)) || !select_one_subject(args, &setup->subject, error) ||
        !select_cases(args, NULL, &setup->cases, error) || !select_rows(&setup->cases, &setup->rows, error))
        return false;
    setup->cause = (Cause)cause;
    setup->attempts.commands = (AttemptCommands){.subject = setup->subject.choices[0].options,
                                                 .prepare = args_text(args, "prepare"),
                                                 .build = args_text(args, "build"),
                                                 .cleanup = args_text(args, "cleanup"),
                                                 .digest = args_text(args, "digest"),
                                                 .recipe = recipe ? &setup->recipe : NULL,
                                                 .recipe_text = recipe};
    return setup->rows.count || FAIL(error, "no case is selected");
}

static bool open_folder(Setup *setup, Error *error) {
    setup->attempts.out = args_text(setup->args, "out");
    return (setup->attempts.out || make_run_folder(&setup->attempts.out, &setup->arena, error)) &&
           folder_lock(setup->attempts.out, &setup->lock, error);
}

static bool check_commands(const AttemptCommands *commands, const Range *range, Error *error) {
    const char *const patterns[] = {commands->subject.command, commands->prepare, commands->build, commands->cleanup,
                                    commands->digest};
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        for (const char **candidate = range->candidates; patterns[i] && *candidate; candidate++)
            if (!bisect_command_check(patterns[i], *candidate, error))
                return false;
    return true;
}

static bool open_range(Setup *setup, Error *error) {
    Attempts *attempts = &setup->attempts;
    const char *list = args_text(setup->args, "list"), *repository = args_text(setup->args, "repo");
    if (list) {
        attempts->range = range_open_list(list, error);
        return attempts->range && check_commands(&attempts->commands, attempts->range, error) &&
               open_folder(setup, error);
    }
    if (open_folder(setup, error))
        attempts->range =
            range_open_git(repository ? repository : ".", args_text(setup->args, "git"), attempts->out, error);
    return attempts->range;
}

static int conclude(Bisect *bisect, Error *error) {
    if (!bisect_search(bisect, error)) {
        Error why = *error;
        error_format(error, "%.600s; to go on, repeat the command with --out %s", why.message, bisect->attempts->out);
        return STATUS_NO_VERDICT;
    }
    if (!bisect_report(bisect, error) || !question_close(bisect, error))
        return STATUS_NO_VERDICT;
    return bisect_is_certain(bisect) ? STATUS_OK : STATUS_NO_VERDICT;
}

static int search(Setup *setup, Error *error) {
    Attempts *attempts = &setup->attempts;
    Bisect bisect = {.attempts = attempts, .rows = &setup->rows, .cause = setup->cause};
    attempts->retry_obstacles = args_has(setup->args, "resume");
    bool ready = open_range(setup, error) && attempts_open(attempts, error) &&
                 question_ask(&bisect, attempts->retry_obstacles, error);
    int status = ready ? conclude(&bisect, error) : STATUS_USAGE;
    bisect_free(&bisect);
    if (attempts->range)
        attempts->range->close(attempts->range);
    return status;
}

static int judge_step(Setup *setup, const Chase *chase, Error *error) {
    static const int statuses[] = {STATUS_OK, STATUS_FAILED, STATUS_NO_VERDICT};
    const char *candidate = git_head(&setup->arena);
    const RunFolder *attempt = attempts_next(&setup->attempts, candidate, PURPOSE_SEARCH, chase, false, error);
    if (!attempt)
        return STATUS_USAGE;
    Finding finding = attempt_finding(chase, attempt);
    print_step(&(Step){.candidate = candidate, .outcome = finding.outcome, .why = text_string(&finding.why)});
    text_free(&finding.why);
    return statuses[finding.outcome];
}

static int step(Setup *setup, Error *error) {
    static Range here;
    setup->attempts.range = &here;
    const char *baseline_path = args_text(setup->args, "baseline");
    RunFolder baseline = {0};
    Chase chase = {.cause = setup->cause};
    bool ready = (!baseline_path || run_folder_load(&baseline, baseline_path, error)) &&
                 chase_every_row(&chase, &setup->rows, baseline_path ? &baseline : NULL, error) &&
                 open_folder(setup, error) && attempts_open(&setup->attempts, error);
    int status = ready ? judge_step(setup, &chase, error) : STATUS_USAGE;
    chase_free(&chase);
    run_folder_free(&baseline);
    return status;
}

static int bisect(const Args *args, Error *error) {
    Setup setup = {.args = args, .lock = -1};
    interrupts_catch();
    int status = !read_setup(&setup, error) ? STATUS_USAGE
                 : args_has(args, "step")   ? step(&setup, error)
                                            : search(&setup, error);
    attempts_close(&setup.attempts);
    if (setup.lock >= 0)
        close(setup.lock);
    spec_list_free(&setup.rows);
    spec_list_free(&setup.cases);
    subject_selection_free(&setup.subject);
    arena_free(&setup.arena);
    return status;
}

/* git takes any status from 1 to 127 but 125 to mean bad, so a typing mistake would blame a commit. */
static int status_for_git(int status, char *const *words) {
    while (*words && strcmp(*words, "--step") != 0)
        words++;
    if (!*words)
        return status;
    return status == STATUS_USAGE ? GIT_ABORT : status == STATUS_NO_VERDICT ? GIT_SKIP : status;
}

const Command COMMAND_BISECT = {
    .name = "bisect",
    .summary = "Find the first image, version or commit that fails or loses accuracy",
    .usage = "(--list FILE | --git GOOD..BAD | --step) SUBJECT CASES [--build CMD] [--out DIR]",
    .details = "In every command, {} stands for the candidate. One that does not build or start is skipped.\n"
               "The last line is `first bad: CANDIDATE`. A range, a flaky kernel or unusable ends exit 3.\n"
               "An interrupted bisect goes on when it is given the same --out.",
    .example = "moecheck bisect --list images.txt --prepare 'docker pull {}' --subject 'docker run -i {} ./serve' "
               "--suite smoke\n"
               "moecheck bisect --git v0.1.4..HEAD --build make --subject ./my-kernel --case model=gpt-oss-20b,tp=2\n"
               "git bisect run moecheck bisect --step --build make --subject ./my-kernel --suite smoke",
    .flags =
        (const Flag[]){
            {"list", "FILE", "candidates, one a line, from good to bad", false},
            {"git", "GOOD..BAD", "commits; commands run in a separate worktree", false},
            {"repo", "DIR", "the repository for --git (default: the current one)", false},
            {"step", NULL, "judge the checkout for `git bisect run`: 0 good, 1 bad, 125 skip, 128 abort", false},
            {"prepare", "CMD", "run first for each candidate, such as a pull; not timed", false},
            {"build", "CMD", "run next; not timed", false},
            {"cleanup", "CMD", "run last, whatever happened", false},
            {"digest", "CMD", "prints the candidate's digest (default: asks docker or podman, if used)", false},
            {"cause", "CAUSE", "chase only this kind of failure, such as crash or reshape", false},
            {"baseline", "DIR", "with --step: a good run, so that lost accuracy is bad too", false},
            {"recipe", "RECIPE", "hold every candidate to this recipe", false},
            {"out", "DIR", "where the attempts and the result go (default: under moecheck-runs)", false},
            {"resume", NULL, "go on, and try again the candidates that did not build or start", false},
            {0},
        },
    .groups = {&SUBJECT_FLAGS, &CASES_FLAGS, &TIMEOUT_FLAGS},
    .run = bisect,
    .exit_status = status_for_git,
};
