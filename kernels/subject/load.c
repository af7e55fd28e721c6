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

static bool read_settings(MoecheckLayer *layer, const Message *message, Error *error) {
    layer->weights = read_name(message, "weights", "mxfp4");
    layer->activations = read_name(message, "activations", "bf16");
    layer->glu = read_name(message, "glu", "swiglu");
    layer->weight_at = read_name(message, "weight_at", "output");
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
           read_real(message, "beta", 0, &layer->beta, error);
}

enum { WHOLE = LARGEST_SIZE };

typedef struct {
    const char *name;
    DType codes, scales;
    size_t codes_per_element;
    size_t scale_rows, scale_columns; /* the block that shares a scale; 0 if there are no scales */
} WeightShape;

static const WeightShape WEIGHT_SHAPES[] = {
    {"mxfp4", DTYPE_U8, DTYPE_U8, 2, 1, 32},
    {"mxfp8", DTYPE_F8_E4M3, DTYPE_U8, 1, 1, 32},
    {"fp8_tensor", DTYPE_F8_E4M3, DTYPE_F32, 1, WHOLE, WHOLE},
    {"fp8_channel", DTYPE_F8_E4M3, DTYPE_F32, 1, 1, WHOLE},
    {"fp8_block", DTYPE_F8_E4M3, DTYPE_F32, 1, 128, 128},
    {"bf16", DTYPE_BF16, DTYPE_OTHER, 1, 0, 0},
};

static bool check_weights(const MoecheckLayer *layer, const WeightShape *format, const Message *message, Error *error) {
    size_t experts = layer->experts, hidden = layer->hidden, channels = layer->intermediate;
    size_t packed = format->codes_per_element, rows = format->scale_rows, columns = format->scale_columns;
    if (columns == 32 && (hidden % 32 || channels % 32))
        return FAIL(error, "%s needs sizes that are multiples of 32, not %zu and %zu", format->name, hidden, channels);
    if (!message_expect(message, "w1", format->codes, 4, (size_t[]){experts, 2, channels, hidden / packed}, error) ||
        !message_expect(message, "w2", format->codes, 3, (size_t[]){experts, hidden, channels / packed}, error))
        return false;
    return !rows ||
           (message_expect(message, "w1_scale", format->scales, 4,
                           (size_t[]){experts, 2, CEIL_DIV(channels, rows), CEIL_DIV(hidden, columns)}, error) &&
            message_expect(message, "w2_scale", format->scales, 3,
                           (size_t[]){experts, CEIL_DIV(hidden, rows), CEIL_DIV(channels, columns)}, error));
}

static bool check_tensors(const MoecheckLayer *layer, const Message *message, Error *error) {
    for (size_t i = 0; i < COUNT_OF(WEIGHT_SHAPES); i++)
        if (!strcmp(WEIGHT_SHAPES[i].name, layer->weights) && !check_weights(layer, &WEIGHT_SHAPES[i], message, error))
            return false;
    if (!message_tensor(message, "b1") && !message_tensor(message, "b2"))
        return true;
    return message_expect(message, "b1", DTYPE_F32, 3, (size_t[]){layer->experts, 2, layer->intermediate}, error) &&
           message_expect(message, "b2", DTYPE_F32, 2, (size_t[]){layer->experts, layer->hidden}, error);
}

static bool read_static_scale(const MoecheckLayer *layer, const Message *message, const char *name, float *scale,
                              Error *error) {
    if (strcmp(layer->activations, "fp8_static") != 0 && !message_tensor(message, name))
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
                             .b2 = view(message, "b2")};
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
