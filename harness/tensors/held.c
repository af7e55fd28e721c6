#include "harness/tensors/held.h"

#include "base/names.h"
#include "base/numeric.h"
#include "cases/checkpoint/tensor_values.h"
#include "cases/spec/spec_fill.h"
#include "cases/tensor_types.h"
#include "harness/judge/recipe_search.h"

#include <math.h>

enum { FEW_TOKENS = 32 };

static const struct {
    const char *input, *output, *ids;
    const char *more_outputs[4];
} NAMES[] = {
    [OPERATION_MOE] = {"x", "y", "topk_ids", {0}},
    [OPERATION_STAGE1] = {"x", "y", "topk_ids", {0}},
    [OPERATION_STAGE2] = {"x", "y", "topk_ids", {0}},
    [OPERATION_GEMM] = {"a", "c", "expert_ids", {0}},
    [OPERATION_QUANTIZE] = {"x", "codes", NULL, {0}},
    [OPERATION_ROUTE] = {"logits", "ids", NULL, {"weights"}},
    [OPERATION_SORT] = {"topk_ids", "sorted_ids", "topk_ids", {"sorted_expert_ids", "num_valid_ids", "sorted_weights"}},
};

/* The tensors of the call itself. */
typedef struct {
    Coded input, output; /* with scales only if they are quantised */
    const Tensor *ids, *weights;
} CallTensors;

static bool read_key(Held *held, KeyValue entry, Error *error) {
    int key = csv_columns_find(SPEC_KEY_NAMES, entry.key);
    if (!strcmp(entry.key, "recipe") || !strcmp(entry.key, "layout"))
        *(*entry.key == 'r' ? &held->recipe : &held->layouts) = entry.value;
    else if (key < 0 && strcmp(entry.key, "format") != 0 &&
             strncmp(entry.key, "far.", 4) != 0) { /* safetensors adds the first */
        const char *nearest = csv_columns_suggest(SPEC_KEY_NAMES, entry.key);
        return FAIL(error, "unknown key '%.100s'%s%s", entry.key, nearest ? "; the nearest is " : "",
                    nearest ? nearest : "");
    }
    if (key == KEY_REDUCE || key == KEY_CHECKPOINT || key == KEY_CALLS || key == KEY_REPEATS)
        return FAIL(error, "the key %s does not apply to one call's tensors", entry.key);
    return key < 0 || (held->given[key] = spec_key_set(&held->spec, (SpecKey)key, entry.value, NUMBERS_POINT, error)) ||
           FAIL_WITHIN(error, "%s", entry.key);
}

static bool read_keys(Held *held, Error *error) {
    Spec *spec = &held->spec;
    *spec = spec_with_defaults(1, 1, 1, 1, 1);
    spec->call_count = spec->rank = 0;
    spec->repeats = 1;
    spec->data = DATA_NORMAL;
    for (size_t i = 0; i < held->file.metadata_count; i++)
        if (!read_key(held, held->file.metadata[i], error))
            return false;
    for (SpecKey key = KEY_HIDDEN; key < KEY_COUNT; key++)
        if (held->given[key] && !spec_key_matters(spec, key))
            return FAIL(error, "op=%s has no use for the key %s", OPERATION_NAMES[spec->operation],
                        SPEC_KEY_NAMES[key].name);
    held->given[KEY_SHARED] = held->given[KEY_CALLS] = true;
    return spec->tp * spec->ep == 1 || held->given[KEY_RANK] ||
           FAIL(error, "tp and ep need rank, to say whose tensors these are");
}

static bool is_half(const Tensor *tensor) {
    return tensor->dtype == DTYPE_BF16 || tensor->dtype == DTYPE_F16;
}

/* The output's type, else the input's. */
static void choose_dtype(Held *held, const CallTensors *call) {
    const Tensor *typed = is_half(call->output.codes) ? call->output.codes : call->input.codes;
    if (is_half(typed) && !held->given[KEY_DTYPE])
        held->spec.dtype = typed->dtype == DTYPE_F16 ? ELEMENT_FP16 : ELEMENT_BF16;
    /* numpy holds both as fp32. */
    const Tensor *input = call->input.codes;
    if (!is_half(typed) && !held->given[KEY_DTYPE] && !held_narrow(held, &input, ELEMENT_BF16, true, &(Error){""}))
        held->spec.dtype = ELEMENT_FP16;
    held->given[KEY_DTYPE] = true;
}

