#include "kernels/subject/load.h"

#include "base/numeric.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { REQUIRED = -1, LARGEST_SIZE = 1 << 24 };

static bool read_integer(const Message *message, const char *key, int least, int otherwise, int *value, Error *error) {
    const char *text = message_get(message, key);
    if (!text) {
        *value = otherwise;
        return otherwise != REQUIRED || FAIL(error, "%s is missing", key);
    }
    char *end = NULL;
    long number = strtol(text, &end, 10);
    if (end == text || *end || number < least || number > LARGEST_SIZE)
        return FAIL(error, "%s is '%s', not a whole number from %d to %d", key, text, least, LARGEST_SIZE);
    *value = (int)number;
    return true;
}

static bool read_real(const Message *message, const char *key, double otherwise, double *value, Error *error) {
    const char *text = message_get(message, key);
    char *end = NULL;
    *value = text ? strtod(text, &end) : otherwise;
    return !text || (end != text && !*end && !isnan(*value)) || FAIL(error, "%s is '%s', not a number", key, text);
}

static const char *read_name(const Message *message, const char *key, const char *otherwise) {
    const char *text = message_get(message, key);
    return text ? text : otherwise;
}

const StageShape *load_stage_shape(const MoecheckLayer *layer) {
    static const StageShape shapes[] = {
        {"moe", "x", ROWS_OF_HIDDEN, ROWS_OF_HIDDEN, true, {true, true}},
        {"stage1", "x", ROWS_OF_HIDDEN, ROWS_OF_CHANNELS, true, {true, false}},
        {"stage2", "topk_ids", ROWS_OF_CHANNELS, ROWS_OF_HIDDEN, true, {false, true}},
        {"gemm", "x", ROWS_OF_CHANNELS, ROWS_OF_HIDDEN, true, {false, true}},
        {"quantize", "x", ROWS_OF_HIDDEN, ROWS_NONE, false, {false, false}},
        {"route", "logits", ROWS_NONE, ROWS_NONE, false, {false, false}},
        {"sort", "topk_ids", ROWS_NONE, ROWS_NONE, true, {false, false}},
    };
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        if (!strcmp(shapes[i].op, layer->op))
            return &shapes[i];
    return NULL;
}

static bool read_settings(MoecheckLayer *layer, const Message *message, Error *error) {
    layer->op = read_name(message, "operation", "moe");
    if (!load_stage_shape(layer))
        return FAIL(error, "operation is '%s', which is unknown here", layer->op);
    layer->weights = read_name(message, "weights", "mxfp4");
    layer->activations = read_name(message, "activations", "bf16");
    layer->glu = read_name(message, "glu", "swiglu");
    layer->weight_at = read_name(message, "weight_at", "output");
    layer->dtype = read_name(message, "dtype", "bf16");
    layer->projections = strstr(layer->glu, "_no_gate") ? 1 : 2;
    return read_integer(message, "hidden", 1, REQUIRED, &layer->hidden, error) &&
           read_integer(message, "intermediate", 1, REQUIRED, &layer->intermediate, error) &&
           read_integer(message, "experts", 1, REQUIRED, &layer->experts, error) &&
           read_integer(message, "top_k", 1, REQUIRED, &layer->top_k, error) &&
           read_integer(message, "shared", 0, 0, &layer->shared, error) &&
           read_integer(message, "tp", 1, 1, &layer->tp, error) &&
           read_integer(message, "ep", 1, 1, &layer->ep, error) &&
           read_integer(message, "rank", 0, 0, &layer->rank, error) &&
           read_integer(message, "global_intermediate", 1, layer->intermediate, &layer->global_intermediate, error) &&
           read_integer(message, "global_experts", 1, layer->experts, &layer->global_experts, error) &&
           read_integer(message, "expert_offset", 0, 0, &layer->expert_offset, error) &&
           read_real(message, "alpha", 1, &layer->alpha, error) &&
           read_real(message, "limit", INFINITY, &layer->limit, error) &&
           read_real(message, "beta", 0, &layer->beta, error) &&
           read_real(message, "gate_cap", 0, &layer->gate_cap, error) &&
           read_real(message, "up_cap", 0, &layer->up_cap, error);
}

enum { WHOLE = LARGEST_SIZE };

