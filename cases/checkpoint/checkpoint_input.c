#include "cases/checkpoint/checkpoint_input.h"

#include "cases/checkpoint/tensor_values.h"
#include "ref/format/element.h"

#include <math.h>

static const Tensor *require_tensor(const Message *file, const char *name, Error *error) {
    const Tensor *tensor = message_tensor(file, name);
    if (tensor)
        return tensor;
    Text names = {0};
    for (size_t i = 0; i < file->tensor_count && i < 8; i++)
        text_printf(&names, "%s'%.60s'", i ? ", " : "", file->tensors[i].name);
    error_format(error, "no tensor '%s'; the file has %s", name, file->tensor_count ? text_string(&names) : "none");
    text_free(&names);
    return NULL;
}

bool checkpoint_input_halves(const CheckpointInput *input, const char *name, uint16_t *values, bool *rounded,
                             Error *error) {
    const Tensor *tensor = require_tensor(&input->file, name, error);
    if (!tensor)
        return false;
    if (!tensor_is_real(tensor) || !tensor_has_rows(tensor, (size_t)input->batch.tokens, (size_t)input->layer.hidden))
        return tensor_mismatch(tensor, error, "real numbers [%d,%d]", input->batch.tokens, input->layer.hidden);
    for (size_t i = 0, count = tensor_elements(tensor); i < count; i++) {
        double value = tensor_value(tensor, i);
        values[i] = half_from_double(input->layer.dtype, value);
        *rounded |= !isnan(value) && half_to_float(input->layer.dtype, values[i]) != value;
    }
    return true;
}

static bool read_x_as(CheckpointInput *input, Element dtype, Error *error) {
    checkpoint_set_dtype(input->checkpoint, dtype);
    checkpoint_layer(input->checkpoint, &input->layer);
    input->x_was_rounded = false;
    return checkpoint_input_halves(input, "x", input->batch.x, &input->x_was_rounded, error);
}

static bool read_x(CheckpointInput *input, Error *error) {
    const Tensor *x = require_tensor(&input->file, "x", error);
    if (!x)
        return false;
    size_t hidden = (size_t)input->layer.hidden, tokens = tensor_elements(x) / hidden;
    if (!tensor_is_real(x) || !x->rank || x->shape[x->rank - 1] != hidden || !tokens || tokens > SPEC_MAX_TOKENS)
        return tensor_mismatch(x, error, "real numbers [tokens,%zu], with 1 to %d tokens", hidden, SPEC_MAX_TOKENS);
    if (!batch_allocate(&input->batch, &input->layer, (int)tokens, &input->arena, error) ||
        !read_x_as(input, x->dtype == DTYPE_BF16 ? ELEMENT_BF16 : input->layer.dtype, error))
        return false;
    if (input->x_was_rounded && x->dtype == DTYPE_F16 && !read_x_as(input, ELEMENT_FP16, error))
        return false;
    for (size_t i = 0; i < tokens * hidden; i++)
        if (isinf(half_to_float(input->layer.dtype, input->batch.x[i])) &&
            !batch_is_padding(&input->batch, &input->layer, (int)(i / hidden)))
            return FAIL(error, "tensor 'x' is infinite at token %zu, column %zu", i / hidden, i % hidden);
    return true;
}

/* The file's optional tensors. */
typedef struct {
    const Tensor *ids, *weights, *logits, *token_ids;
    int slots; /* in `ids`: the routed ones, or all of them if the server fused the shared experts */
    double *logit_row;
} GivenRouting;

static bool check_rows(const Tensor *tensor, bool whole, int tokens, int columns, Error *error) {
    if (!tensor || ((whole ? tensor_is_whole : tensor_is_real)(tensor) &&
                    tensor_has_rows(tensor, (size_t)tokens, (size_t)columns)))
        return true;
    return tensor_mismatch(tensor, error, "%s [%d,%d]", whole ? "I32 or I64" : "real numbers", tokens, columns);
}

static bool find_routing(CheckpointInput *input, GivenRouting *given, Error *error) {
    const Layer *layer = &input->layer;
    int tokens = input->batch.tokens, routed = layer->experts - layer->shared;
    *given = (GivenRouting){.ids = message_tensor(&input->file, "topk_ids"),
                            .weights = message_tensor(&input->file, "topk_weights"),
                            .logits = message_tensor(&input->file, "logits"),
                            .token_ids = message_tensor(&input->file, "input_ids"),
                            .logit_row = ARENA_NEW(&input->arena, double, routed)};
    bool fused = given->ids && given->weights && tensor_has_rows(given->ids, (size_t)tokens, (size_t)layer->top_k);
    given->slots = fused ? layer->top_k : layer->top_k - layer->shared;
    input->routed_here = !given->weights;
    input->lists_shared = fused && layer->shared;
    if (given->weights && !given->ids)
        return FAIL(error, "tensor 'topk_weights' needs 'topk_ids' beside it");
    if (given->weights)
        given->logits = given->token_ids = NULL;
    return (given->logit_row || FAIL_NO_MEMORY(error)) && check_rows(given->ids, true, tokens, given->slots, error) &&
           check_rows(given->weights, false, tokens, given->slots, error) &&
           check_rows(given->logits, false, tokens, routed, error) &&
           check_rows(given->token_ids, true, tokens, 1, error);
}