/* Codes of fewer than 8 bits come as bytes: of 4 bits, unless `activations` says otherwise. */
static void describe_rows(Held *held, Coded *coded, const char *scales_name) {
    const Tensor *codes = coded->codes;
    int named_bits = ELEMENTS[held->spec.activations->code].bits, bits = named_bits < 8 ? named_bits : 4;
    size_t columns = tensor_columns(codes) * (codes->dtype == DTYPE_U8 ? 8 : bits) / bits;
    *coded = (Coded){codes, .experts = 1, .matrices = 1, .rows = (int)MIN(tensor_rows(codes), INT32_MAX),
                     .columns = (int)MIN(columns, INT32_MAX)};
    if (tensor_is_real(codes))
        return;
    coded->scales = scales_name ? held_take(held, scales_name, "") : held_take(held, codes->name, "_scale");
    coded->tensor_scale = held_take(held, codes->name, "_tensor_scale");
}

static bool read_routing_sizes(Held *held, CallTensors *call, Error *error) {
    Spec *spec = &held->spec;
    const char *name = NAMES[spec->operation].ids;
    const Tensor *rows = call->input.codes, *slots = spec->operation == OPERATION_ROUTE ? call->output.codes : NULL;
    if (name && spec_key_matters(spec, KEY_TOP_K)) {
        if (!held_require(held, name, &call->ids, error))
            return false;
        rows = slots = call->ids;
        call->weights = held_take(held, "topk_weights", "");
    } else if (name) {
        call->ids = held_take(held, name, "");
    }
    return held_set_size(held, KEY_TOKENS, &spec->tokens, tensor_rows(rows), rows, error) &&
           (!slots || held_set_size(held, KEY_TOP_K, &spec->top_k, tensor_columns(slots), slots, error));
}

/* One scale for a whole tensor is a static one only if m has one too, or the case says so. */
static bool choose_activations(Held *held, CallTensors *call, Error *error) {
    Spec *spec = &held->spec;
    Coded *coded = tensor_is_real(call->input.codes) ? &call->output : &call->input;
    bool is_static = message_tensor(&held->file, "mid_scale") ||
                     (coded == &call->output &&
                      message_tensor(&held->file, arena_printf(&held->arena, "%s_scale", call->input.codes->name)));
    const Format *named = held->given[KEY_ACTIVATIONS] ? spec->activations : NULL;
    if (tensor_is_real(coded->codes)) {
        spec->activations = !named && is_static ? ACTIVATIONS_FP8_STATIC : spec->activations;
        held->given[KEY_ACTIVATIONS] |= is_static;
        return true;
    }
    held->given[KEY_ACTIVATIONS] = true;
    if (!coded_choose(coded, 1, ACTIVATION_FORMATS, named, "activations", &spec->activations, error))
        return false;
    if (!named && spec->activations == ACTIVATIONS_FP8_STATIC && !is_static)
        spec->activations = ACTIVATIONS_FP8_TENSOR;
    return true;
}

static bool read_sizes(Held *held, CallTensors *call, Error *error) {
    Spec *spec = &held->spec;
    Operation operation = spec->operation;
    const Tensor *input = call->input.codes;
    if (operation == OPERATION_ROUTE) {
        const Tensor *bias = held_take(held, "selection_bias", "");
        size_t experts = tensor_columns(input);
        if (!tensor_is_real(input))
            return tensor_mismatch(input, error, "floats [tokens,experts]");
        if (bias && (!tensor_is_real(bias) || tensor_elements(bias) != experts))
            return tensor_mismatch(bias, error, "floats [%zu]", experts);
        message_add(&held->request, *input);
        if ((spec->bias = bias))
            message_add(&held->request, *bias);
        held->given[KEY_BIAS] = true;
        return held_set_size(held, KEY_EXPERTS, &spec->experts, experts, input, error);
    }
    if (operation == OPERATION_SORT)
        return held->given[KEY_EXPERTS] || *spec->model ||
               FAIL(error, "op=sort needs experts, the number over all ranks");
    choose_dtype(held, call);
    describe_rows(held, &call->input, NULL);
    describe_rows(held, &call->output, operation == OPERATION_QUANTIZE ? "scales" : NULL);
    return (operation == OPERATION_QUANTIZE
                ? held_set_size(held, KEY_HIDDEN, &spec->hidden, call->input.columns, input, error)
                : held_read_weights(held, call->input.columns, error)) &&
           choose_activations(held, call, error);
}

