#include "cases/import/model_config.h"

#include "base/files.h"
#include "base/names.h"
#include "base/numeric.h"
#include "cases/import/json_file.h"
#include "cases/import/model_quantization.h"
#include "cases/spec/spec.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* What a model_type implies where its config is silent or misleading. */
typedef struct {
    const char *type;
    RouterScore score;
    bool normalise; /* unless norm_topk_prob says otherwise */
    bool swiglu_oai, bias;
    bool weights_input; /* with one shared expert, which has no key */
    bool groups_by_best;
} Family;

static const Family FAMILIES[] = {
    {"gpt_oss", SCORE_SOFTMAX, .normalise = true, .swiglu_oai = true, .bias = true},
    {"mixtral", SCORE_SOFTMAX, .normalise = true},
    {"qwen2_moe", SCORE_SOFTMAX, .normalise = false},
    {"qwen3_moe", SCORE_SOFTMAX, .normalise = false},
    {"qwen3_next", SCORE_SOFTMAX, .normalise = true},
    {"qwen3_vl_moe", SCORE_SOFTMAX, .normalise = true},
    {"qwen3_5_moe", SCORE_SOFTMAX, .normalise = true},
    {"deepseek_v2", SCORE_SOFTMAX, .groups_by_best = true},
    {"deepseek_v3", SCORE_SIGMOID, .normalise = true},
    {"deepseek_v32", SCORE_SIGMOID, .normalise = true},
    {"deepseek_v4", SCORE_SQRT_SOFTPLUS, .normalise = true},
    {"kimi_k2", SCORE_SIGMOID, .normalise = true},
    {"glm4_moe", SCORE_SIGMOID, .normalise = true},
    {"glm_moe_dsa", SCORE_SIGMOID, .normalise = true},
    {"minimax_m2", SCORE_SIGMOID, .normalise = true},
    {"minimax_m3", SCORE_SIGMOID, .normalise = true, .swiglu_oai = true},
    {"minimax_m3_vl", SCORE_SIGMOID, .normalise = true, .swiglu_oai = true},
    {"llama4", SCORE_SIGMOID, .weights_input = true},
    {"llama4_text", SCORE_SIGMOID, .weights_input = true},
};

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The first of the keys that has a value, or NULL. */
static const char *present_key(const json_t *object, const char *const *keys) {
    while (*keys && (!json_object_get(object, *keys) || json_is_null(json_object_get(object, *keys))))
        keys++;
    return *keys;
}

/* These leave *value as it was if no key is present. */
static bool read_real(const json_t *object, const char *const *keys, double *value, Error *error) {
    const char *key = present_key(object, keys);
    if (key && !json_is_number(json_object_get(object, key)))
        return FAIL(error, "key '%s': expected a number", key);
    *value = key ? json_number_value(json_object_get(object, key)) : *value;
    return true;
}

static bool read_whole(const json_t *object, const char *const *keys, int least, int most, int *value, Error *error) {
    double number = *value;
    if (!read_real(object, keys, &number, error))
        return false;
    const char *key = present_key(object, keys);
    if (!key && number < least)
        return FAIL(error, "key '%s' is missing", keys[0]);
    if (number < least || number > most || number != floor(number))
        return FAIL(error, "key '%s': expected a whole number from %d to %d, not %g", key, least, most, number);
    *value = (int)number;
    return true;
}

static bool read_choice(const json_t *object, const char *key, const char *const *names, int *index, Error *error) {
    const char *text = json_string_value(json_object_get(object, key));
    if (!present_key(object, KEYS(key)))
        return true;
    return (text ? names_choose(names, "value", text, index, error) : FAIL(error, "expected text")) ||
           FAIL_WITHIN(error, "key '%s'", key);
}

static const Family *find_family(const json_t *root, const json_t *text, Error *error) {
    const char *types[COUNT_OF(FAMILIES) + 1] = {NULL};
    for (size_t i = 0; i < COUNT_OF(FAMILIES); i++)
        types[i] = FAMILIES[i].type;
    const char *inner = json_string_value(json_object_get(text, "model_type"));
    const char *outer = json_string_value(json_object_get(root, "model_type"));
    int index = inner ? names_find(types, inner) : -1;
    if (!inner && !outer)
        error_format(error, "key 'model_type' is missing");
    else if (index < 0)
        names_choose(types, "model_type", outer ? outer : inner, &index, error);
    return index < 0 ? NULL : &FAMILIES[index];
}

static bool read_sizes(Model *model, const json_t *text, const Family *family, Error *error) {
    model->shared = family->weights_input;
    if (!read_whole(text, KEYS("hidden_size"), 1, SPEC_MAX_SIZE, &model->hidden, error) ||
        !read_whole(text, KEYS("moe_intermediate_size", "intermediate_size"), 1, SPEC_MAX_SIZE, &model->intermediate,
                    error) ||
        !read_whole(text, KEYS("n_routed_experts", "num_local_experts", "num_experts"), 1, SPEC_MAX_EXPERTS,
                    &model->router.experts, error) ||
        !read_whole(text, KEYS("num_experts_per_tok", "experts_per_token"), 1, SPEC_MAX_TOP_K, &model->router.top_k,
                    error) ||
        !read_whole(text, KEYS("n_shared_experts"), 0, SPEC_MAX_TOP_K, &model->shared, error))
        return false;
    /* The GLU acts on each channel alone, so a wide shared expert is the sum of several narrow ones. */
    int width = model->shared * model->intermediate;
    if (!read_whole(text, KEYS("shared_expert_intermediate_size", "shared_intermediate_size"), 0,
                    SPEC_MAX_TOP_K * SPEC_MAX_SIZE, &width, error))
        return false;
    model->shared = width / model->intermediate;
    if (width % model->intermediate || model->shared + model->router.top_k > SPEC_MAX_TOP_K)
        return FAIL(error, "the shared experts' width, %d, is not a small multiple of a routed expert's, %d", width,
                    model->intermediate);
    return true;
}

