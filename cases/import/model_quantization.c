#include "cases/import/model_quantization.h"

#include "base/numeric.h"
#include "cases/import/module_patterns.h"

#include <string.h>

static bool says(const json_t *object, const char *key, const char *start) {
    const char *text = json_string_value(json_object_get(object, key));
    return text && !strncasecmp(text, start, strlen(start));
}

/* The first of the keys that has a number. */
static double number(const json_t *object, const char *const *keys, double otherwise) {
    while (*keys && !json_is_number(json_object_get(object, *keys)))
        keys++;
    return *keys ? json_number_value(json_object_get(object, *keys)) : otherwise;
}

/* A format as a config describes it. Sizes are doubles, as JSON's are; 0 rows describe none that moecheck has. */
typedef struct {
    Element code;
    double block_rows, block;
    bool is_static;
} Quantiser;

typedef struct {
    Quantiser weights, inputs;
} Scheme;

static const Quantiser NONE = {ELEMENT_BF16, 1, 0, false}, FOREIGN = {ELEMENT_BF16, 0, 0, false},
                       MXFP4 = {ELEMENT_E2M1, 1, MX_BLOCK, false}, MXFP8 = {ELEMENT_E4M3FN, 1, MX_BLOCK, false},
                       NVFP4 = {ELEMENT_E2M1, 1, LEAST_BLOCK, false};

static const Format *find_format(const Format *table, Quantiser wanted) {
    while (table->name && (table->code != wanted.code || table->block_rows != wanted.block_rows ||
                           table->block != wanted.block || (table->scaling == SCALING_STATIC) != wanted.is_static))
        table++;
    return table->name ? table : NULL;
}

static Quantiser integers(double bits, bool symmetric, double block_rows, double block) {
    Element code = bits == 8 ? ELEMENT_INT8 : symmetric ? ELEMENT_INT4 : ELEMENT_UINT4;
    return bits == 4 || (bits == 8 && symmetric) ? (Quantiser){code, block_rows, MAX(block, 0), false} : FOREIGN;
}

static Quantiser in_blocks(Element code, const json_t *sizes) {
    return (Quantiser){code, json_number_value(json_array_get(sizes, 0)), json_number_value(json_array_get(sizes, 1)),
                       false};
}

/* One quantiser, as Quark (dtype, qscheme) or compressed-tensors (type, num_bits, strategy) describes it. */
static Quantiser read_quantiser(const json_t *described) {
    if (!described || json_is_null(described))
        return NONE;
    /* Quark lists the stages of a two-level scheme. The narrow one gives the codes. */
    for (size_t i = 0; i < json_array_size(described); i++)
        if (says(json_array_get(described, i), "dtype", "fp4") || says(json_array_get(described, i), "dtype", "int4"))
            described = json_array_get(described, i);
    double bits = number(described, KEYS("num_bits"), 0), group = MAX(number(described, KEYS("group_size"), 0), 0);
    const json_t *block = json_object_get(described, "block_structure");
    block = json_is_array(block) ? block : json_object_get(described, "block_size");
    bool whole = !group && (says(described, "strategy", "tensor") || says(described, "qscheme", "per_tensor"));
    bool by_row = group || says(described, "strategy", "channel") || says(described, "strategy", "token") ||
                  says(described, "qscheme", "per_channel");
    Quantiser read = json_is_array(block) ? in_blocks(ELEMENT_BF16, block)
                                          : (Quantiser){ELEMENT_BF16, whole ? ALL_ROWS : by_row, group, false};
    bool is_float = says(described, "type", "float");
    if ((is_float && bits == 4) || says(described, "dtype", "fp4"))
        read.code = ELEMENT_E2M1;
    else if ((is_float && bits == 8) || says(described, "dtype", "fp8_e4m3"))
        read.code = ELEMENT_E4M3FN;
    else if (says(described, "dtype", "fp6_e2m3") || says(described, "dtype", "fp6_e3m2"))
        read.code = says(described, "dtype", "fp6_e2m3") ? ELEMENT_E2M3 : ELEMENT_E3M2;
    else if (says(described, "dtype", "int4") || says(described, "dtype", "uint4") || says(described, "dtype", "int8"))
        bits = says(described, "dtype", "int8") ? 8 : 4;
    else if (!says(described, "type", "int"))
        return FOREIGN;
    bool symmetric = !json_is_false(json_object_get(described, "symmetric"));
    return read.code == ELEMENT_BF16 ? integers(bits, symmetric, read.block_rows, read.block) : read;
}

static Scheme read_described(const json_t *weights, const json_t *inputs) {
    Scheme scheme = {weights ? read_quantiser(weights) : FOREIGN, read_quantiser(inputs)};
    scheme.inputs.is_static = scheme.inputs.block_rows == ALL_ROWS &&
                              !json_is_true(json_object_get(inputs, "dynamic")) &&
                              !json_is_true(json_object_get(inputs, "is_dynamic"));
    return scheme;
}

static Scheme read_quark(const json_t *quantization, int layer) {
    const char *pattern = NULL;
    json_t *own = NULL;
    json_object_foreach(json_object_get(quantization, "layer_quant_config"), pattern, own) {
        if (pattern_names_experts(pattern, layer))
            return read_described(json_object_get(own, "weight"), json_object_get(own, "input_tensors"));
    }
    const json_t *global = json_object_get(quantization, "global_quant_config");
    return read_described(json_object_get(global, "weight"), json_object_get(global, "input_tensors"));
}

