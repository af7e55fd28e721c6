#include "cases/import/model_quantization.h"

#include <string.h>

static bool says(const json_t *object, const char *key, const char *start) {
    const char *text = json_string_value(json_object_get(object, key));
    return text && !strncasecmp(text, start, strlen(start));
}

static double number(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

static bool is_block(const json_t *sizes, int rows, int columns) {
    return json_number_value(json_array_get(sizes, 0)) == rows &&
           json_number_value(json_array_get(sizes, 1)) == columns;
}

typedef enum {
    SCHEME_NONE,
    SCHEME_MXFP4,
    SCHEME_MXFP8,
    SCHEME_TENSOR,
    SCHEME_ROW,
    SCHEME_BLOCK,
    SCHEME_FOREIGN
} Scheme;

/* One quantiser, as Quark (dtype, qscheme) or compressed-tensors (type, num_bits, strategy) describes it. */
static Scheme read_scheme(const json_t *quantiser) {
    if (!quantiser || json_is_null(quantiser))
        return SCHEME_NONE;
    double bits = says(quantiser, "type", "float") ? number(quantiser, "num_bits") : 0;
    double group = number(quantiser, "group_size");
    if (bits == 4 || says(quantiser, "dtype", "fp4"))
        return group == MX_BLOCK ? SCHEME_MXFP4 : SCHEME_FOREIGN;
    if (bits != 8 && !says(quantiser, "dtype", "fp8_e4m3"))
        return SCHEME_FOREIGN;
    if (group == MX_BLOCK)
        return SCHEME_MXFP8;
    if (group == FP8_BLOCK || is_block(json_object_get(quantiser, "block_structure"), FP8_BLOCK, FP8_BLOCK) ||
        is_block(json_object_get(quantiser, "block_size"), FP8_BLOCK, FP8_BLOCK))
        return SCHEME_BLOCK;
    if (says(quantiser, "strategy", "tensor") || says(quantiser, "qscheme", "per_tensor"))
        return SCHEME_TENSOR;
    bool by_row = says(quantiser, "strategy", "channel") || says(quantiser, "strategy", "token") ||
                  says(quantiser, "qscheme", "per_channel");
    return by_row ? SCHEME_ROW : SCHEME_FOREIGN;
}

typedef struct {
    Scheme weights, inputs;
    bool dynamic;
} Schemes;

static Schemes read_described(const json_t *weights, const json_t *inputs) {
    bool dynamic =
        json_is_true(json_object_get(inputs, "dynamic")) || json_is_true(json_object_get(inputs, "is_dynamic"));
    return (Schemes){weights ? read_scheme(weights) : SCHEME_FOREIGN, read_scheme(inputs), dynamic};
}

/* The group whose targets mention experts, or else the first. */
static const json_t *experts_group(json_t *groups) {
    const char *name = NULL;
    const json_t *first = NULL;
    json_t *group = NULL;
    json_object_foreach(groups, name, group) {
        const json_t *targets = json_object_get(group, "targets");
        first = first ? first : group;
        for (size_t i = 0; i < json_array_size(targets); i++) {
            const char *target = json_string_value(json_array_get(targets, i));
            if (target && strstr(target, "experts") && !strstr(target, "shared"))
                return group;
        }
    }
    return first;
}

static Schemes read_schemes(const json_t *quantization) {
    const json_t *block = json_object_get(quantization, "weight_block_size");
    if (!json_is_object(quantization))
        return (Schemes){SCHEME_NONE, SCHEME_NONE, false};
    if (says(quantization, "quant_method", "mxfp4"))
        return (Schemes){SCHEME_MXFP4, SCHEME_NONE, false};
    if (says(quantization, "quant_method", "mxfp8"))
        return (Schemes){SCHEME_MXFP8, SCHEME_MXFP8, true};
    if (says(quantization, "quant_method", "fp8")) {
        Scheme scheme = !json_is_array(block)                   ? SCHEME_TENSOR
                        : is_block(block, FP8_BLOCK, FP8_BLOCK) ? SCHEME_BLOCK
                        : is_block(block, 1, MX_BLOCK)          ? SCHEME_MXFP8
                                                                : SCHEME_FOREIGN;
        return (Schemes){scheme, scheme, !says(quantization, "activation_scheme", "static")};
    }
    if (says(quantization, "quant_method", "quark")) {
        const json_t *global = json_object_get(quantization, "global_quant_config");
        return read_described(json_object_get(global, "weight"), json_object_get(global, "input_tensors"));
    }
    const json_t *group = experts_group(json_object_get(quantization, "config_groups"));
    return read_described(json_object_get(group, "weights"), json_object_get(group, "input_activations"));
}

void model_read_quantization(Model *model, const json_t *root, const json_t *text, Arena *arena) {
    /* In the order of Scheme. */
    static const Format *const weights[] = {WEIGHTS_BF16,        WEIGHTS_MXFP4,     WEIGHTS_MXFP8, WEIGHTS_FP8_TENSOR,
                                            WEIGHTS_FP8_CHANNEL, WEIGHTS_FP8_BLOCK, WEIGHTS_BF16};
    static const Format *const activations[] = {ACTIVATIONS_BF16,       ACTIVATIONS_MXFP4,     ACTIVATIONS_MXFP8,
                                                ACTIVATIONS_FP8_TENSOR, ACTIVATIONS_FP8_TOKEN, ACTIVATIONS_FP8_BLOCK,
                                                ACTIVATIONS_BF16};
    const json_t *quantization = json_object_get(root, "quantization_config");
    if (!json_is_object(quantization))
        quantization = json_object_get(text, "quantization_config");
    Schemes schemes = read_schemes(quantization);
    /* DeepSeek-V4 says "fp8", which is true of everything but its routed experts. */
    if (says(text, "expert_dtype", "fp4") && !says(quantization, "quant_method", "quark"))
        schemes = (Schemes){SCHEME_MXFP4, SCHEME_NONE, false};
    bool is_nvfp4 = says(quantization, "moe_quant_algo", "nvfp4");
    bool is_static = schemes.inputs == SCHEME_TENSOR && !schemes.dynamic;
    model->weights = weights[schemes.weights];
    model->activations = is_static ? ACTIVATIONS_FP8_STATIC : activations[schemes.inputs];
    if (schemes.weights == SCHEME_FOREIGN || is_nvfp4) {
        const char *method = is_nvfp4 ? "NVFP4" : json_string_value(json_object_get(quantization, "quant_method"));
        model->foreign_weights = arena_printf(arena, "%.60s", method ? method : "quantised");
        model->activations = ACTIVATIONS_BF16;
    }
}
