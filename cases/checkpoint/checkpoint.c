#include "cases/checkpoint/checkpoint.h"

#include "base/files.h"
#include "base/numeric.h"
#include "cases/checkpoint/checkpoint_matrix.h"
#include "cases/checkpoint/tensor_values.h"
#include "cases/import/model_config.h"
#include "ref/format/element.h"

#include <math.h>
#include <stdlib.h>

struct Checkpoint {
    Model model;
    const Format *shared_weights;
    float x_scale, mid_scale;
    Shards shards;
    StoredMatrix (*matrices)[3]; /* [expert][Matrix] */
    /* Each may be NULL. */
    const Tensor *router_weight, *logit_bias, *selection_bias, *experts_by_token, *shared_gate;
    Arena arena;
};

/* The experts from `first` to before `end` share one format. */
static bool find_experts(Checkpoint *checkpoint, int first, int end, const Format **format, Error *error) {
    for (int expert = first; expert < end; expert++)
        for (Matrix matrix = MATRIX_GATE; matrix <= MATRIX_DOWN; matrix++) {
            StoredMatrix *stored = &checkpoint->matrices[expert][matrix];
            if (!stored_matrix_find(stored, &checkpoint->shards, &checkpoint->model, expert, matrix, *format, error))
                return false;
            if (stored->format != *format && (expert > first || matrix != MATRIX_GATE))
                return FAIL(error, "tensor '%s' is %s, but those before it are %s", stored->codes->name,
                            stored->format->name, (*format)->name);
            *format = stored->format;
            float *largest = matrix == MATRIX_DOWN ? &checkpoint->mid_scale : &checkpoint->x_scale;
            if (stored->input_scale)
                *largest = fmaxf(*largest, (float)tensor_value(stored->input_scale, 0));
        }
    /* fp8_tensor promises gate and up one scale. Where they differ, a scale for each row says the same exactly. */
    for (int expert = first; expert < end && *format == WEIGHTS_FP8_TENSOR; expert++) {
        const StoredMatrix *stored = checkpoint->matrices[expert];
        if (tensor_value(stored[MATRIX_GATE].scales, 0) != tensor_value(stored[MATRIX_UP].scales, 0))
            *format = WEIGHTS_FP8_CHANNEL;
    }
    return true;
}

static bool find_all_experts(Checkpoint *checkpoint, Error *error) {
    Model *model = &checkpoint->model;
    int routed = model->router.experts;
    if (!(checkpoint->matrices = arena_alloc(&checkpoint->arena, routed + model->shared, sizeof *checkpoint->matrices)))
        return FAIL_NO_MEMORY(error);
    if (!find_experts(checkpoint, 0, routed, &model->weights, error))
        return model->foreign_weights ? FAIL_WITHIN(error, "%s weights are not supported", model->foreign_weights)
                                      : false;
    model->foreign_weights = NULL;
    checkpoint->shared_weights = model->weights;
    if (!find_experts(checkpoint, routed, routed + model->shared, &checkpoint->shared_weights, error))
        return false;
    if (checkpoint->x_scale > 0 && checkpoint->mid_scale > 0 && model->weights != WEIGHTS_BF16)
        model->activations = ACTIVATIONS_FP8_STATIC;
    else if (model->activations == ACTIVATIONS_FP8_STATIC || model->weights == WEIGHTS_BF16)
        model->activations = ACTIVATIONS_BF16;
    return true;
}

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

static bool find_optional(const Checkpoint *checkpoint, const char *const *names, int rows, int columns,
                          const Tensor **found, Error *error) {
    for (; *names && !*found; names++)
        *found = shards_find(&checkpoint->shards, "%s", *names);
    return !*found || (tensor_is_real(*found) && tensor_has_rows(*found, (size_t)rows, (size_t)columns)) ||
           tensor_mismatch(*found, error, "real numbers [%d,%d]", rows, columns);
}

/* gpt-oss's router.bias is part of the logit. DeepSeek-V4's gate.bias only steers the choice. */
static bool find_router(Checkpoint *checkpoint, Error *error) {
    const Router *router = &checkpoint->model.router;
    const Tensor *table = checkpoint->experts_by_token = shards_find(&checkpoint->shards, "gate.tid2eid");
    int hidden = checkpoint->model.hidden;
    if (table && !(tensor_is_whole(table) && table->rank == 2 && table->shape[1] == (size_t)router->top_k))
        return tensor_mismatch(table, error, "whole numbers [vocabulary,%d]", router->top_k);
    return find_optional(checkpoint, NAMES("gate.weight", "router.weight"), router->experts, hidden,
                         &checkpoint->router_weight, error) &&
           find_optional(checkpoint, NAMES("router.bias"), router->experts, 1, &checkpoint->logit_bias, error) &&
           find_optional(checkpoint, NAMES("gate.e_score_correction_bias", "e_score_correction_bias", "gate.bias"),
                         router->experts, 1, &checkpoint->selection_bias, error) &&
           find_optional(checkpoint, NAMES("shared_expert_gate.weight"), 1, hidden, &checkpoint->shared_gate, error);
}