/* How surely a group of compressed-tensors is the experts'. Its targets are module names, or classes. */
static int aim(const json_t *targets, int layer) {
    int best = patterns_name_experts(targets, layer) ? 3 : 0;
    for (size_t i = 0; i < json_array_size(targets); i++) {
        const char *target = json_string_value(json_array_get(targets, i));
        if (target)
            best = MAX(best, strstr(target, "experts") && !strstr(target, "shared") ? 2 : !strcmp(target, "Linear"));
    }
    return best;
}

static Scheme read_groups(json_t *groups, int layer) {
    const char *name = NULL;
    const json_t *chosen = NULL;
    json_t *group = NULL;
    int best = -1;
    json_object_foreach(groups, name, group) {
        int own = aim(json_object_get(group, "targets"), layer);
        chosen = own > best ? group : chosen;
        best = MAX(best, own);
    }
    return read_described(json_object_get(chosen, "weights"), json_object_get(chosen, "input_activations"));
}

static Scheme read_fp8(const json_t *quantization, bool is_static) {
    const json_t *block = json_object_get(quantization, "weight_block_size");
    Quantiser weights = in_blocks(ELEMENT_E4M3FN, block);
    if (json_is_array(block))
        return (Scheme){weights, {ELEMENT_E4M3FN, 1, weights.block, false}};
    return (Scheme){{ELEMENT_E4M3FN, ALL_ROWS, 0, false}, {ELEMENT_E4M3FN, ALL_ROWS, 0, is_static}};
}

static bool stores_mxfp4(const json_t *object) {
    for (const char *const *key = KEYS("store_dtype", "expert_dtype"); *key; key++)
        if (says(object, *key, "fp4") || says(object, *key, "mxfp4"))
            return true;
    return false;
}

static Scheme read_scheme(const json_t *quantization, const json_t *text, int layer) {
    for (const char *const *key = KEYS("exclude", "ignore", "ignored_layers", "modules_to_not_convert"); *key; key++)
        if (patterns_name_experts(json_object_get(quantization, *key), layer))
            return (Scheme){NONE, NONE};
    if (says(quantization, "moe_quant_algo", "nvfp4") || says(quantization, "quant_algo", "nvfp4"))
        return (Scheme){NVFP4, NVFP4};
    if (says(quantization, "quant_algo", "w4a16_nvfp4"))
        return (Scheme){NVFP4, NONE};
    if (says(quantization, "quant_method", "quark"))
        return read_quark(quantization, layer);
    /* DeepSeek-V4 says "fp8", which is true of everything but its routed experts. */
    if (says(quantization, "quant_method", "mxfp4") || stores_mxfp4(quantization) || stores_mxfp4(text))
        return (Scheme){MXFP4, NONE};
    if (!json_is_object(quantization))
        return (Scheme){NONE, NONE};
    if (says(quantization, "quant_method", "mxfp8") || says(quantization, "quant_algo", "mxfp8"))
        return (Scheme){MXFP8, MXFP8};
    if (says(quantization, "quant_method", "fp8"))
        return read_fp8(quantization, says(quantization, "activation_scheme", "static"));
    const char *algorithm = json_string_value(json_object_get(quantization, "quant_algo"));
    if (algorithm && !strcasecmp(algorithm, "fp8"))
        return read_fp8(quantization, true);
    bool is_awq = says(quantization, "quant_method", "awq");
    if (is_awq || says(quantization, "quant_method", "gptq")) {
        bool symmetric = is_awq == json_is_false(json_object_get(quantization, is_awq ? "zero_point" : "sym"));
        double group = number(quantization, KEYS("group_size", "q_group_size"), 128);
        return (Scheme){integers(number(quantization, KEYS("bits", "w_bit"), 0), symmetric, 1, group), NONE};
    }
    return read_groups(json_object_get(quantization, "config_groups"), layer);
}

void model_read_quantization(Model *model, const Config *config) {
    const json_t *quantization = json_object_get(config->root, "quantization_config");
    if (!json_is_object(quantization))
        quantization = json_object_get(config->text, "quantization_config");
    Scheme scheme = read_scheme(quantization, config->text, config_typical_layer(config));
    const Format *weights = find_format(WEIGHT_FORMATS, scheme.weights);
    const Format *activations = find_format(ACTIVATION_FORMATS, scheme.inputs);
    const char *method = json_string_value(json_object_get(quantization, "quant_method"));
    model->weights = weights ? weights : WEIGHTS_BF16;
    model->activations = weights && activations ? activations : ACTIVATIONS_BF16;
    if (!weights || !activations)
        model->doubts[weights ? KEY_ACTIVATIONS : KEY_WEIGHTS] =
            arena_printf(config->arena, "its quantization_config (%.60s) describes %s that moecheck has no format for",
                         method ? method : "no quant_method", weights ? "activations" : "weights");
    model->zeros_are_exact =
        says(quantization, "checkpoint_format", "gptq_v2") || says(quantization, "format", "gptq_v2");
}
