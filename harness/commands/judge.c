#include "base/names.h"
#include "cases/spec/spec.h"
#include "harness/cli/command.h"
#include "harness/cli/console.h"
#include "harness/ops/dump.h"
#include "harness/tensors/held.h"
#include "harness/trial/trial.h"
#include "reports/store/row_columns.h"
#include "reports/store/run_writer.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/prctl.h>

static void print_row(const ResultRow *row) {
    static const Colour colours[] = {COLOUR_GREEN, COLOUR_RED, COLOUR_YELLOW};
    console_highlight(colours[row->verdict], VERDICT_NAMES[row->verdict]);
    if (row->cause != CAUSE_NONE)
        printf(" (%s)", CAUSE_NAMES[row->cause]);
    printf(": %" PRId64 " of %" PRId64 " elements outside the envelope\n", row->outside, row->elements);
    if (row->elements)
        printf("RMS error %.3g%%, envelope %.3g%%, gain %+.2g%%\nactivations %s, recipe %s (%s)\n",
               100 * row->rms_error, 100 * row->envelope, 100 * row->gain, row->activations, row->recipe,
               BASIS_NAMES[row->basis]);
    if (*row->diagnosis)
        printf("diagnosis: %s\n", row->diagnosis);
    if (*row->message) {
        put_printable(row->message, stdout);
        putchar('\n');
    }
}

static bool write_to_stdout(void *context, const void *bytes, size_t count, Error *error) {
    (void)context;
    return !count || fwrite(bytes, 1, count, stdout) == count || FAIL(error, "cannot write to stdout");
}

static bool write_reply(const ResultRow *row, const Envelope *envelope, Error *error) {
    CsvWriter csv;
    Message reply = {0};
    csv_writer_init_schema(&csv, "", RESULT_COLUMNS);
    row_write_result(&csv, row);
    message_set(&reply, "row", "%s", text_string(&csv.pending));
    csv_writer_free(&csv);
    csv_writer_init_schema(&csv, "", MISMATCH_COLUMNS);
    row_write_mismatches(&csv, row);
    message_set(&reply, "mismatches", "%s", text_string(&csv.pending));
    csv_writer_free(&csv);
    size_t tokens = (size_t)envelope->tokens, width = (size_t)envelope->hidden;
    if (envelope->y) {
        message_add(&reply, (Tensor){"expected", DTYPE_F64, 2, {tokens, width}, envelope->y, NULL});
        message_add(&reply, (Tensor){"lo", DTYPE_F32, 2, {tokens, width}, envelope->lo, NULL});
        message_add(&reply, (Tensor){"hi", DTYPE_F32, 2, {tokens, width}, envelope->hi, NULL});
    }
    bool ok = message_write(&reply, &(ByteSink){write_to_stdout, NULL}, error);
    message_free(&reply);
    return ok;
}

/* One of `dump` and `held` is the source. */
typedef struct {
    Dump dump;
    Held held;
    Recipe recipe;
    TrialOptions options;
    Respondent respondent;
    const Spec *spec;
} Job;

static bool open_dump(const Args *args, Job *job, Error *error) {
    DumpOptions *options = &job->dump.options;
    const char *layer = NULL;
    int activations = ACTIVATIONS_AUTO - ACTIVATION_FORMATS;
    *options = (DumpOptions){args_text(args, "checkpoint"), args_text(args, "input"), .tp = 1, .ep = 1};
    if (!args_require(args, "layer", &layer, error) ||
        !args_integer(args, "layer", 0, SPEC_MAX_LAYER, &options->layer, error) ||
        !args_integer(args, "tp", 1, SPEC_MAX_TP, &options->tp, error) ||
        !args_integer(args, "ep", 1, SPEC_MAX_EP, &options->ep, error) ||
        !args_integer(args, "rank", 0, SPEC_MAX_TP * SPEC_MAX_EP - 1, &options->rank, error) ||
        !args_choice(args, "activations", NAMES_OF(ACTIVATION_FORMATS), &activations, error))
        return false;
    if (options->tp * options->ep > 1 && !args_has(args, "rank"))
        return FAIL(error, "--tp and --ep need --rank, to say whose output the file holds");
    options->activations = &ACTIVATION_FORMATS[activations];
    if (!dump_open(&job->dump, error))
        return false;
    job->options.op = &OP_DUMP;
    job->options.op_state = &job->dump;
    job->respondent = dump_respondent(&job->dump);
    job->spec = job->dump.specs.specs;
    return true;
}

