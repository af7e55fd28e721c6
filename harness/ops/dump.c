#include "harness/ops/dump.h"

#include "cases/spec/spec_keys.h"
#include "cases/tensor_types.h"
#include "harness/diagnosis/diagnosis.h"
#include "harness/judge/recipe_search.h"

#include <math.h>

/* How far, relatively, a router that works in fp32 may put a routing weight from ours. */
static const double ROUTER_ERROR = 0x1p-16;

static bool describe_as_case(Dump *dump, Error *error) {
    const DumpOptions *options = &dump->options;
    Text text = {0};
    if (options->tp * options->ep > 1)
        text_printf(&text, "tp=%d,ep=%d,shared=%d,", options->tp, options->ep, dump->input.layer.shared);
    text_printf(&text,
                "tokens=%d,calls=none,repeats=1,rank=%d,data=outliers,layer=%d,checkpoint=", dump->input.batch.tokens,
                options->rank, options->layer);
    spec_append_escaped(&text, options->checkpoint);
    const Layer *layer = &dump->input.layer;
    text_printf(&text, ",dtype=%s", HALF_NAMES[layer->dtype]);
    if (options->activations != ACTIVATIONS_AUTO || !checkpoint_model(dump->input.checkpoint)->doubts[KEY_ACTIVATIONS])
        text_printf(&text, ",activations=%s", layer->activations->name);
    bool ok = text.failed ? FAIL_NO_MEMORY(error) : spec_list_parse(&dump->specs, text.data, 0, error);
    text_free(&text);
    return ok;
}

bool dump_open(Dump *dump, Error *error) {
    const DumpOptions *options = &dump->options;
    CheckpointInput *input = &dump->input;
    bool y_was_rounded = false;
    if (!checkpoint_input_open(input, options->checkpoint, options->layer, options->path, error))
        return false;
    if (options->activations != ACTIVATIONS_AUTO)
        input->layer.activations = options->activations; /* ranks get whole blocks of it */
    if (!checkpoint_input_select_rank(input, options->tp, options->ep, options->rank, error))
        return false;
    if (input->x_was_rounded)
        return FAIL(error, "%s: tensor 'x' is not exact in %s; only layers that run in bf16 or fp16 can be judged",
                    options->path, HALF_NAMES[input->layer.dtype]);
    if (input->routed_here)
        input->batch.weight_error = ROUTER_ERROR;
    if (!(dump->y = ARENA_NEW(&input->arena, uint16_t, (size_t)input->batch.tokens * (size_t)input->layer.hidden)))
        return FAIL_NO_MEMORY(error);
    message_set(&dump->hello, "name", "dump");
    message_set(&dump->hello, "arch", "unknown");
    if (dump->hello.arena.failed)
        return FAIL_NO_MEMORY(error);
    return (checkpoint_input_halves(input, "y", dump->y, &y_was_rounded, error) ||
            FAIL_WITHIN(error, "%s", options->path)) &&
           describe_as_case(dump, error);
}

void dump_close(Dump *dump) {
    checkpoint_input_close(&dump->input);
    spec_list_free(&dump->specs);
    message_free(&dump->hello);
}

static const Message *greet(void *dump, Error *why) {
    (void)why;
    return &((Dump *)dump)->hello;
}

static void answer_from_file(void *context, const Message *request, const char *expected_op, size_t max_data_bytes,
                             Reply *reply) {
    (void)request, (void)expected_op, (void)max_data_bytes;
    const Dump *dump = context;
    const Layer *layer = &dump->input.layer;
    size_t tokens = (size_t)dump->input.batch.tokens;
    *reply = (Reply){.kind = REPLY_OK};
    message_add(&reply->message,
                (Tensor){"y", element_dtype(layer->dtype), 2, {tokens, (size_t)layer->hidden}, dump->y, NULL});
}

Respondent dump_respondent(Dump *dump) {
    return (Respondent){dump, greet, answer_from_file, NULL};
}

static bool request(OpRun *run, CallChoice choice, Inputs *inputs, Error *error) {
    (void)choice, (void)error;
    const Dump *dump = run->state;
    inputs->batch = dump->input.batch;
    inputs->call = (Call){.layer = &dump->input.layer, .batch = &inputs->batch};
    return true;
}

typedef struct {
    Layer layer;
    Judgement judgement;
} Attempt;

static bool attempt(Answer *answer, const Format *activations, const Recipe *recipe, Attempt *result, Error *error) {
    result->layer = answer->record.layer;
    result->layer.activations = activations;
    Call call = {.layer = &result->layer, .batch = &answer->record.batch};
    return judge_call(&call, recipe, NULL, answer->record.y, true, &result->judgement, &answer->arena, error);
}

static bool fails(const Attempt *result) {
    return result->judgement.cause != CAUSE_NONE;
}

/* The attempt that passes, or else the one that comes nearest. */
static bool find_best(const OpRun *run, Answer *answer, Attempt *best, Error *error) {
    const Dump *dump = run->state;
    const Format *usual = run->spec->activations;
    const Format *unquantised = format_find(ACTIVATION_FORMATS, HALF_NAMES[run->spec->dtype]);
    const Recipe *recipe = &answer->record.declared;
    Recipe exact;
    Attempt other;
    if (!attempt(answer, usual, recipe, best, error))
        return false;
    if (dump->options.activations != ACTIVATIONS_AUTO)
        return true;
    if (fails(best) && usual != unquantised) {
        if (!attempt(answer, unquantised, recipe, &other, error))
            return false;
        if (!fails(&other) || other.judgement.rms_error < best->judgement.rms_error)
            *best = other;
    }
    if (fails(best) && !run->imposed) {
        if (!recipe_parse(&exact, "exact", error) || !attempt(answer, unquantised, &exact, &other, error))
            return false;
        if (!fails(&other))
            *best = other;
    }
    return true;
}

static bool check(OpRun *run, const Inputs *inputs, Answer *answer, Error *error) {
    (void)inputs;
    Attempt best;
    if (!find_best(run, answer, &best, error))
        return false;
    answer->record.layer = best.layer;
    answer->judgement = best.judgement;
    if (!fails(&best) && best.judgement.tokens && isnan(best.judgement.envelope))
        run->trial->row.message =
            "The reference is not a number: the checkpoint has a weight or a scale that is not finite.";
    return true;
}

/* Without a diagnosis, the likeliest reasons for a failure that is no kernel's fault. */
static bool explain(OpRun *run, Error *error) {
    const Dump *dump = run->state;
    Trial *trial = run->trial;
    ResultRow *row = &trial->row;
    if (row->cause == CAUSE_NONE)
        return true;
    if (!diagnose(run->spec, trial->calls, trial->call_count, row, &trial->arena, error))
        return false;
    const char *left_out = checkpoint_left_out(dump->input.checkpoint);
    if (left_out)
        tally_list(&run->tally, &row->message, " ",
                   arena_printf(&trial->arena, "The block also has tensor '%.200s', which moecheck does not apply.",
                                left_out));
    if (!*row->diagnosis && dump->options.activations == ACTIVATIONS_AUTO)
        tally_list(&run->tally, &row->message, " ",
                   "If the server is meant to use another activation format, pass --activations.");
    if (!*row->diagnosis && dump->input.routed_here)
        tally_list(&run->tally, &row->message, " ",
                   "The dump has no topk_weights, so a router that rounds to bf16 would fail too.");
    return !trial->arena.failed || FAIL_NO_MEMORY(error);
}

const Op OP_DUMP = {.request = request, .read = op_read_y, .check = check, .explain = explain};
