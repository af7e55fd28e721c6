#include "harness/run/run.h"
#include "base/numeric.h"
#include "base/process/process.h"
#include "harness/cli/command.h"
#include "harness/cli/console.h"
#include "harness/run/gate.h"

#include <signal.h>
#include <string.h>

/* The command line, checked and loaded before anything is started or written. */
typedef struct {
    SpecList cases, rows;
    SubjectSelection subjects;
    Recipe recipe;
    Text replay_flags;
    Gate gate;
    double fuzz_seconds;
    FormatFilter formats;
    uint64_t seed;
} Request;

static bool check_combinations(const Args *args, Error *error) {
    static const char *const needs[][2] = {{"resume", "out"}, {"known-failures", "baseline"}};
    static const char *const need_fixed_rows[] = {"resume", "shard", "baseline"};
    for (size_t i = 0; i < COUNT_OF(needs); i++)
        if (args_has(args, needs[i][0]) && !args_has(args, needs[i][1]))
            return FAIL(error, "--%s needs --%s", needs[i][0], needs[i][1]);
    if (args_has(args, "fuzz") && args_has(args, "op"))
        return FAIL(error, "--fuzz draws whole layers, so it does not go with --op");
    for (size_t i = 0; i < COUNT_OF(need_fixed_rows); i++)
        if (args_has(args, "fuzz") && args_has(args, need_fixed_rows[i]))
            return FAIL(error, "--fuzz does not go with --%s, since its rows depend on the time", need_fixed_rows[i]);
    return true;
}

static bool read_label(const Args *args, Run *run, Error *error) {
    run->label = args_text(args, "label");
    if (!run->label)
        return true;
    char *printable = arena_strdup(&run->arena, run->label);
    if (!printable)
        return FAIL_NO_MEMORY(error);
    make_printable(printable);
    return strcmp(printable, run->label) == 0 || FAIL(error, "--label must be one line of UTF-8 text");
}

static bool read_options(const Args *args, Request *request, Run *run, Error *error) {
    run->folder = args_text(args, "out");
    run->resume = args_has(args, "resume");
    run->fuzzing = args_has(args, "fuzz");
    run->strict = args_has(args, "strict");
    run->allow_unsupported = args_has(args, "allow-unsupported");
    run->recipe_text = args_text(args, "recipe");
    run->recipe = run->recipe_text ? &request->recipe : NULL;
    if (run->recipe && !recipe_parse(&request->recipe, run->recipe_text, error))
        return FAIL_WITHIN(error, "--recipe");
    static const char *const replayed[] = {"recipe", "timeout", "start-timeout"};
    for (size_t i = 0; i < COUNT_OF(replayed); i++)
        if (args_has(args, replayed[i])) {
            text_printf(&request->replay_flags, " --%s ", replayed[i]);
            text_append_shell_word(&request->replay_flags, args_text(args, replayed[i]));
        }
    text_printf(&request->replay_flags, "%s", run->strict ? " --strict" : "");
    run->replay_flags = text_string(&request->replay_flags);
    return read_label(args, run, error) &&
           (!args_has(args, "shard") || shard_parse(&run->shard, args_text(args, "shard"), error)) &&
           args_integer(args, "jobs", 1, MOST_JOBS, &run->jobs, error) &&
           select_generation(args, &run->generation, &run->arena, error) &&
           args_positive(args, "fuzz", &request->fuzz_seconds, error) &&
           args_unsigned(args, "seed", &request->seed, error) && select_formats(args, &request->formats, error);
}

static bool read_request(const Args *args, Request *request, Run *run, Error *error) {
    if (!check_combinations(args, error) || !read_options(args, request, run, error))
        return false;
    if ((!run->fuzzing || cases_are_named(args)) &&
        (!select_cases(args, "smoke", &request->cases, error) || !select_rows(&request->cases, &request->rows, error)))
        return false;
    GateOptions gate = {
        args_text(args, "baseline"), args_text(args, "known-failures"), {.partial = run->shard.count > 0}};
    run->baseline = gate.baseline;
    return select_subjects_for(args, run->fuzzing ? NULL : &request->cases, &request->subjects, error) &&
           (!run->baseline || gate_open(&request->gate, &gate, error));
}

/* If no subject started, the folder is left with only the logs, so that the same --out can be used again. */
static void judge(const Request *request, Run *run) {
    Error error;
    if (!run_live_subjects(run))
        return;
    bool ok = run_writer_save(run->writer, &error) && run_rows(run, &error) &&
              (!run->fuzzing || run_fuzz(run, &request->formats, request->seed, request->fuzz_seconds, &error));
    if (ok && run_live_subjects(run) == run->subject_count)
        ok = run_finish(run, &error);
    if (!ok)
        console_note("%s", error.message);
}