static bool open_held(const Args *args, Job *job, Error *error) {
    static const char *const of_checkpoint[] = {"layer", "tp", "ep", "rank", "activations", NULL};
    for (const char *const *flag = of_checkpoint; *flag; flag++)
        if (args_has(args, *flag))
            return FAIL(error, "--%s needs --checkpoint; without one, the file's metadata gives the case's keys",
                        *flag);
    Held *held = &job->held;
    job->options.op = &held->op;
    job->options.given = held;
    job->respondent = held_respondent(held);
    job->spec = &held->spec;
    return held_open(held, args_text(args, "input"), error);
}

static bool open_job(const Args *args, Job *job, Error *error) {
    const char *path = NULL, *recipe = args_text(args, "recipe");
    job->options = (TrialOptions){
        .only_listed_calls = true, .strict = args_has(args, "strict"), .label = args_text(args, "label")};
    if (!args_require(args, "input", &path, error) ||
        (recipe && !recipe_parse(&job->recipe, recipe, error) && !FAIL_WITHIN(error, "--recipe")) ||
        !(args_has(args, "checkpoint") ? open_dump : open_held)(args, job, error))
        return false;
    job->options.recipe = recipe || job->held.recipe ? &job->recipe : NULL;
    return recipe || !job->held.recipe || recipe_parse(&job->recipe, job->held.recipe, error);
}

static int judge(const Args *args, Error *error) {
    static const int statuses[] = {STATUS_OK, STATUS_FAILED, STATUS_NO_VERDICT};
    static const char *const replies[] = {"text", "row", "envelope", NULL};
    enum { REPLY_TEXT, REPLY_ROW, REPLY_ENVELOPE };
    const char *out = args_text(args, "out");
    int reply = REPLY_TEXT;
    Job job = {0};
    Trial trial = {0};
    Envelope envelope = {0};
    RunWriter *writer = NULL;
    /* The program that waits for a reply is the only one with a use for it. */
    if (args_has(args, "reply"))
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    bool ok = args_choice(args, "reply", replies, &reply, error) && open_job(args, &job, error) &&
              (!out || (writer = run_writer_open(out, RUN_WRITER_NEW, error)));
    job.options.envelope = reply == REPLY_ENVELOPE ? &envelope : NULL;
    ok =
        ok && trial_run(NULL, job.respondent, job.spec, &job.options, &trial, error) && held_was_read(&job.held, error);
    if (ok && reply == REPLY_TEXT)
        print_row(&trial.row);
    ok = ok && (reply == REPLY_TEXT || write_reply(&trial.row, &envelope, error)) &&
         (!writer || (run_writer_add(writer, &trial.row, error) && run_writer_finish(writer, error)));
    int status = ok ? statuses[trial.row.verdict] : STATUS_USAGE;
    run_writer_close(writer);
    trial_free(&trial);
    dump_close(&job.dump);
    held_close(&job.held);
    return status;
}

const Command COMMAND_JUDGE = {
    .name = "judge",
    .summary = "Judge an output that was saved from a server or a test",
    .usage = "[--checkpoint DIR --layer N] --input FILE [OPTIONS]",
    .details = "FILE is a safetensors file with the layer's input x and its output y, both [tokens, hidden].\n"
               "Dump topk_ids and topk_weights too: without them, moecheck routes x itself, in fp64.\n"
               "With no checkpoint, FILE has the weights too, under the names that the Python package uses.",
    .example = "moecheck judge --checkpoint gpt-oss-20b --layer 3 --input dump.safetensors",
    .flags = (const Flag[]){{"checkpoint", "DIR", "the model's folder, with config.json and safetensors files", false},
                            {"layer", "N", "the layer, counted from 0", false},
                            {"input", "FILE", "the dumped tensors", false},
                            {"tp", "N", "ranks that split each expert's channels (default 1)", false},
                            {"ep", "N", "ranks that split the experts (default 1)", false},
                            {"rank", "N", "whose output y is, before the all-reduce: ep_rank * tp + tp_rank", false},
                            {"activations", "F", "the server's activation format (default: the checkpoint's)", false},
                            {"recipe", "R", "where the server's kernel rounds (default: find out)", false},
                            {"strict", NULL, "fail an output that fits no recipe, even within the class", false},
                            {"label", "TEXT", "tells this result from others in a report", false},
                            {"reply", "KIND",
                             "text, or for a program a safetensors message with the row, or the envelope too", false},
                            {"out", "DIR", "also write the result as a run's folder", false},
                            {0}},
    .run = judge,
};
