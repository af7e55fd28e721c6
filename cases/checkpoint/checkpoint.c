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

/* A format with one scale for the tensor promises gate and up the same. One for each row says exactly what two do. */
static const Format *with_row_scales(const Format *format) {
    const Format *by_row = WEIGHT_FORMATS;
    while (by_row->name && (by_row->code != format->code || by_row->block_rows != 1 || by_row->block))
        by_row++;
    return by_row->name ? by_row : format;
}

/* The experts from `first` to before `end` share one format. */
static bool find_experts(Checkpoint *checkpoint, int first, int end, const Format **format, Error *error) {
    bool gated = checkpoint->model.gating.glu->gated, scales_differ = false;
    for (int expert = first; expert < end; expert++) {
        StoredMatrix *stored = checkpoint->matrices[expert];
        if (!stored_expert_find(stored, &checkpoint->shards, &checkpoint->model, expert, *format, error))
            return false;
        *format = expert == first ? stored->format : *format;
        for (Matrix matrix = MATRIX_GATE; matrix <= MATRIX_DOWN; matrix += gated ? 1 : 2) {
            if (stored[matrix].format != *format)
                return FAIL(error, "tensor '%s' is %s, but those before it are %s", stored[matrix].codes.tensor->name,
                            stored[matrix].format->name, (*format)->name);
            float *largest = matrix == MATRIX_DOWN ? &checkpoint->mid_scale : &checkpoint->x_scale;
            *largest = fmaxf(*largest, stored[matrix].input_scale);
        }
        scales_differ |= gated && (*format)->block_rows == ALL_ROWS &&
                         grid_real(&stored[MATRIX_GATE].scales, 0, 0) != grid_real(&stored[MATRIX_UP].scales, 0, 0);
    }
    *format = scales_differ ? with_row_scales(*format) : *format;
    return true;
}

/* The tensors have the last word on formats. */
static void settle_activations(Checkpoint *checkpoint) {
    Model *model = &checkpoint->model;
    const Format *weights = model->weights;
    const StoredMatrix *first = checkpoint->matrices[0];
    bool is_int8 = weights->code == ELEMENT_INT8, has_scales = checkpoint->x_scale > 0 && checkpoint->mid_scale > 0;
    if (has_scales && format_is_scaled(weights) && !is_int8)
        model->activations =
            weights->has_tensor_scale ? format_find(ACTIVATION_FORMATS, weights->name) : ACTIVATIONS_FP8_STATIC;
    else if (format_has_static_scale(model->activations) || !format_is_scaled(weights))
        model->activations = ACTIVATIONS_BF16;
    if (is_int8) /* no format has static int8 scales, and they are not FP8's */
        checkpoint->x_scale = checkpoint->mid_scale = 0;
    if (weights->code == ELEMENT_FP16 ||
        (element_is_integer(weights->code) && first->scales.tensor->dtype == DTYPE_F16))
        checkpoint_set_dtype(checkpoint, ELEMENT_FP16);
}

static bool find_all_experts(Checkpoint *checkpoint, Error *error) {
    Model *model = &checkpoint->model;
    for (SpecKey key = KEY_HIDDEN; key <= KEY_GLU; key++)
        if (model->doubts[key] && key != KEY_WEIGHTS && key != KEY_ACTIVATIONS)
            return FAIL(error, "config.json leaves %s open: %s", SPEC_KEY_NAMES[key].name, model->doubts[key]);
    int routed = model->router.experts;
    if (!(checkpoint->matrices = arena_alloc(&checkpoint->arena, routed + model->shared, sizeof *checkpoint->matrices)))
        return FAIL_NO_MEMORY(error);
    if (!find_experts(checkpoint, 0, routed, &model->weights, error))
        return model->doubts[KEY_WEIGHTS] ? FAIL_WITHIN(error, "%s", model->doubts[KEY_WEIGHTS]) : false;
    model->doubts[KEY_WEIGHTS] = model->doubts[KEY_SHARED] = NULL; /* a doubtful shared expert is left out */
    checkpoint->shared_weights = model->weights;
    if (!find_experts(checkpoint, routed, routed + model->shared, &checkpoint->shared_weights, error))
        return false;
    settle_activations(checkpoint);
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
    if (checkpoint->model.router_is_unknown)
        return true;
    if (table && !(tensor_is_whole(table) && table->rank == 2 && table->shape[1] == (size_t)router->top_k))
        return tensor_mismatch(table, error, "whole numbers [vocabulary,%d]", router->top_k);
    return find_optional(checkpoint,
                         NAMES("gate.weight", "router.weight", "router.layer.weight", "router.gate.weight",
                               "router.classifier.weight", "gate.wg.weight"),
                         router->experts, hidden, &checkpoint->router_weight, error) &&
           find_optional(checkpoint, NAMES("router.bias"), router->experts, 1, &checkpoint->logit_bias, error) &&
           find_optional(checkpoint,
                         NAMES("gate.e_score_correction_bias", "e_score_correction_bias", "gate.bias",
                               "gate.expert_bias", "expert_bias", "router_bias", "router.e_score_correction_bias",
                               "experts.e_score_correction_bias", "moe_statics.e_score_correction_bias"),
                         router->experts, 1, &checkpoint->selection_bias, error);
}