static bool read_static_scale(const Tensor *tensor, const char *name, float *scale, Error *error) {
    if (!tensor)
        return FAIL(error, "these activations have a static scale, so they need '%s'", name);
    *scale = tensor_is_real(tensor) && tensor_elements(tensor) == 1 ? (float)tensor_value(tensor, 0) : NAN;
    return (*scale > 0 && isfinite(*scale)) || tensor_mismatch(tensor, error, "one positive number");
}

/* A quantised output shows the static scale that it was made with. */
static bool read_static_scales(Held *held, const CallTensors *call, Error *error) {
    Layer *layer = &held->layer;
    if (!format_has_static_scale(layer->activations))
        return true;
    const Tensor *shown = layer->activations->has_tensor_scale ? call->output.tensor_scale : call->output.scales;
    bool is_chain = layer_has(layer, STEP_FIRST_GEMM);
    const char *name = arena_printf(&held->arena, "%s_scale", call->input.codes->name);
    if (!name)
        return FAIL_NO_MEMORY(error);
    const Tensor *of_input = held_take(held, name, ""), *of_mid = is_chain ? held_take(held, "mid_scale", "") : NULL;
    layer->x_scale = 1;
    if (!call->input.scales &&
        !read_static_scale(of_input || is_chain ? of_input : shown, name, &layer->x_scale, error))
        return false;
    layer->mid_scale = layer->x_scale;
    return !is_chain || (layer->operation == OPERATION_STAGE1 && !shown) ||
           read_static_scale(of_mid ? of_mid : shown, "mid_scale", &layer->mid_scale, error);
}

static bool read_routes(Held *held, const CallTensors *call, Error *error) {
    const Layer *layer = &held->layer;
    Batch *batch = &held->batch;
    size_t routes = (size_t)batch->tokens * layer->top_k;
    bool needs_weights = layer->operation == OPERATION_STAGE1 ? layer->weight_at != WEIGHT_AT_OUTPUT
                         : layer->operation == OPERATION_SORT ? message_tensor(&held->file, "sorted_weights") != NULL
                                                              : layer_has(layer, STEP_QUANTIZE_MID);
    if (!call->weights && needs_weights)
        return FAIL(error, "op=%s needs the tensor 'topk_weights'", OPERATION_NAMES[layer->operation]);
    if (!call->ids && layer->operation == OPERATION_GEMM && layer->global_experts > 1)
        return FAIL(error, "b has %d experts, so 'expert_ids' must give each row's", layer->global_experts);
    if (call->ids && (!tensor_is_whole(call->ids) || tensor_elements(call->ids) != routes))
        return tensor_mismatch(call->ids, error, "%zu integers", routes);
    if (call->weights &&
        (!tensor_is_real(call->weights) || !tensor_has_rows(call->weights, batch->tokens, layer->top_k)))
        return tensor_mismatch(call->weights, error, "floats [%d,%d], as topk_ids", batch->tokens, layer->top_k);
    for (size_t route = 0; route < routes; route++) {
        double id = call->ids ? tensor_value(call->ids, route) : 0;
        if (call->ids && (id < -1 || id >= layer->global_experts))
            return FAIL(error,
                        "tensor '%s' has the id %.0f, but there are %d experts; for one rank's share, give ep and rank",
                        call->ids->name, id, layer->global_experts);
        batch->ids[route] = (int32_t)id;
        batch->weights[route] = call->weights ? tensor_value(call->weights, route) : 1;
    }
    return true;
}

