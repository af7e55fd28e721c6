#include "cases/import/model_sizes.h"

#include "base/numeric.h"

#define MODEL_WIDTH "hidden_size", "d_model"
/* Some models project tokens to a narrower space, and run their routed experts there. */
#define LATENT_WIDTH "moe_latent_size", "moe_hidden_size", "routed_expert_hidden_size"
#define EXPERT_WIDTH "moe_intermediate_size", "expert_ffn_hidden_size", "expert_intermediate_size"
/* These are the dense layers' width in a model that has a key above. */
#define ANY_WIDTH "intermediate_size", "ffn_hidden_size", "d_ff"
#define EXPERTS "n_routed_experts", "num_local_experts", "num_experts", "moe_num_experts"
#define TOP_K                                                                                                          \
    "num_experts_per_tok", "experts_per_token", "num_experts_per_token", "moe_topk", "moe_top_k", "moe_k",             \
        "top_k_experts"
#define SHARED "n_shared_experts", "num_shared_experts", "num_shared_expert", "moe_num_shared_experts"
#define SHARED_WIDTH                                                                                                   \
    "shared_expert_intermediate_size", "shared_intermediate_size", "moe_shared_expert_intermediate_size",              \
        "shared_experts_intermediate_size", "share_expert_dim", "share_expert_dims"

static const char *const KNOWN[] = {EXPERT_WIDTH, EXPERTS, TOP_K, SHARED, SHARED_WIDTH, NULL};

static bool read_size(const Config *config, const char *const *keys, int most, int *size, const char **doubt,
                      Error *error) {
    if (!config_key(config, keys))
        *doubt = arena_printf(config->arena, "key '%s' is missing, and so are its other names", keys[0]);
    return config_whole(config, keys, 1, most, size, doubt, error);
}

static void suspect(const Config *config, const char *key, const char *what, const char **doubt) {
    if (key)
        *doubt = arena_printf(config->arena, "key '%.100s' may be %s", key, what);
}

/* A type that nobody has checked may keep a size under a name that is new to us. */
static void suspect_other_keys(Model *model, const Config *config) {
    if (!config_key(config, KEYS(EXPERT_WIDTH)))
        suspect(config, config_other_key(config, KNOWN, KEYS("expert", "moe"), KEYS("size", "dim", "width", "ff")),
                "the experts' width", &model->doubts[KEY_INTERMEDIATE]);
    if (!config_key(config, KEYS(LATENT_WIDTH)))
        suspect(config, config_other_key(config, KNOWN, KEYS("expert", "moe"), KEYS("latent")),
                "the width of the experts' input", &model->doubts[KEY_HIDDEN]);
    if (!config_key(config, KEYS(SHARED, SHARED_WIDTH)))
        suspect(config, config_other_key(config, KNOWN, KEYS("share"), KEYS("expert", "intermediate")),
                "about a shared expert", &model->doubts[KEY_SHARED]);
}

/* The GLU acts on each channel alone, so a wide shared expert is the sum of several narrow ones. */
static bool read_shared(Model *model, const Config *config, const Family *family, Error *error) {
    const char **doubt = &model->doubts[KEY_SHARED], *width_key = config_key(config, KEYS(SHARED_WIDTH));
    int count = family->has_shared, width = 0, narrow = model->intermediate;
    if (!config_whole(config, KEYS(SHARED), 0, SPEC_MAX_TOP_K, &count, doubt, error) ||
        !config_whole(config, KEYS(SHARED_WIDTH), 0, SPEC_MAX_TOP_K * SPEC_MAX_SIZE, &width, doubt, error))
        return false;
    int shared = width && narrow ? width / narrow : width_key ? 0 : count;
    if (width && (!narrow || width % narrow))
        *doubt = arena_printf(config->arena, "key '%s' is %d, which is no known multiple of a routed expert's width",
                              width_key, width);
    else if (width && count > 1 && count != shared)
        *doubt = arena_printf(config->arena, "key '%s' may be the width of each of the %d shared experts, or of all",
                              width_key, count);
    else if (shared + model->router.top_k > SPEC_MAX_TOP_K)
        *doubt = arena_printf(config->arena, "its %d shared experts are more than a case can have", shared);
    model->shared = *doubt ? 0 : shared;
    return true;
}

bool model_read_sizes(Model *model, const Config *config, const Family *family, Error *error) {
    const char **doubts = model->doubts;
    bool has_own_width = config_key(config, KEYS(EXPERT_WIDTH));
    bool is_latent = has_own_width && config_key(config, KEYS(LATENT_WIDTH));
    bool shares_width = !has_own_width && config_key(config, KEYS(ANY_WIDTH));
    if (!read_size(config, is_latent ? KEYS(LATENT_WIDTH) : KEYS(MODEL_WIDTH), SPEC_MAX_SIZE, &model->hidden,
                   &doubts[KEY_HIDDEN], error) ||
        !read_size(config, shares_width ? KEYS(ANY_WIDTH) : KEYS(EXPERT_WIDTH), SPEC_MAX_SIZE, &model->intermediate,
                   &doubts[KEY_INTERMEDIATE], error) ||
        !read_size(config, KEYS(EXPERTS), SPEC_MAX_EXPERTS, &model->router.experts, &doubts[KEY_EXPERTS], error) ||
        !read_size(config, KEYS(TOP_K), SPEC_MAX_TOP_K, &model->router.top_k, &doubts[KEY_TOP_K], error))
        return false;
    if (!family->types)
        suspect_other_keys(model, config);
    if (family->unlike)
        doubts[KEY_INTERMEDIATE] = family->unlike;
    /* Its router and its shared experts work outside that space, so they are no part of the kernel's layer. */
    model->router_is_unknown = is_latent;
    return is_latent || read_shared(model, config, family, error);
}