static bool load(Checkpoint *checkpoint, const char *folder, int layer, Error *error) {
    if (!path_is_folder(folder))
        return FAIL(error, "%s: expected a checkpoint's folder, with config.json and safetensors files", folder);
    return model_config_read(&checkpoint->model, folder, layer, &checkpoint->arena, error) &&
           shards_open(&checkpoint->shards, folder, layer, error) &&
           ((find_all_experts(checkpoint, error) && find_router(checkpoint, error) &&
             find_optional(checkpoint, NAMES("shared_expert_gate.weight"), 1, checkpoint->model.hidden,
                           &checkpoint->shared_gate, error)) ||
            FAIL_WITHIN(error, "%s", folder));
}

Checkpoint *checkpoint_open(const char *folder, int layer, Error *error) {
    Checkpoint *checkpoint = calloc(1, sizeof *checkpoint);
    if (checkpoint ? load(checkpoint, folder, layer, error) : FAIL_NO_MEMORY(error))
        return checkpoint;
    checkpoint_close(checkpoint);
    return NULL;
}

void checkpoint_set_dtype(Checkpoint *checkpoint, Element dtype) {
    Model *model = &checkpoint->model;
    model->dtype = dtype;
    if (!format_is_scaled(model->activations))
        model->activations = format_find(ACTIVATION_FORMATS, HALF_NAMES[dtype]);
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
    return !format_has_static_scale(format) || model->activations == format ||
           FAIL(error, "checkpoint %s has no input_scale tensors for %s activations", model->name, format->name);
}

const char *checkpoint_left_out(const Checkpoint *checkpoint) {
    const Tensor *found = checkpoint->model.shared ? NULL : shards_find_word(&checkpoint->shards, "share");
    for (const char *const *word = NAMES("norm", "latent"); *word && !found; word++)
        found = shards_find_word(&checkpoint->shards, *word);
    found = found ? found : shards_find(&checkpoint->shards, "bias");
    return found ? found->name : NULL;
}

static void read_weights(const void *context, WeightWindow window, uint8_t *codes, float *scales) {
    stored_matrix_read(&((const Checkpoint *)context)->matrices[window.expert][window.matrix], window, codes, scales);
}

static void read_values(const void *context, WeightPart part, WeightWindow window, float *values) {
    stored_matrix_read_part(&((const Checkpoint *)context)->matrices[window.expert][window.matrix], part, window,
                            values);
}

void checkpoint_layer(const Checkpoint *checkpoint, Layer *layer) {
    Spec spec = model_spec(&checkpoint->model);
    spec_layer_shape(&spec, layer);
    layer->shared_weights = checkpoint->shared_weights;
    layer->x_scale = checkpoint->x_scale;
    layer->mid_scale = checkpoint->mid_scale;
    layer->source = (WeightSource){read_weights, read_values, checkpoint};
}

static double dot_row(const Tensor *matrix, int row, const uint16_t *x, int hidden, Element dtype) {
    double sum = 0;
    for (int i = 0; i < hidden; i++)
        sum += tensor_value(matrix, (size_t)row * (size_t)hidden + (size_t)i) * half_to_float(dtype, x[i]);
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
    if (checkpoint->model.router_is_unknown)
        return FAIL(error, "moecheck does not know this model's router, so 'topk_ids' and 'topk_weights' are needed");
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
        logits[e] = hints.logits
                        ? hints.logits[e]
                        : dot_row(checkpoint->router_weight, e, x, checkpoint->model.hidden, checkpoint->model.dtype);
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
    return gate ? 1 / (1 + exp(-dot_row(gate, 0, x, checkpoint->model.hidden, checkpoint->model.dtype))) : 1;
}
