#include "base/names.h"
#include "base/numeric.h"
#include "cases/checkpoint/checkpoint_input.h"
#include "cases/workload.h"
#include "harness/cli/command.h"
#include "ref/moe/reference.h"

typedef struct {
    SpecList cases;
    Workload workload;
    CheckpointInput input;
    Message out;
} Job;

/* Writes a tensor of floats as doubles, without a copy of the whole. */
static bool write_widened(const Tensor *tensor, const ByteSink *sink, Error *error) {
    const float *values = tensor->data;
    double wide[8192];
    for (size_t first = 0, total = tensor_elements(tensor); first < total; first += COUNT_OF(wide)) {
        size_t count = MIN(COUNT_OF(wide), total - first);
        for (size_t i = 0; i < count; i++)
            wide[i] = values[first + i];
        if (!sink->write(sink->context, wide, count * sizeof *wide, error))
            return false;
    }
    return true;
}

/* With the exact recipe, both bounds are y itself. */
static Tensor bound_tensor(const char *name, const float *bound, const Envelope *envelope, const Recipe *recipe) {
    size_t tokens = (size_t)envelope->tokens, hidden = (size_t)envelope->hidden;
    if (recipe->exact)
        return (Tensor){name, DTYPE_F64, 2, {tokens, hidden}, envelope->y, NULL};
    return (Tensor){name, DTYPE_F64, 2, {tokens, hidden}, bound, write_widened};
}

/* The first `slots` of each token. Generated weights are F32, as kernels get them; a router's keep all their digits. */
static void add_routing(Message *out, const Layer *layer, const Batch *batch, size_t slots, DType weight_type) {
    size_t tokens = (size_t)batch->tokens;
    int32_t *ids = ARENA_NEW(&out->arena, int32_t, tokens * slots);
    double *weights = ARENA_NEW(&out->arena, double, tokens *slots);
    float *narrow = ARENA_NEW(&out->arena, float, tokens *slots);
    for (size_t i = 0; !out->arena.failed && i < tokens * slots; i++) {
        size_t from = i / slots * layer->top_k + i % slots;
        ids[i] = batch->ids[from];
        narrow[i] = (float)(weights[i] = batch->weights[from]);
    }
    message_add(out, (Tensor){"topk_ids", DTYPE_I32, 2, {tokens, slots}, ids, NULL});
    message_add(out, (Tensor){"topk_weights",
                              weight_type,
                              2,
                              {tokens, slots},
                              weight_type == DTYPE_F32 ? (void *)narrow : weights,
                              NULL});
}

static bool add_reference(Message *out, const Layer *layer, const Batch *batch, const Recipe *recipe, Error *error) {
    Envelope envelope;
    if (!envelope_allocate(&envelope, batch->tokens, layer, &out->arena, error) ||
        !reference_evaluate(layer, batch, recipe, &envelope, error))
        return false;
    size_t tokens = (size_t)batch->tokens, hidden = (size_t)envelope.hidden;
    if (!recipe->exact) /* so that y lies between its bounds, which are rounded */
        envelope_round(&envelope, recipe);
    message_add(out, (Tensor){"x", element_dtype(layer->dtype), 2, {tokens, layer_input_width(layer)}, batch->x, NULL});
    message_add(out, (Tensor){"y", DTYPE_F64, 2, {tokens, hidden}, envelope.y, NULL});
    message_add(out, bound_tensor("y_lo", envelope.lo, &envelope, recipe));
    message_add(out, bound_tensor("y_hi", envelope.hi, &envelope, recipe));
    return true;
}

static void set_text(Message *out, const char *key, Text *text) {
    message_set(out, key, "%s", text_string(text));
    text_free(text);
}

static bool from_case(Job *job, const Args *args, const Recipe *recipe, Error *error) {
    uint64_t seed = 0;
    if (!args_unsigned(args, "seed", &seed, error) ||
        !spec_list_parse(&job->cases, args_text(args, "case"), seed, error))
        return false;
    if (job->cases.count != 1)
        return FAIL(error, "--case sweeps over %zu cases; ref writes one", job->cases.count);
    Spec spec = job->cases.specs[0];
    if (spec.reduce != REDUCE_NONE)
        return FAIL(error, "--case: ref writes one rank's layer, not the all-reduce; leave out 'reduce'");
    if (!operation_has(spec.operation, STEPS_QUANTIZE))
        return FAIL(error, "--case: op=%s has many right answers, so there is no reference to write",
                    OPERATION_NAMES[spec.operation]);
    spec.data = spec.data == DATA_ALL ? DATA_NORMAL : spec.data;
    spec.rank = spec.rank == RANK_DISTINCT ? 0 : spec.rank;
    Text text = {0};
    spec_format(&spec, &text);
    set_text(&job->out, "spec", &text);
    Batch batch;
    const Layer *layer = &job->workload.layer;
    if (!workload_open(&job->workload, &spec, error) ||
        !workload_batch(&job->workload, spec.call_count, &batch, NULL, &job->out.arena, error))
        return false;
    add_routing(&job->out, layer, &batch, (size_t)layer->top_k, DTYPE_F32);
    return add_reference(&job->out, layer, &batch, recipe, error);
}