typedef struct {
    const char *name;
    DType codes, scales;
    size_t bits;
    size_t scale_rows, scale_columns; /* the block that shares a scale; 0 if there are no scales */
    enum { NO_MORE, ZEROS, TENSOR_SCALE } more;
} WeightShape;

static const WeightShape WEIGHT_SHAPES[] = {
    {"mxfp4", DTYPE_U8, DTYPE_U8, 4, 1, 32, NO_MORE},
    {"mxfp8", DTYPE_F8_E4M3, DTYPE_U8, 8, 1, 32, NO_MORE},
    {"fp8_tensor", DTYPE_F8_E4M3, DTYPE_F32, 8, WHOLE, WHOLE, NO_MORE},
    {"fp8_channel", DTYPE_F8_E4M3, DTYPE_F32, 8, 1, WHOLE, NO_MORE},
    {"fp8_block", DTYPE_F8_E4M3, DTYPE_F32, 8, 128, 128, NO_MORE},
    {"bf16", DTYPE_BF16, DTYPE_OTHER, 16, 0, 0, NO_MORE},
    {"fp16", DTYPE_F16, DTYPE_OTHER, 16, 0, 0, NO_MORE},
    {"mxfp6_e2m3", DTYPE_U8, DTYPE_U8, 6, 1, 32, NO_MORE},
    {"mxfp6_e3m2", DTYPE_U8, DTYPE_U8, 6, 1, 32, NO_MORE},
    {"nvfp4", DTYPE_U8, DTYPE_F8_E4M3, 4, 1, 16, TENSOR_SCALE},
    {"int4_channel", DTYPE_U8, DTYPE_F32, 4, 1, WHOLE, NO_MORE},
    {"int4_g32", DTYPE_U8, DTYPE_F32, 4, 1, 32, NO_MORE},
    {"int4_g64", DTYPE_U8, DTYPE_F32, 4, 1, 64, NO_MORE},
    {"int4_g128", DTYPE_U8, DTYPE_F32, 4, 1, 128, NO_MORE},
    {"uint4_g32", DTYPE_U8, DTYPE_F32, 4, 1, 32, ZEROS},
    {"uint4_g64", DTYPE_U8, DTYPE_F32, 4, 1, 64, ZEROS},
    {"uint4_g128", DTYPE_U8, DTYPE_F32, 4, 1, 128, ZEROS},
    {"int8_tensor", DTYPE_I8, DTYPE_F32, 8, WHOLE, WHOLE, NO_MORE},
    {"int8_channel", DTYPE_I8, DTYPE_F32, 8, 1, WHOLE, NO_MORE},
    {"int8_block", DTYPE_I8, DTYPE_F32, 8, 128, 128, NO_MORE},
};

/* GEMM 1's tensor is [E, projections, ...] and GEMM 2's is [E, ...], each with `rank` of its `sizes`. */
static bool check_pair(const MoecheckLayer *layer, const Message *message, const char *const names[2], DType dtype,
                       int rank, const size_t sizes[2][2], Error *error) {
    size_t experts = layer->experts;
    const bool *has_gemm = load_stage_shape(layer)->has_gemm;
    return (!has_gemm[0] || message_expect(message, names[0], dtype, 2 + rank,
                                           (size_t[]){experts, layer->projections, sizes[0][0], sizes[0][1]}, error)) &&
           (!has_gemm[1] ||
            message_expect(message, names[1], dtype, 1 + rank, (size_t[]){experts, sizes[1][0], sizes[1][1]}, error));
}

static bool check_weights(const MoecheckLayer *layer, const WeightShape *format, const Message *message, Error *error) {
    static const char *const names[][2] = {
        {"w1", "w2"}, {"w1_scale", "w2_scale"}, {"w1_zero", "w2_zero"}, {"w1_tensor_scale", "w2_tensor_scale"}};
    size_t hidden = layer->hidden, channels = layer->intermediate, unit = 8 * dtype_size(format->codes);
    size_t rows = format->scale_rows, columns = format->scale_columns;
    size_t multiple = rows == 1 && columns != WHOLE ? columns : unit / format->bits;
    const bool *has_gemm = load_stage_shape(layer)->has_gemm;
    if ((has_gemm[0] && hidden % multiple) || (has_gemm[1] && channels % multiple))
        return FAIL(error, "%s needs sizes that are multiples of %zu, not %zu and %zu", format->name, multiple, hidden,
                    channels);
    const size_t codes[2][2] = {{channels, hidden * format->bits / unit}, {hidden, channels * format->bits / unit}};
    if (!check_pair(layer, message, names[0], format->codes, 2, codes, error))
        return false;
    if (!rows)
        return true;
    const size_t scales[2][2] = {{CEIL_DIV(channels, rows), CEIL_DIV(hidden, columns)},
                                 {CEIL_DIV(hidden, rows), CEIL_DIV(channels, columns)}};
    return check_pair(layer, message, names[1], format->scales, 2, scales, error) &&
           (format->more != ZEROS || check_pair(layer, message, names[2], DTYPE_U8, 2, scales, error)) &&
           (format->more != TENSOR_SCALE || check_pair(layer, message, names[3], DTYPE_F32, 0, scales, error));
}