static bool read_gating(Gating *gating, const json_t *text, const Family *family, Error *error) {
    enum { ACT_SILU, ACT_SWISH, ACT_GELU, ACT_OAI };
    int activation = ACT_SILU;
    if (!read_choice(text, "hidden_act", KEYS("silu", "swish", "gelu", "swigluoai"), &activation, error))
        return false;
    /* gpt-oss says "silu". */
    if (family->swiglu_oai || activation == ACT_OAI)
        *gating = (Gating){GLU_SWIGLU, 1.702, 7, 1};
    else
        *gating = (Gating){activation == ACT_GELU ? GLU_GEGLU : GLU_SWIGLU, 1, INFINITY, 0};
    if (!read_real(text, KEYS("swiglu_alpha"), &gating->alpha, error) ||
        !read_real(text, KEYS("swiglu_limit"), &gating->limit, error))
        return false;
    gating->limit = gating->limit == 0 ? INFINITY : gating->limit;
    return (gating->alpha > 0 && gating->limit > 0) || FAIL(error, "swiglu_alpha and swiglu_limit must be above 0");
}

static bool read_router(Router *router, const json_t *text, const Family *family, Error *error) {
    const json_t *normalise = json_object_get(text, "norm_topk_prob");
    const char *method = json_string_value(json_object_get(text, "topk_method"));
    int score = family->score;
    if (present_key(text, KEYS("norm_topk_prob")) && !json_is_boolean(normalise))
        return FAIL(error, "key 'norm_topk_prob': expected true or false");
    router->normalise = json_is_boolean(normalise) ? json_is_true(normalise) : family->normalise;
    router->weights_input = family->weights_input;
    router->groups_by_best = family->groups_by_best;
    router->scale = 1;
    if (!read_choice(text, "scoring_func", KEYS("softmax", "sigmoid", "sqrtsoftplus"), &score, error) ||
        !read_real(text, KEYS("routed_scaling_factor"), &router->scale, error) ||
        !read_whole(text, KEYS("n_group"), 0, SPEC_MAX_EXPERTS, &router->groups, error) ||
        !read_whole(text, KEYS("topk_group"), 0, SPEC_MAX_EXPERTS, &router->kept_groups, error))
        return false;
    router->score = score;
    if (method && !strcmp(method, "greedy"))
        router->groups = 0;
    return router_validate(router, error);
}

/* The folder's name, or the repository's for .../models--OWNER--NAME/snapshots/HASH in a Hugging Face cache. */
static const char *name_from_path(const char *path, Arena *arena) {
    if (strcmp(path_name(path), "config.json") != 0)
        return arena_strdup(arena, path_name(path));
    const char *folder = path_folder(arena, path);
    char *real = folder ? realpath(folder, NULL) : NULL, *snapshots = real ? strstr(real, "/snapshots/") : NULL;
    if (snapshots)
        *snapshots = '\0';
    const char *name = real && real[1] ? path_name(real) : "config.json";
    for (const char *dashes; snapshots && (dashes = strstr(name, "--")) && dashes[2];)
        name = dashes + 2;
    name = arena_strdup(arena, name);
    free(real);
    return name;
}

bool model_config_parse(Model *model, const char *path, const char *bytes, size_t count, Arena *arena, Error *error) {
    json_t *root = json_file_parse(path, bytes, count, error);
    if (!root)
        return false;
    /* A multimodal model nests its language model, and its vision_config reuses the same key names. */
    const json_t *nested = json_object_get(root, "text_config"), *text = json_is_object(nested) ? nested : root;
    const Family *family = find_family(root, text, error);
    *model = (Model){.name = name_from_path(path, arena), .bias = family && family->bias};
    bool ok = family && read_sizes(model, text, family, error) && read_gating(&model->gating, text, family, error) &&
              read_router(&model->router, text, family, error);
    if (ok)
        model_read_quantization(model, root, text, arena);
    json_decref(root);
    return (ok && (!arena->failed || FAIL_NO_MEMORY(error))) || FAIL_WITHIN(error, "%s", path);
}

bool model_config_read(Model *model, const char *path, Arena *arena, Error *error) {
    if (path_is_folder(path) && !(path = path_join(arena, path, "config.json")))
        return FAIL_NO_MEMORY(error);
    Text content = {0};
    bool ok = file_read(path, CONFIG_MAX_BYTES, &content, error) &&
              model_config_parse(model, path, text_string(&content), content.length, arena, error);
    text_free(&content);
    return ok;
}
