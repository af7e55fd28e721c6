#include "cases/models.h"

#include "base/csv/csv_table.h"
#include "base/files.h"
#include "base/names.h"
#include "base/numeric.h"
#include "cases/import/model_config.h"

#include <math.h>
#include <string.h>

#define SIZES(hidden_size, intermediate_size, shared_experts)                                                          \
    .hidden = (hidden_size), .intermediate = (intermediate_size), .shared = (shared_experts)
#define ROUTER(count, chosen, kind, ...) .router = {.experts = (count), .top_k = (chosen), .score = (kind), __VA_ARGS__}
#define SOFTMAX(count, chosen) ROUTER(count, chosen, SCORE_SOFTMAX, .normalise = true, .scale = 1)
#define SIGMOID(count, chosen, ...) ROUTER(count, chosen, SCORE_SIGMOID, .normalise = true, __VA_ARGS__)
#define SOFTPLUS(count, chosen, ...) ROUTER(count, chosen, SCORE_SQRT_SOFTPLUS, .normalise = true, __VA_ARGS__)
#define ON_INPUT(count) ROUTER(count, 1, SCORE_SIGMOID, .scale = 1, .weights_input = true)
#define SILU(clamp) .gating = {GLU_SWIGLU, 1, (clamp), 0, 0, 0}
#define SWIGLU_OAI .gating = {GLU_SWIGLU, 1.702, 7, 1, 0, 0}
#define FORMATS(stored, served) .weights = WEIGHTS_##stored, .activations = ACTIVATIONS_##served

const Model MODELS[] = {
    {"gpt-oss-20b", SIZES(2880, 2880, 0), SOFTMAX(32, 4), FORMATS(MXFP4, BF16), SWIGLU_OAI, .bias = true},
    {"gpt-oss-120b", SIZES(2880, 2880, 0), SOFTMAX(128, 4), FORMATS(MXFP4, BF16), SWIGLU_OAI, .bias = true},
    {"DeepSeek-R1", "DeepSeek-R1-0528", SIZES(7168, 2048, 1),
     SIGMOID(256, 8, .scale = 2.5, .groups = 8, .kept_groups = 4), FORMATS(FP8_BLOCK, FP8_BLOCK), SILU(INFINITY)},
    {"DeepSeek-V3", "DeepSeek-V3-0324", SIZES(7168, 2048, 1),
     SIGMOID(256, 8, .scale = 2.5, .groups = 8, .kept_groups = 4), FORMATS(FP8_BLOCK, FP8_BLOCK), SILU(INFINITY)},
    {"DeepSeek-V4-Flash", SIZES(4096, 2048, 1), SOFTPLUS(256, 6, .scale = 1.5), FORMATS(MXFP4, BF16), SILU(10)},
    {"DeepSeek-V4-Pro", SIZES(7168, 3072, 1), SOFTPLUS(384, 6, .scale = 2.5), FORMATS(MXFP4, BF16), SILU(10)},
    {"MiniMax-M3", SIZES(6144, 3072, 1), SIGMOID(128, 4, .scale = 2), FORMATS(BF16, BF16), SWIGLU_OAI},
    {"MiniMax-M3-MXFP8", SIZES(6144, 3072, 1), SIGMOID(128, 4, .scale = 2), FORMATS(MXFP8, MXFP8), SWIGLU_OAI},
    {"MiniMax-M2", SIZES(3072, 1536, 0), SIGMOID(256, 8, .scale = 1), FORMATS(FP8_BLOCK, FP8_BLOCK), SILU(INFINITY)},
    {"MiniMax-M2.5", SIZES(3072, 1536, 0), SIGMOID(256, 8, .scale = 1), FORMATS(FP8_BLOCK, FP8_BLOCK), SILU(INFINITY)},
    {"Kimi-K2", "Kimi-K2-Instruct", SIZES(7168, 2048, 1), SIGMOID(384, 8, .scale = 2.827),
     FORMATS(FP8_BLOCK, FP8_BLOCK), SILU(INFINITY)},
    {"Qwen3-235B-A22B", "Qwen3-235B", SIZES(4096, 1536, 0), SOFTMAX(128, 8), FORMATS(BF16, BF16), SILU(INFINITY)},
    {"Qwen3-30B-A3B", "Qwen3-30B", SIZES(2048, 768, 0), SOFTMAX(128, 8), FORMATS(BF16, BF16), SILU(INFINITY)},
    {"Qwen3-Next-80B-A3B", "Qwen3-Next Qwen3-Next-80B-A3B-Thinking Qwen3-Next-80B-A3B-Instruct", SIZES(2048, 512, 1),
     SOFTMAX(512, 10), FORMATS(BF16, BF16), SILU(INFINITY)},
    {"Mixtral-8x7B", "Mixtral-8x7B-v0.1 Mixtral-8x7B-Instruct-v0.1", SIZES(4096, 14336, 0), SOFTMAX(8, 2),
     FORMATS(BF16, BF16), SILU(INFINITY)},
    {"GLM-4.5-FP8", SIZES(5120, 1536, 1), SIGMOID(160, 8, .scale = 2.5), FORMATS(FP8_CHANNEL, FP8_TOKEN),
     SILU(INFINITY)},
    {"Llama-4-Scout", "Llama-4-Scout-17B-16E Llama-4-Scout-17B-16E-Instruct", SIZES(5120, 8192, 1), ON_INPUT(16),
     FORMATS(BF16, BF16), SILU(INFINITY)},
    {"Llama-4-Maverick", "Llama-4-Maverick-17B-128E Llama-4-Maverick-17B-128E-Instruct", SIZES(5120, 8192, 1),
     ON_INPUT(128), FORMATS(BF16, BF16), SILU(INFINITY)},
    {0},
};