static bool load(Checkpoint *checkpoint, const char *folder, int layer, Error *error) {
    if (!path_is_folder(folder))
        return FAIL(error, "%s: expected a checkpoint's folder, with config.json and safetensors files", folder);
    return model_config_read(&checkpoint->model, folder, &checkpoint->arena, error) &&
           shards_open(&checkpoint->shards, folder, layer, error) &&
           ((find_all_experts(checkpoint, error) && find_router(checkpoint, error)) ||
            FAIL_WITHIN(error, "%s", folder));
}

Checkpoint *checkpoint_open(const char *folder, int layer, Error *error) {
    Checkpoint *checkpoint = calloc(1, sizeof *checkpoint);
    if (checkpoint ? load(checkpoint, folder, layer, error) : FAIL_NO_MEMORY(error))
        return checkpoint;
    checkpoint_close(checkpoint);
    return NULL;
}

void checkpoint_close(Checkpoint *checkpoint) {
    if (!checkpoint)
        return;
    shards_close(&checkpoint->shards);
    arena_free(&checkpoint->arena);
    free(checkpoint);
}

const Model *checkpoint_model(const Checkpoint *checkpoint) {
    return &checkpoint->model;
}

bool checkpoint_model_allows(const Model *model, const Format *format, Error *error) {
    return format != ACTIVATIONS_FP8_STATIC || model->activations == format ||
           FAIL(error, "checkpoint %s has no input_scale tensors, which fp8_static activations need", model->name);
}

static void read_weights(const void *context, WeightWindow window, uint8_t *codes, float *scales) {
    stored_matrix_read(&((const Checkpoint *)context)->matrices[window.expert][window.matrix], window, codes, scales);
}

static void read_values(const void *context, WeightPart part, WeightWindow window, float *bias) {
    (void)part;
    stored_matrix_read_bias(&((const Checkpoint *)context)->matrices[window.expert][window.matrix], window, bias);
}

void checkpoint_layer(const Checkpoint *checkpoint, Layer *layer) {
    Spec spec = model_spec(&checkpoint->model);
    spec_layer_shape(&spec, layer);
    layer->shared_weights = checkpoint->shared_weights;
    layer->x_scale = checkpoint->x_scale;
    layer->mid_scale = checkpoint->mid_scale;
    layer->source = (WeightSource){read_weights, read_values, checkpoint};
}

static double dot_row(const Tensor *matrix, int row, const uint16_t *x, int hidden) {
    double sum = 0;
    for (int i = 0; i < hidden; i++)
        sum += tensor_value(matrix, (size_t)row * (size_t)hidden + (size_t)i) * bf16_to_float(x[i]);
    return sum;
}

static bool look_up_experts(const Checkpoint *checkpoint, const int64_t *token_id, int32_t *ids, Error *error) {
    const Tensor *table = checkpoint->experts_by_token;
    const Router *router = &checkpoint->model.router;
    if (!token_id)
        return FAIL(error, "this layer looks experts up by token id, so it needs tensor 'input_ids' or 'topk_ids'");
    if (*token_id < 0 || (size_t)*token_id >= table->shape[0])
        return FAIL(error, "token id %lld is outside the vocabulary of %zu", (long long)*token_id, table->shape[0]);
    for (int slot = 0; slot < router->top_k; slot++) {
        double id = tensor_value(table, (size_t)*token_id * (size_t)router->top_k + (size_t)slot);
        if (id < 0 || id >= router->experts)
            return FAIL(error, "tensor '%s' names expert %.0f, of %d", table->name, id, router->experts);
        ids[slot] = (int32_t)id;
    }
    return true;
}

bool checkpoint_route(const Checkpoint *checkpoint, const uint16_t *x, RoutingHints hints, int32_t *ids,
                      double *weights, Error *error) {
    const Router *router = &checkpoint->model.router;
    if (!hints.logits && !checkpoint->router_weight)
        return FAIL(error, "the checkpoint has no tensor '%sgate.weight', so 'topk_ids' and 'topk_weights' are needed",
                    checkpoint->shards.prefix);
    if (hints.ids)
        memmove(ids, hints.ids, (size_t)router->top_k * sizeof *ids);
    else if (checkpoint->experts_by_token && !look_up_experts(checkpoint, hints.token_id, ids, error))
        return false;
    double *logits = calloc((size_t)2 * router->experts, sizeof *logits);
    if (!logits)
        return FAIL_NO_MEMORY(error);
    double *bias = checkpoint->selection_bias ? logits + router->experts : NULL;
#pragma omp parallel for if (!hints.logits && router->experts >= 32)
    for (int e = 0; e < router->experts; e++) {
        logits[e] = hints.logits ? hints.logits[e] : dot_row(checkpoint->router_weight, e, x, checkpoint->model.hidden);
        if (!hints.logits && checkpoint->logit_bias)
            logits[e] += tensor_value(checkpoint->logit_bias, (size_t)e);
        if (bias)
            bias[e] = tensor_value(checkpoint->selection_bias, (size_t)e);
    }
    bool ok = router_route(router, logits, bias, !hints.ids && !checkpoint->experts_by_token, ids, weights, error);
    free(logits);
    return ok;
}

double checkpoint_shared_weight(const Checkpoint *checkpoint, const uint16_t *x) {
    const Tensor *gate = checkpoint->shared_gate;
    return gate ? 1 / (1 + exp(-dot_row(gate, 0, x, checkpoint->model.hidden))) : 1;
}