/* Stage 2's input for a route that adds nothing may be anything, and must not make its token count as padding. */
static bool read_input(Held *held, CallTensors *call, Error *error) {
    const Layer *layer = &held->layer;
    Batch *batch = &held->batch;
    Coded *input = &call->input;
    int rows = batch->tokens * layer_input_rows(layer);
    if (input->rows != rows)
        return tensor_mismatch(input->codes, error, "%d rows, to go with topk_ids", rows);
    if (!held_narrow(held, &input->codes, layer->dtype, true, error))
        return false;
    if (!input->scales && input->codes->dtype != element_dtype(layer->dtype))
        return tensor_mismatch(input->codes, error, "%s, as the output is", dtype_name(element_dtype(layer->dtype)));
    if (input->scales &&
        (layer->smooth || layer->weight_at == WEIGHT_AT_INPUT || layer->operation == OPERATION_QUANTIZE))
        return tensor_mismatch(input->codes, error, "its values before they were quantised");
    size_t columns = (size_t)input->columns;
    double *values = input->scales ? ARENA_NEW(&held->arena, double, rows *columns) : NULL;
    if (held->arena.failed)
        return FAIL_NO_MEMORY(error);
    batch->quantized_x = values;
    for (int row = 0; row < rows; row++) {
        if (layer->operation == OPERATION_STAGE2 && layer_local_expert(layer, batch->ids[row]) < 0)
            continue;
        if (!values)
            memcpy(batch->x + row * columns, (const char *)input->codes->data + 2 * row * columns, 2 * columns);
        for (size_t i = 0; values && i < columns; i++)
            batch->x[row * columns + i] =
                half_from_double(layer->dtype, values[row * columns + i] = coded_value(input, row, (int)i));
    }
    return true;
}

static void add_as(Message *message, const char *name, const Tensor *tensor) {
    if (tensor) {
        Tensor renamed = *tensor;
        renamed.name = name;
        message_add(message, renamed);
    }
}

/* As a subject would send it. An output with more than 16 bits is rounded to the layer's type. */
static bool read_output(Held *held, CallTensors *call, Error *error) {
    const Layer *layer = &held->layer;
    Coded *output = &call->output;
    size_t slots = layer->operation == OPERATION_STAGE1 ? (size_t)layer->top_k : 1;
    size_t rows = held->batch.tokens * slots, columns = layer_output_width(layer) / slots;
    bool may_be_coded = !layer_has(layer, STEP_SECOND_GEMM), is_real = tensor_is_real(output->codes);
    if ((size_t)output->rows != rows || (size_t)output->columns != columns ||
        (is_real ? layer->operation == OPERATION_QUANTIZE : !may_be_coded))
        return tensor_mismatch(output->codes, error, "%zu rows of %zu %s", rows, columns,
                               layer->operation == OPERATION_QUANTIZE ? "codes" : "floats");
    if (!is_real) {
        const Format *format = NULL;
        add_as(&held->result, "codes", output->codes);
        add_as(&held->result, "scales", output->scales);
        return coded_choose(output, 1, ACTIVATION_FORMATS, layer->activations, "activations", &format, error);
    }
    if (!held_narrow(held, &output->codes, layer->dtype, false, error))
        return false;
    if (output->codes->dtype != element_dtype(layer->dtype))
        return tensor_mismatch(output->codes, error, "%s, as dtype says", HALF_NAMES[layer->dtype]);
    const void *aligned = arena_copy(&held->arena, output->codes->data, tensor_bytes(output->codes));
    message_add(&held->result, (Tensor){"y", output->codes->dtype, 2, {rows, columns}, aligned, NULL});
    return aligned || FAIL_NO_MEMORY(error);
}

static bool read_lists(Held *held, const CallTensors *call, Error *error) {
    message_add(&held->result, *call->output.codes);
    for (const char *const *name = NAMES[held->spec.operation].more_outputs; *name; name++)
        add_as(&held->result, *name, held_take(held, *name, ""));
    return held->op.read(&(Answer){&held->result, .record = {.layer = held->layer, .batch = held->batch}}, error);
}