/* "owner/name" has one slash, and does not begin as a path does. */
static bool looks_like_path(const char *text) {
    const char *dot = strrchr(text, '.');
    return (*text && strchr("/.~", *text)) || strchr(text, '/') != strrchr(text, '/') || (dot && !strcmp(dot, ".json"));
}

const Model *model_find(const char *name) {
    CsvColumn names[COUNT_OF(MODELS)];
    for (size_t i = 0; i < COUNT_OF(MODELS); i++)
        names[i] = (CsvColumn){.name = MODELS[i].name, .aliases = MODELS[i].aliases};
    int index = looks_like_path(name) ? -1 : csv_columns_find(names, path_name(name));
    return index < 0 ? NULL : &MODELS[index];
}

static bool fail_unknown_model(const char *name, Error *error) {
    const char *names[COUNT_OF(MODELS)];
    int index = 0;
    for (size_t i = 0; i < COUNT_OF(MODELS); i++)
        names[i] = MODELS[i].name;
    names_choose(names, "model", path_name(name), &index, error);
    return FAIL(error, "%s, or the path of a config.json", error->message);
}

bool model_load(Model *model, const char *name_or_path, Arena *arena, Error *error) {
    const Model *known = model_find(name_or_path);
    if (known && !(strchr(name_or_path, '/') && path_exists(name_or_path))) {
        *model = *known;
        return true;
    }
    if (!looks_like_path(name_or_path) && !path_exists(name_or_path))
        return fail_unknown_model(name_or_path, error);
    return model_config_read(model, name_or_path, ANY_LAYER, arena, error);
}

Spec model_spec(const Model *model) {
    Spec spec = spec_with_defaults(model->hidden, model->intermediate, model->router.experts + model->shared,
                                   model->router.top_k + model->shared, DEFAULT_TOKENS);
    spec.model = model->name;
    spec.shared = model->shared;
    spec.weights = model->weights;
    spec.activations = model->activations;
    spec.glu = model->gating.glu;
    spec.alpha = model->gating.alpha;
    spec.limit = model->gating.limit;
    spec.beta = model->gating.beta;
    spec.gate_cap = model->gating.gate_cap;
    spec.up_cap = model->gating.up_cap;
    spec.dtype = model->dtype;
    spec.bias = model->bias;
    spec.weight_at = model->router.weights_input ? WEIGHT_AT_INPUT : WEIGHT_AT_OUTPUT;
    return spec;
}

void model_describe(const Model *model, Text *text) {
    static const char *const scores[] = {"softmax", "sigmoid", "sqrt-softplus"};
    text_printf(text, "%dx%d, top %d of %d experts by %s", model->hidden, model->intermediate, model->router.top_k,
                model->router.experts, scores[model->router.score]);
    if (model->shared)
        text_printf(text, " and %d shared", model->shared);
    text_printf(text, ", %s weights, %s activations", model->weights->name, model->activations->name);
}
