#include "cases/import/model_config.h"

#include "base/files.h"
#include "base/names.h"
#include "base/numeric.h"
#include "cases/import/json_file.h"
#include "cases/import/model_quantization.h"
#include "cases/import/model_sizes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *type_of(const json_t *object) {
    return json_string_value(json_object_get(object, "model_type"));
}

static const Family *find_family(const Config *config) {
    const Family *inner = family_find(type_of(config->text));
    return inner->types ? inner : family_find(type_of(config->root));
}

/* DBRX wraps the name in an object. */
static const char *activation_name(const json_t *value) {
    return json_string_value(json_is_object(value) ? json_object_get(value, "name") : value);
}

static void read_curve(Model *model, const Config *config, const Family *family) {
    static const char *const glus[][2] = {{"silu", "swiglu"},         {"swish", "swiglu"},
                                          {"swigluoai", "swiglu"},    {"gelu", "geglu"},
                                          {"gelu_new", "geglu_tanh"}, {"gelu_pytorch_tanh", "geglu_tanh"}};
    const char *const *keys = KEYS("hidden_act", "hidden_activation", "activation_function", "ffn_act_fn");
    const char *key = config_key(config, keys), *name = activation_name(config_value(config, keys));
    const char *glu = family->glu ? family->glu : !key && family->types ? "swiglu" : NULL;
    for (size_t i = 0; !glu && name && i < COUNT_OF(glus); i++)
        glu = names_equal(name, glus[i][0]) ? glus[i][1] : NULL;
    if (!glu)
        model->doubts[KEY_GLU] = key ? arena_printf(config->arena, "key '%s' is '%.60s', which leaves its GLU unknown",
                                                    key, name ? name : "")
                                     : "key 'hidden_act' is missing";
    model->gating = (Gating){glu ? glu_find(glu) : GLU_SWIGLU, 1, INFINITY, 0, 0, 0};
    /* gpt-oss says "silu". */
    if (family->swiglu_oai || (name && names_equal(name, "swigluoai")))
        model->gating = (Gating){GLU_SWIGLU, 1.702, 7, 1, 0, 0};
}

static double layer_limit(const Config *config, const char *const *keys) {
    return json_number_value(json_array_get(config_value(config, keys), (size_t)config_typical_layer(config)));
}

static bool read_gating(Model *model, const Config *config, const Family *family, Error *error) {
    Gating *gating = &model->gating;
    read_curve(model, config, family);
    /* The models that list a limit for each layer apply it after the curve. */
    double limit = layer_limit(config, KEYS("swiglu_limits", "expert_swiglu_limit_list"));
    if (limit)
        gating->glu = glu_find("swiglustep"), gating->limit = limit;
    if (model->shared && limit != layer_limit(config, KEYS("swiglu_limits_shared", "share_expert_swiglu_limit_list")))
        model->doubts[KEY_SHARED] = "its shared expert has another limit than the routed ones", model->shared = 0;
    gating->gate_cap = gating->glu->gate_cap, gating->up_cap = gating->glu->up_cap;
    if (!config_real(config, KEYS("swiglu_alpha"), &gating->alpha, error) ||
        !config_real(config, KEYS("swiglu_limit"), &gating->limit, error) ||
        !config_real(config, KEYS("mlp_gate_softcap"), &gating->gate_cap, error) ||
        !config_real(config, KEYS("mlp_up_softcap"), &gating->up_cap, error))
        return false;
    gating->limit = gating->limit == 0 ? INFINITY : gating->limit;
    return (gating->alpha > 0 && gating->limit > 0) || FAIL(error, "swiglu_alpha and swiglu_limit must be above 0");
}

static bool read_router(Model *model, const Config *config, const Family *family, Error *error) {
    Router *router = &model->router;
    const char *const *normalise = KEYS("norm_topk_prob", "moe_renormalize", "route_norm");
    const char *method = json_string_value(config_value(config, KEYS("topk_method")));
    const char *scoring = json_string_value(config_value(config, KEYS("scoring_func", "score_func")));
    int score = scoring ? names_find(KEYS("softmax", "sigmoid", "sqrtsoftplus"), scoring) : (int)family->score;
    const char *doubt = NULL;
    router->score = MAX(score, 0);
    router->normalise = family->normalise;
    router->weights_input = family->weights_input;
    router->groups_by_best = family->groups_by_best;
    router->scale = 1;
    if (!config_flag(config, normalise, &router->normalise, error) ||
        !config_flag(config, KEYS("moe_apply_router_weight_on_input"), &router->weights_input, error) ||
        !config_real(config,
                     KEYS("routed_scaling_factor", "route_scale", "router_scaling_factor", "moe_routed_scaling_factor",
                          "moe_router_scaling_factor"),
                     &router->scale, error) ||
        !config_whole(config, KEYS("n_group", "num_expert_group"), 0, SPEC_MAX_EXPERTS, &router->groups, &doubt,
                      error) ||
        !config_whole(config, KEYS("topk_group"), 0, SPEC_MAX_EXPERTS, &router->kept_groups, &doubt, error))
        return false;
    if (method && !strcmp(method, "greedy"))
        router->groups = 0;
    bool is_spelt_out = scoring && config_key(config, normalise);
    bool has_more = json_number_value(config_value(config, KEYS("zero_expert_num", "moe_router_logit_softcapping")));
    model->router_is_unknown |= !(family->has_router || is_spelt_out) || score < 0 || doubt || has_more ||
                                model->doubts[KEY_EXPERTS] || model->doubts[KEY_TOP_K];
    return model->router_is_unknown || router_validate(router, error);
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

bool model_config_parse(Model *model, const char *path, int layer, const char *bytes, size_t count, Arena *arena,
                        Error *error) {
    json_t *root = json_file_parse(path, bytes, count, error);
    if (!root)
        return false;
    Config config = config_of(root, layer, arena);
    const Family *family = find_family(&config);
    *model = (Model){.name = name_from_path(path, arena), .bias = family->bias, .interleaved = family->interleaved};
    bool ok = model_read_sizes(model, &config, family, error) && read_gating(model, &config, family, error) &&
              read_router(model, &config, family, error);
    if (ok)
        model_read_quantization(model, &config);
    json_decref(root);
    return (ok && (!arena->failed || FAIL_NO_MEMORY(error))) || FAIL_WITHIN(error, "%s", path);
}

bool model_config_read(Model *model, const char *path, int layer, Arena *arena, Error *error) {
    if (path_is_folder(path) && !(path = path_join(arena, path, "config.json")))
        return FAIL_NO_MEMORY(error);
    Text content = {0};
    bool ok = file_read(path, CONFIG_MAX_BYTES, &content, error) &&
              model_config_parse(model, path, layer, text_string(&content), content.length, arena, error);
    text_free(&content);
    return ok;
}