static bool request(OpRun *run, CallChoice choice, Inputs *inputs, Error *error) {
    (void)choice;
    const Held *held = run->given;
    inputs->batch = held->batch;
    inputs->call = (Call){.layer = &held->layer, .batch = &inputs->batch};
    for (size_t i = 0; i < held->request.tensor_count; i++)
        message_add(&inputs->request, held->request.tensors[i]);
    return !inputs->request.arena.failed || FAIL_NO_MEMORY(error);
}

/* In a call of a few tokens, asking which recipe is nearest costs about as much as trying the commonest. */
static bool check(OpRun *run, const Inputs *inputs, Answer *answer, Error *error) {
    const Held *held = run->given;
    Recipe candidates[MOST_CANDIDATES];
    recipe_candidates(&answer->record.layer, &answer->record.declared, candidates);
    answer->likely = inputs->batch.tokens <= FEW_TOKENS ? candidates : NULL;
    bool ok = held->own_op->check(run, inputs, answer, error);
    answer->likely = NULL;
    return ok;
}

static bool make_layer(Held *held, Error *error) {
    Spec *spec = &held->spec;
    if (!spec_fill(spec, held->given, &(SpecFiller){0}, &held->arena, error) || !spec_validate(spec, error))
        return false;
    if (spec->activations == ACTIVATIONS_AUTO || spec->data == DATA_ALL)
        return FAIL(error, "one call has one value of %s", spec->data == DATA_ALL ? "data" : "activations");
    spec_layer_shape(spec, &held->layer);
    held->own_op = op_asked_by(spec);
    held->op = (Op){.request = request, .read = held->own_op->read, .check = check, .explain = held->own_op->explain};
    return held_lend_weights(held, error) &&
           batch_allocate(&held->batch, &held->layer, spec->tokens, &held->arena, error);
}

static bool read_call(Held *held, Error *error) {
    Operation operation = held->spec.operation;
    CallTensors call = {0};
    if (!held_require(held, NAMES[operation].input, &call.input.codes, error) ||
        !held_require(held, NAMES[operation].output, &call.output.codes, error) ||
        !read_routing_sizes(held, &call, error) || !read_sizes(held, &call, error) || !make_layer(held, error) ||
        !read_routes(held, &call, error))
        return false;
    if (!operation_has(operation, STEPS_QUANTIZE))
        return read_lists(held, &call, error);
    return read_static_scales(held, &call, error) && read_input(held, &call, error) && read_output(held, &call, error);
}

bool held_open(Held *held, const char *path, Error *error) {
    if (!message_map(&held->file, path, error))
        return false;
    if (!(held->taken = ARENA_NEW(&held->arena, bool, held->file.tensor_count)))
        return FAIL_NO_MEMORY(error);
    if (!read_keys(held, error) || !read_call(held, error))
        return false;
    const char *operation = OPERATION_NAMES[held->spec.operation];
    for (size_t i = 0; i < held->file.tensor_count; i++)
        if (!held->taken[i])
            return FAIL(error, "op=%s has no use for the tensor '%.100s' beside these others", operation,
                        held->file.tensors[i].name);
    if (held->layouts && !layer_has(&held->layer, STEPS_GEMM))
        return FAIL(error, "op=%s has no weights for a layout to apply to", operation);
    message_set(&held->hello, "name", "tensors");
    message_set(&held->hello, "arch", "unknown");
    return !(held->hello.arena.failed || held->request.arena.failed || held->result.arena.failed) ||
           FAIL_NO_MEMORY(error);
}

void held_close(Held *held) {
    Message *messages[] = {&held->file, &held->request, &held->result, &held->hello};
    for (size_t i = 0; i < COUNT_OF(messages); i++)
        message_free(messages[i]);
    arena_free(&held->arena);
}

static const Message *greet(void *held, Error *why) {
    (void)why;
    return &((Held *)held)->hello;
}

static void answer(void *context, const Message *inputs, const char *expected_op, size_t max_data_bytes, Reply *reply) {
    (void)inputs, (void)expected_op, (void)max_data_bytes;
    const Held *held = context;
    *reply = (Reply){.kind = REPLY_OK};
    for (size_t i = 0; i < held->result.tensor_count; i++)
        message_add(&reply->message, held->result.tensors[i]);
}

Respondent held_respondent(Held *held) {
    return (Respondent){held, greet, answer, NULL};
}
