#include "ref/layer/layer.h"

#include "base/numeric.h"

#include <math.h>
#include <string.h>

const char *const WEIGHT_AT_NAMES[] = {"output", "glu", "input", "gemm1", NULL};

bool layer_has(const Layer *layer, unsigned steps) {
    return operation_has(layer->operation, steps) || (layer->returns_codes && steps & STEP_QUANTIZE_MID);
}

int layer_input_columns(const Layer *layer) {
    return layer_has(layer, STEP_FIRST_GEMM) ? layer->hidden : layer->intermediate;
}

int layer_input_rows(const Layer *layer) {
    return layer->operation == OPERATION_STAGE2 ? layer->top_k : 1;
}

size_t layer_input_width(const Layer *layer) {
    return (size_t)layer_input_rows(layer) * layer_input_columns(layer);
}

int layer_output_width(const Layer *layer) {
    return layer_has(layer, STEP_SECOND_GEMM) ? layer->hidden : layer->top_k * layer->intermediate;
}

bool layer_has_matrix(const Layer *layer, Matrix matrix) {
    return layer_has(layer, matrix == MATRIX_DOWN ? STEP_SECOND_GEMM : STEP_FIRST_GEMM) &&
           (matrix != MATRIX_UP || layer->glu->gated);
}

int layer_matrix_rows(const Layer *layer, Matrix matrix) {
    return matrix == MATRIX_DOWN ? layer->hidden : layer->intermediate;
}

int layer_matrix_columns(const Layer *layer, Matrix matrix) {
    return matrix == MATRIX_DOWN ? layer->intermediate : layer->hidden;
}

WeightWindow layer_rows(const Layer *layer, int expert, Matrix matrix, int row, int rows) {
    return (WeightWindow){expert, matrix, row, rows, 0, layer_matrix_columns(layer, matrix)};
}

int layer_longest_row(const Layer *layer) {
    return MAX(layer->hidden, layer->intermediate);
}

const Format *layer_expert_format(const Layer *layer, int expert) {
    bool is_shared = layer->expert_offset + expert >= layer->global_experts - layer->shared;
    return is_shared ? layer->shared_weights : layer->weights;
}

static WeightWindow global_window(const Layer *layer, WeightWindow window) {
    window.expert += layer->expert_offset;
    *(window.matrix == MATRIX_DOWN ? &window.column : &window.row) += layer->channel_offset;
    return window;
}

void layer_read_window(const Layer *layer, WeightWindow window, uint8_t *codes, float *scales) {
    layer->source.read_weights(layer->source.context, global_window(layer, window), codes, scales);
}

void layer_read_weights(const Layer *layer, int expert, Matrix matrix, int row, int rows, uint8_t *codes,
                        float *scales) {
    layer_read_window(layer, layer_rows(layer, expert, matrix, row, rows), codes, scales);
}

void layer_read_part(const Layer *layer, WeightPart part, WeightWindow window, float *values) {
    layer->source.read_values(layer->source.context, part, global_window(layer, window), values);
}

void layer_read_bias(const Layer *layer, int expert, Matrix matrix, int row, int rows, float *bias) {
    if (layer->bias && (matrix != MATRIX_DOWN || layer->channel_offset == 0))
        layer_read_part(layer, PART_BIAS, layer_rows(layer, expert, matrix, row, rows), bias);
    else
        memset(bias, 0, (size_t)rows * sizeof *bias);
}

int layer_local_expert(const Layer *layer, int32_t id) {
    return id >= layer->expert_offset && id < layer->expert_offset + layer->experts ? id - layer->expert_offset : -1;
}

bool layer_fits_format(const Layer *layer, const Format *format) {
    return layer_input_columns(layer) % format->multiple == 0 &&
           (layer->operation != OPERATION_MOE || layer->intermediate % format->multiple == 0);
}

static int shard_step(const Format *format) {
    return MAX(format->block, format->multiple);
}

bool layer_tiles_by(const Layer *layer, int width) {
    const Format *formats[] = {layer->weights, layer->shared ? layer->shared_weights : layer->weights,
                               layer->activations};
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (formats[i]->block && width % formats[i]->block)
            return false;
    return true;
}

bool layer_select_rank(Layer *layer) {
    int tp_rank = layer->rank % layer->tp, ep_rank = layer->rank / layer->tp;
    int block = MAX(shard_step(layer->weights), shard_step(layer->activations));
    if (layer->shared)
        block = MAX(block, shard_step(layer->shared_weights));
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
                     .x = ARENA_NEW(arena, uint16_t, tokens * layer_input_width(layer)),
                     .ids = ARENA_NEW(arena, int32_t, (size_t)tokens * layer->top_k),
                     .weights = ARENA_NEW(arena, double, (size_t)tokens * layer->top_k)};
    return (batch->x && batch->ids && batch->weights) || FAIL(error, "out of memory for a batch of %d tokens", tokens);
}

bool batch_is_padding(const Batch *batch, const Layer *layer, int token) {
    size_t width = layer_input_width(layer);
    const uint16_t *x = batch->x + token * width;
    int16_t infinity = (int16_t)half_from_double(layer->dtype, INFINITY), has_nan = 0;
    for (size_t i = 0; i < width; i++)
        has_nan = (int16_t)(has_nan | ((int16_t)(x[i] & 0x7FFF) > infinity));
    return has_nan;
}

bool batch_reaches_an_expert(const Batch *batch, const Layer *layer, int token) {
    for (int slot = 0; slot < layer->top_k; slot++)
        if (layer_local_expert(layer, batch->ids[(size_t)token * layer->top_k + slot]) >= 0)
            return !batch_is_padding(batch, layer, token);
    return false;
}