/* What is stored decides. Only a run that did not get as far as saying so in its folder needs a gap added. */
static bool read_back(const Run *run, RunSet *stored, Error *error) {
    if (run_writer_has_saved(run->writer) && !run_set_load(stored, &run->folder, 1, false, error))
        return false;
    if (!run->complete) {
        stored->gap_count = 0;
        run_set_add_gap(stored, run_live_subjects(run) < run->subject_count ? "a subject did not start"
                                                                            : "the run is incomplete");
    }
    return !stored->arena.failed || FAIL_NO_MEMORY(error);
}

static bool decide_run(Request *request, const Run *run, RunSet *stored, Decision *decision, Error *error) {
    if (!read_back(run, stored, error))
        return false;
    if (!run->baseline || !stored->count)
        return decide(decision, stored, NULL, error);
    /* The rows that an interrupted run did not come to are not lost. */
    request->gate.comparison.rules.partial |= interrupted() && !run->complete;
    return gate_decide(&request->gate, stored, decision, error);
}

static int conclude(Request *request, const Run *run, Error *error) {
    RunSet stored = {0};
    Decision decision = {0};
    bool ok = decide_run(request, run, &stored, &decision, error);
    if (ok)
        run_print_findings(run, &decision);
    if (ok && decision.comparison) {
        putchar('\n');
        ok = gate_announce(&decision, run->complete ? run->folder : NULL, error);
    }
    if (ok) {
        *error = (Error){""}; /* a step that succeeded may have left a message about something that it tried */
        run_print_conclusion(run, &decision);
    }
    int status = ok ? decision.status : run->complete ? STATUS_USAGE : STATUS_NO_VERDICT;
    decision_free(&decision);
    run_set_free(&stored);
    return status;
}

static int run_command(const Args *args, Error *error) {
    Request request = {0};
    Run run = {.selection = &request.subjects, .rows = &request.rows, .jobs = 1};
    int status = STATUS_USAGE;
    if (read_request(args, &request, &run, error)) {
        if (request.subjects.note)
            console_note("%s", request.subjects.note);
        interrupts_catch();
        signal(SIGXFSZ, SIG_IGN); /* a limit on file size then reads as a full disk */
        if (run_open(&run, error)) {
            judge(&request, &run);
            status = conclude(&request, &run, error);
        }
    }
    run_close(&run);
    gate_close(&request.gate);
    text_free(&request.replay_flags);
    subject_selection_free(&request.subjects);
    spec_list_free(&request.rows);
    spec_list_free(&request.cases);
    return status;
}

const Command COMMAND_RUN = {
    .name = "run",
    .summary = "Judge kernels on cases and write the results as CSV",
    .usage = "[SUBJECT] [CASES] [FLAG...]",
    .details = "With no arguments: the smoke suite, on the built-in kernels, on the best device present.\n"
               "Exits 0 if something was judged and nothing failed, 1 on a failure, and 3 if there is no verdict.",
    .example =
        "moecheck run --kernel w4a16 --case model=gpt-oss-20b,experts=4,tp=2\n"
        "moecheck run --kernel aiter-a8w4 --wrap 'docker run -i --rm --device /dev/kfd --device /dev/dri IMAGE' \\\n"
        "    --suite gate --activations fp8_static --baseline runs/main --out runs/pr",
    .flags =
        (const Flag[]){
            {"out", "DIR", "the run's folder (default: a new one under moecheck-runs/)", false},
            {"resume", NULL, "finish the run in --out", false},
            {"recipe", "RECIPE", "hold the subject to this recipe in place of its own", false},
            {"label", "TEXT", "tells apart runs on one arch, such as two GPU models", false},
            {"strict", NULL, "fail a kernel that fits no recipe, even if it lies within the class", false},
            {"allow-unsupported", NULL, "a case that no subject supports does not cost the verdict", false},
            {"shard", "I/N", "judge only the I-th of N parts of equal cost, counting from 1", false},
            {"jobs", "N", "run N copies of each subject, over several GPUs if there are several", false},
            {"pin", "KEY=VALUE", "give every generated row of the gate this value, as in opt.router=fused", true},
            {"baseline", "DIR", "compare with this run, and fail only on regressions", false},
            {"known-failures", "FILE", "with --baseline: failures to accept", false},
            {"fuzz", "SECONDS", "judge random cases near boundaries, drawn from --seed, for this long", false},
            {0},
        },
    .groups = {&SUBJECT_FLAGS, &CASES_FLAGS, &TIMEOUT_FLAGS},
    .run = run_command,
};