static bool check_tensors(const MoecheckLayer *layer, const Message *message, Error *error) {
    size_t experts = layer->experts, hidden = layer->hidden, channels = layer->intermediate;
    for (size_t i = 0; i < COUNT_OF(WEIGHT_SHAPES); i++)
        if (!strcmp(WEIGHT_SHAPES[i].name, layer->weights) && !check_weights(layer, &WEIGHT_SHAPES[i], message, error))
            return false;
    if ((layer->x_smooth || layer->mid_smooth) &&
        !((!layer->w1 || message_expect(message, "x_smooth", DTYPE_F32, 2, (size_t[]){experts, hidden}, error)) &&
          (!layer->w2 || message_expect(message, "mid_smooth", DTYPE_F32, 2, (size_t[]){experts, channels}, error))))
        return false;
    return (!layer->b1 && !layer->b2) || check_pair(layer, message, (const char *[]){"b1", "b2"}, DTYPE_F32, 1,
                                                    (const size_t[2][2]){{channels}, {hidden}}, error);
}

static bool read_static_scale(const MoecheckLayer *layer, const Message *message, const char *name, float *scale,
                              Error *error) {
    bool needed = !strcmp(layer->activations, "fp8_static") || !strcmp(layer->activations, "nvfp4");
    if (!needed && !message_tensor(message, name))
        return true;
    const Tensor *tensor = message_expect(message, name, DTYPE_F32, 1, (size_t[]){1}, error);
    if (tensor)
        memcpy(scale, tensor->data, sizeof *scale);
    return tensor;
}

static const MoecheckTensor *view(Message *message, const char *name) {
    const Tensor *tensor = message_tensor(message, name);
    if (!tensor)
        return NULL;
    MoecheckTensor seen = {tensor->data, tensor_bytes(tensor), dtype_name(tensor->dtype), tensor->rank, tensor->shape};
    return arena_copy(&message->arena, &seen, sizeof seen);
}

bool load_read(MoecheckLayer *layer, Message *message, Error *error) {
    *layer = (MoecheckLayer){.w1 = view(message, "w1"),
                             .w2 = view(message, "w2"),
                             .w1_scale = view(message, "w1_scale"),
                             .w2_scale = view(message, "w2_scale"),
                             .b1 = view(message, "b1"),
                             .b2 = view(message, "b2"),
                             .w1_zero = view(message, "w1_zero"),
                             .w2_zero = view(message, "w2_zero"),
                             .w1_tensor_scale = view(message, "w1_tensor_scale"),
                             .w2_tensor_scale = view(message, "w2_tensor_scale"),
                             .x_smooth = view(message, "x_smooth"),
                             .mid_smooth = view(message, "mid_smooth")};
    if (message->arena.failed)
        return FAIL_NO_MEMORY(error);
    return read_settings(layer, message, error) && check_tensors(layer, message, error) &&
           read_static_scale(layer, message, "x_scale", &layer->x_scale, error) &&
           read_static_scale(layer, message, "mid_scale", &layer->mid_scale, error);
}

bool load_drop_tensors(MoecheckLayer *layer, Message *message, Error *error) {
    Message kept = {0};
    for (size_t i = 0; i < message->metadata_count; i++)
        message_set(&kept, message->metadata[i].key, "%s", message->metadata[i].value);
    message_free(message);
    *message = kept;
    *layer = (MoecheckLayer){.x_scale = layer->x_scale, .mid_scale = layer->mid_scale};
    return kept.arena.failed ? FAIL_NO_MEMORY(error) : read_settings(layer, message, error);
}
