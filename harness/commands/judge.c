#include "base/names.h"
#include "cases/spec/spec.h"
#include "harness/cli/command.h"
#include "harness/cli/console.h"
#include "harness/ops/dump.h"
#include "harness/trial/trial.h"
#include "reports/store/run_writer.h"

#include <inttypes.h>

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

static bool read_options(const Args *args, DumpOptions *options, TrialOptions *trial, Recipe *recipe, Error *error) {
    const char *layer = NULL, *recipe_text = args_text(args, "recipe");
    int activations = ACTIVATIONS_AUTO - ACTIVATION_FORMATS;
    if (!args_require(args, "checkpoint", &options->checkpoint, error) || !args_require(args, "layer", &layer, error) ||
        !args_require(args, "input", &options->path, error) ||
        !args_integer(args, "layer", 0, SPEC_MAX_LAYER, &options->layer, error) ||
        !args_integer(args, "tp", 1, SPEC_MAX_TP, &options->tp, error) ||
        !args_integer(args, "ep", 1, SPEC_MAX_EP, &options->ep, error) ||
        !args_integer(args, "rank", 0, SPEC_MAX_TP * SPEC_MAX_EP - 1, &options->rank, error) ||
        !args_choice(args, "activations", NAMES_OF(ACTIVATION_FORMATS), &activations, error))
        return false;
    if (options->tp * options->ep > 1 && !args_has(args, "rank"))
        return FAIL(error, "--tp and --ep need --rank, to say whose output the file holds");
    options->activations = &ACTIVATION_FORMATS[activations];
    trial->recipe = recipe_text ? recipe : NULL;
    trial->strict = args_has(args, "strict");
    trial->label = args_text(args, "label");
    return !recipe_text || recipe_parse(recipe, recipe_text, error) || FAIL_WITHIN(error, "--recipe");
}

static int judge(const Args *args, Error *error) {
    static const int statuses[] = {STATUS_OK, STATUS_FAILED, STATUS_NO_VERDICT};
    const char *out = args_text(args, "out");
    Dump dump = {.options = {.tp = 1, .ep = 1}};
    TrialOptions options = {.only_listed_calls = true, .op = &OP_DUMP, .op_state = &dump};
    Recipe recipe;
    Trial trial = {0};
    RunWriter *writer = NULL;
    bool ok = read_options(args, &dump.options, &options, &recipe, error) &&
              (!out || (writer = run_writer_open(out, RUN_WRITER_NEW, error))) && dump_open(&dump, error) &&
              trial_run(NULL, dump_respondent(&dump), dump.specs.specs, &options, &trial, error);
    if (ok)
        print_row(&trial.row);
    ok = ok && (!writer || (run_writer_add(writer, &trial.row, error) && run_writer_finish(writer, error)));
    int status = ok ? statuses[trial.row.verdict] : STATUS_USAGE;
    run_writer_close(writer);
    trial_free(&trial);
    dump_close(&dump);
    return status;
}

const Command COMMAND_JUDGE = {
    .name = "judge",
    .summary = "Judge a layer's output that was dumped from a running server",
    .usage = "--checkpoint DIR --layer N --input FILE [OPTIONS]",
    .details = "FILE is a safetensors file with the layer's input x and its output y, both [tokens, hidden].\n"
               "Dump topk_ids and topk_weights too: without them, moecheck routes x itself, in fp64.",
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
                            {"out", "DIR", "also write the result as a run's folder", false},
                            {0}},
    .run = judge,
};