static bool from_checkpoint(Job *job, const Args *args, const Recipe *recipe, Error *error) {
    CheckpointInput *input = &job->input;
    const char *path = NULL, *layer_text = NULL;
    int layer = 0;
    if (!args_require(args, "layer", &layer_text, error) ||
        !args_integer(args, "layer", 0, SPEC_MAX_LAYER, &layer, error) || !args_require(args, "input", &path, error) ||
        !checkpoint_input_open(input, args_text(args, "checkpoint"), layer, path, error))
        return false;
    int format = (int)(input->layer.activations - ACTIVATION_FORMATS);
    if (!args_choice(args, "activations", NAMES_OF(ACTIVATION_FORMATS), &format, error))
        return false;
    if (!checkpoint_input_allows(input, &ACTIVATION_FORMATS[format], error))
        return false;
    input->layer.activations = &ACTIVATION_FORMATS[format];
    if (input->x_was_rounded)
        fprintf(stderr, "note: x is not exact in %s and was rounded to it\n", HALF_NAMES[input->layer.dtype]);
    add_routing(&job->out, &input->layer, &input->batch, (size_t)(input->layer.top_k - input->layer.shared), DTYPE_F64);
    return add_reference(&job->out, &input->layer, &input->batch, recipe, error);
}

static bool run_job(Job *job, const Args *args, Error *error) {
    const char *path = NULL, *recipe_text = args_text(args, "recipe");
    bool has_case = args_has(args, "case");
    if (has_case == args_has(args, "checkpoint"))
        return FAIL(error, "give either --case, or --checkpoint with --layer and --input");
    if (has_case && (args_has(args, "layer") || args_has(args, "input") || args_has(args, "activations")))
        return FAIL(error, "--layer, --input and --activations go with --checkpoint, not --case");
    Recipe recipe;
    if (!args_require(args, "out", &path, error) || !recipe_parse(&recipe, recipe_text ? recipe_text : "", error))
        return false;
    recipe = recipe_plain(recipe);
    Text text = {0};
    recipe_format(&recipe, &text);
    set_text(&job->out, "recipe", &text);
    return (has_case ? from_case : from_checkpoint)(job, args, &recipe, error) && message_save(&job->out, path, error);
}

static int run(const Args *args, Error *error) {
    Job job = {0};
    bool ok = run_job(&job, args, error);
    message_free(&job.out);
    checkpoint_input_close(&job.input);
    workload_close(&job.workload);
    spec_list_free(&job.cases);
    return ok ? STATUS_OK : STATUS_USAGE;
}

const Command COMMAND_REF = {
    .name = "ref",
    .summary = "Write the reference output and its envelope to a file",
    .usage = "(--case SPEC | --checkpoint DIR --layer N --input FILE) [--recipe R] --out FILE",
    .details = "Writes x, topk_ids, topk_weights, y and the envelope y_lo, y_hi as safetensors. A case gives its own\n"
               "call, on normal data and rank 0 unless it says otherwise. An input with only x is routed by the\n"
               "checkpoint's router. Keys left out of the recipe mean f32 and rceil; `--recipe exact` rounds nowhere.",
    .example =
        "moecheck ref --case model=gpt-oss-20b,tokens=4 --out reference.safetensors\n"
        "moecheck ref --checkpoint gpt-oss-20b --layer 3 --input x.safetensors --recipe exact --out y.safetensors",
    .flags = (const Flag[]){{"case", "SPEC", "one case, as key=value,...", false},
                            {"seed", "N", "the seed, unless the case has one", false},
                            {"checkpoint", "DIR", "a folder with config.json and safetensors files", false},
                            {"layer", "N", "the checkpoint's layer", false},
                            {"input", "FILE", "x, and optionally topk_ids and topk_weights", false},
                            {"activations", "F", "the activation format, if not the checkpoint's", false},
                            {"recipe", "R", "where to round", false},
                            {"out", "FILE", "the safetensors file to write", false},
                            {0}},
    .run = run,
};