static bool copy_routing(const Layer *layer, const GivenRouting *given, size_t token, int32_t *ids, double *weights,
                         Error *error) {
    int least = given->weights ? -1 : 0, most = layer->experts - (given->slots < layer->top_k ? layer->shared : 0) - 1;
    for (size_t slot = 0, at = token * (size_t)given->slots; slot < (size_t)given->slots; slot++, at++) {
        double id = tensor_value(given->ids, at);
        if (id < least || id > most)
            return FAIL(error, "tensor 'topk_ids' has %.0f; expected %d to %d", id, least, most);
        ids[slot] = (int32_t)id;
        weights[slot] = given->weights && id >= 0 ? tensor_value(given->weights, at) : 0;
        if (!isfinite(weights[slot]))
            return FAIL(error, "tensor 'topk_weights' is not finite");
    }
    return true;
}

static bool route_token(const CheckpointInput *input, const GivenRouting *given, size_t token, Error *error) {
    const Layer *layer = &input->layer;
    const uint16_t *x = input->batch.x + token * (size_t)layer->hidden;
    int32_t *ids = input->batch.ids + token * (size_t)layer->top_k;
    double *weights = input->batch.weights + token * (size_t)layer->top_k;
    bool padding = batch_is_padding(&input->batch, layer, (int)token);
    for (int slot = padding ? 0 : given->slots; slot < layer->top_k; slot++) {
        ids[slot] = padding ? -1 : layer->experts - layer->top_k + slot;
        weights[slot] = padding ? 0 : checkpoint_shared_weight(input->checkpoint, x);
    }
    if (padding)
        return true;
    if (given->ids && !copy_routing(layer, given, token, ids, weights, error))
        return false;
    if (given->weights)
        return true;
    size_t routed = (size_t)(layer->experts - layer->shared);
    for (size_t e = 0; given->logits && e < routed; e++)
        given->logit_row[e] = tensor_value(given->logits, token * routed + e);
    int64_t token_id = given->token_ids ? (int64_t)fmin(tensor_value(given->token_ids, token), 0x1p62) : 0;
    RoutingHints hints = {.ids = given->ids ? ids : NULL,
                          .logits = given->logits ? given->logit_row : NULL,
                          .token_id = given->token_ids ? &token_id : NULL};
    return checkpoint_route(input->checkpoint, x, hints, ids, weights, error);
}

static bool read_routing(CheckpointInput *input, Error *error) {
    GivenRouting given;
    if (!find_routing(input, &given, error))
        return false;
    for (int token = 0; token < input->batch.tokens; token++)
        if (!route_token(input, &given, (size_t)token, error))
            return FAIL_WITHIN(error, "token %d", token);
    return true;
}

bool checkpoint_input_open(CheckpointInput *input, const char *folder, int layer, const char *path, Error *error) {
    *input = (CheckpointInput){.checkpoint = checkpoint_open(folder, layer, error)};
    if (!input->checkpoint || !message_map(&input->file, path, error))
        return false;
    checkpoint_layer(input->checkpoint, &input->layer);
    return (read_x(input, error) && read_routing(input, error)) || FAIL_WITHIN(error, "%s", path);
}

static void drop_shared_experts(Layer *layer, Batch *batch) {
    size_t slots = (size_t)layer->top_k, routed = slots - (size_t)layer->shared;
    for (size_t route = 0; route < batch->tokens * routed; route++) {
        batch->ids[route] = batch->ids[route / routed * slots + route % routed];
        batch->weights[route] = batch->weights[route / routed * slots + route % routed];
    }
    layer->top_k -= layer->shared;
    layer->global_experts -= layer->shared;
    layer->shared = 0;
}

bool checkpoint_input_select_rank(CheckpointInput *input, int tp, int ep, int rank, Error *error) {
    Layer *layer = &input->layer;
    if (rank >= tp * ep)
        return FAIL(error, "rank is %d, but tp=%d and ep=%d give ranks 0 to %d", rank, tp, ep, tp * ep - 1);
    if (input->lists_shared && ep > 1)
        return FAIL(error, "servers differ in which expert-parallel rank adds a fused shared expert; dump topk_ids, "
                           "topk_weights and y for the routed experts alone");
    if (!input->lists_shared && tp * ep > 1)
        drop_shared_experts(layer, &input->batch);
    layer->tp = tp;
    layer->ep = ep;
    layer->rank = rank;
    return layer_select_rank(layer) ||
           FAIL(error, "rank %d is left empty: the ranks before it hold the whole layer", rank);
}

bool checkpoint_input_allows(const CheckpointInput *input, const Format *format, Error *error) {
    const Model *model = checkpoint_model(input->checkpoint);
    Spec spec = model_spec(model);
    spec.activations = format;
    return checkpoint_model_allows(model, format, error) && spec_validate(&spec, error);
}

void checkpoint_input_close(CheckpointInput *input) {
    checkpoint_close(input->checkpoint);
    message_free(&input->file);
    arena_free(&input->arena);
    *input = (CheckpointInput){0};
}
