#include "harness/trial/dump_trial.h"

#include "cases/spec/spec_keys.h"
#include "harness/diagnosis/diagnosis.h"
#include "harness/judge/recipe_search.h"
#include "harness/judge/tally.h"
#include "harness/trial/checkpoint_input.h"

#include <math.h>

/* How far, relatively, a router that works in fp32 may put a routing weight from ours. */
static const double ROUTER_ERROR = 0x1p-16;

typedef struct {
    const DumpOptions *options;
    CheckpointInput input;
    SpecList specs; /* the one case that has the dump's layer and token count */
    uint16_t *y;
    Arena *arena;
} Dump;

typedef struct {
    Layer layer;
    Judgement judgement;
} Attempt;

static bool describe_as_case(Dump *dump, Error *error) {
    const DumpOptions *options = dump->options;
    Text text = {0};
    text_printf(&text,
                "tokens=%d,calls=none,repeats=1,rank=0,data=outliers,layer=%d,checkpoint=", dump->input.batch.tokens,
                options->layer);
    spec_append_escaped(&text, options->checkpoint);
    if (options->activations != ACTIVATIONS_AUTO)
        text_printf(&text, ",activations=%s", options->activations->name);
    bool ok = text.failed ? FAIL_NO_MEMORY(error) : spec_list_parse(&dump->specs, text.data, 0, error);
    text_free(&text);
    return ok;
}

static bool open_dump(Dump *dump, Error *error) {
    const DumpOptions *options = dump->options;
    CheckpointInput *input = &dump->input;
    bool y_was_rounded = false;
    if (!checkpoint_input_open(input, options->checkpoint, options->layer, options->path, error))
        return false;
    if (input->x_was_rounded)
        return FAIL(error, "%s: tensor 'x' is not exact in bf16; only layers that run in bf16 can be judged",
                    options->path);
    if (input->routed_here)
        input->batch.weight_error = ROUTER_ERROR;
    if (!(dump->y = ARENA_NEW(dump->arena, uint16_t, (size_t)input->batch.tokens * (size_t)input->layer.hidden)))
        return FAIL_NO_MEMORY(error);
    return (checkpoint_input_bf16(input, "y", dump->y, &y_was_rounded, error) ||
            FAIL_WITHIN(error, "%s", options->path)) &&
           describe_as_case(dump, error);
}

static bool attempt(const Dump *dump, const Format *activations, const Recipe *recipe, Attempt *result, Error *error) {
    result->layer = dump->input.layer;
    result->layer.activations = activations;
    Call call = {.layer = &result->layer, .batch = &dump->input.batch};
    return judge_call(&call, recipe, NULL, dump->y, true, &result->judgement, dump->arena, error);
}

static bool fails(const Attempt *result) {
    return result->judgement.cause != CAUSE_NONE;
}

/* The attempt that passes, or else the one that comes nearest. */
static bool find_best(const Dump *dump, const Recipe *recipe, Attempt *best, Error *error) {
    const DumpOptions *options = dump->options;
    const Format *usual = dump->specs.specs->activations;
    Recipe exact;
    Attempt other;
    if (!attempt(dump, usual, recipe, best, error))
        return false;
    if (options->activations != ACTIVATIONS_AUTO)
        return true;
    if (fails(best) && usual != ACTIVATIONS_BF16) {
        if (!attempt(dump, ACTIVATIONS_BF16, recipe, &other, error))
            return false;
        if (!fails(&other) || other.judgement.rms_error < best->judgement.rms_error)
            *best = other;
    }
    if (fails(best) && !options->recipe) {
        if (!recipe_parse(&exact, "exact", error) || !attempt(dump, ACTIVATIONS_BF16, &exact, &other, error))
            return false;
        if (!fails(&other))
            *best = other;
    }
    return true;
}

/* The likeliest reasons for a failure that is no kernel's fault. */
static void add_advice(const Dump *dump, ResultRow *row) {
    if (*row->diagnosis)
        return;
    const char *formats = dump->options->activations == ACTIVATIONS_AUTO
                              ? " If the server is meant to use another activation format, pass --activations."
                              : "";
    const char *routing =
        dump->input.routed_here ? " The dump has no topk_weights, so a router that rounds to bf16 would fail too." : "";
    row->message = arena_printf(dump->arena, "%s%s%s", row->message, formats, routing);
}

static bool judge_dump(const Dump *dump, ResultRow *row, Error *error) {
    const CheckpointInput *input = &dump->input;
    Recipe recipe = dump->options->recipe ? *dump->options->recipe : recipe_unknown();
    Attempt best;
    if (!find_best(dump, &recipe, &best, error))
        return false;
    Tally tally = tally_begin(row, dump->specs.specs, dump->arena);
    row->kernel = "dump";
    row->arch = "unknown";
    row->label = dump->options->label;
    tally_judgement(&tally, &best.judgement, 0, &(Call){.layer = &best.layer, .batch = &input->batch});
    if (!fails(&best) && best.judgement.tokens && isnan(best.judgement.envelope))
        row->message = "The reference is not a number: the checkpoint has a weight or a scale that is not finite.";
    if (!tally_finish(&tally, error))
        return false;
    CallRecord call = {.layer = best.layer,
                       .batch = input->batch,
                       .recipe = best.judgement.recipe,
                       .declared = recipe,
                       .outside = best.judgement.outside_by_token,
                       .y = dump->y,
                       .cause = row->cause};
    if (fails(&best)) {
        if (!diagnose(dump->specs.specs, &call, 1, row, dump->arena, error))
            return false;
        add_advice(dump, row);
    }
    return !dump->arena->failed || FAIL_NO_MEMORY(error);
}

bool dump_trial_run(const DumpOptions *options, ResultRow *row, Arena *arena, Error *error) {
    Dump dump = {.options = options, .arena = arena};
    bool ok = open_dump(&dump, error) && judge_dump(&dump, row, error);
    checkpoint_input_close(&dump.input);
    spec_list_free(&dump.specs);
    return ok;
}
