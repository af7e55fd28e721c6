#include "ref/moe/layer.h"

#include "base/numeric.h"

#include <string.h>

const char *const WEIGHT_FORMAT_NAMES[] = {"mxfp4", "mxfp8", "fp8_tensor", "fp8_channel", "fp8_block", "bf16", NULL};
const char *const ACTIVATION_FORMAT_NAMES[] = {"bf16",  "fp8_static", "fp8_tensor", "fp8_token", "fp8_block",
                                               "mxfp8", "mxfp4",      "auto",       NULL};
const char *const GLU_NAMES[] = {"swiglu", "geglu", NULL};
const char *const WEIGHT_AT_NAMES[] = {"output", "glu", "input", NULL};

int weight_block(WeightFormat format) {
    if (format == WEIGHTS_MXFP4 || format == WEIGHTS_MXFP8)
        return MX_BLOCK;
    return format == WEIGHTS_FP8_BLOCK ? FP8_BLOCK : 0;
}

int activation_block(ActivationFormat format) {
    if (format == ACTIVATIONS_MXFP4 || format == ACTIVATIONS_MXFP8)
        return MX_BLOCK;
    return format == ACTIVATIONS_FP8_BLOCK ? FP8_BLOCK : 0;
}

size_t weight_row_bytes(WeightFormat format, int columns) {
    return format == WEIGHTS_MXFP4 ? (size_t)columns / 2 : (size_t)columns * (format == WEIGHTS_BF16 ? 2 : 1);
}

int weight_row_scales(WeightFormat format, int columns) {
    int block = weight_block(format);
    return block ? CEIL_DIV(columns, block) : 1;
}

int layer_matrix_rows(const Layer *layer, Matrix matrix) {
    return matrix == MATRIX_DOWN ? layer->hidden : layer->intermediate;
}

int layer_matrix_columns(const Layer *layer, Matrix matrix) {
    return matrix == MATRIX_DOWN ? layer->intermediate : layer->hidden;
}

int layer_longest_row(const Layer *layer) {
    return MAX(layer->hidden, layer->intermediate);
}

WeightFormat layer_expert_format(const Layer *layer, int expert) {
    bool is_shared = layer->expert_offset + expert >= layer->global_experts - layer->shared;
    return is_shared ? layer->shared_weights : layer->weights;
}

static WeightWindow global_window(const Layer *layer, int expert, Matrix matrix, int row, int rows) {
    bool down = matrix == MATRIX_DOWN;
    return (WeightWindow){.expert = layer->expert_offset + expert,
                          .matrix = matrix,
                          .row = row + (down ? 0 : layer->channel_offset),
                          .rows = rows,
                          .column = down ? layer->channel_offset : 0,
                          .columns = layer_matrix_columns(layer, matrix)};
}

void layer_read_weights(const Layer *layer, int expert, Matrix matrix, int row, int rows, uint8_t *codes,
                        float *scales) {
    layer->source.read_weights(layer->source.context, global_window(layer, expert, matrix, row, rows), codes, scales);
}

void layer_read_bias(const Layer *layer, int expert, Matrix matrix, int row, int rows, float *bias) {
    if (layer->bias && (matrix != MATRIX_DOWN || layer->channel_offset == 0))
        layer->source.read_bias(layer->source.context, global_window(layer, expert, matrix, row, rows), bias);
    else
        memset(bias, 0, (size_t)rows * sizeof *bias);
}

int layer_local_expert(const Layer *layer, int32_t id) {
    return id >= layer->expert_offset && id < layer->expert_offset + layer->experts ? id - layer->expert_offset : -1;
}

bool layer_select_rank(Layer *layer) {
    int tp_rank = layer->rank % layer->tp, ep_rank = layer->rank / layer->tp;
    int block = MAX(weight_block(layer->weights), activation_block(layer->activations));
    if (layer->shared)
        block = MAX(block, weight_block(layer->shared_weights));
    block = MAX(block, 1);
    int share = CEIL_DIV(CEIL_DIV(layer->global_intermediate, block), layer->tp) * block;
    layer->channel_offset = tp_rank * share;
    layer->intermediate = MIN(share, layer->global_intermediate - layer->channel_offset);

    int fewest = layer->global_experts / layer->ep, spare = layer->global_experts % layer->ep;
    layer->expert_offset = ep_rank * fewest + MIN(ep_rank, spare);
    layer->experts = fewest + (ep_rank < spare);
    return layer->intermediate > 0 && layer->experts > 0;
}

bool batch_allocate(Batch *batch, const Layer *layer, int tokens, Arena *arena, Error *error) {
    *batch = (Batch){.tokens = tokens,
                     .x = ARENA_NEW(arena, uint16_t, (size_t)tokens * layer->hidden),
                     .ids = ARENA_NEW(arena, int32_t, (size_t)tokens * layer->top_k),
                     .weights = ARENA_NEW(arena, double, (size_t)tokens * layer->top_k)};
    return (batch->x && batch->ids && batch->weights) || FAIL(error, "out of memory for a batch of %d tokens", tokens);
}

bool batch_is_padding(const Batch *batch, const Layer *layer, int token) {
    const uint16_t *x = batch->x + (size_t)token * layer->hidden;
    uint16_t largest = 0;
    for (int i = 0; i < layer->hidden; i++)
        largest = MAX(largest, (uint16_t)(x[i] & 0x7FFF));
    return largest > 0x7F80;
}
