#include "kernels/faults/received_layer.h"

#include "base/names.h"
#include "ref/format/element.h"

/* Where a matrix lies in w1 [E,2,I,...] or w2 [E,H,...]. */
typedef struct {
    const MoecheckTensor *codes, *scales, *bias;
    size_t index, rows;
} Placement;

static Placement place(const MoecheckLayer *layer, WeightWindow window) {
    size_t expert = (size_t)(window.expert - layer->expert_offset);
    if (window.matrix == MATRIX_DOWN)
        return (Placement){layer->w2, layer->w2_scale, layer->b2, expert, (size_t)layer->hidden};
    return (Placement){layer->w1, layer->w1_scale, layer->b1, 2 * expert + (window.matrix == MATRIX_UP),
                       (size_t)layer->intermediate};
}

static void read_scale_row(Placement at, size_t row, float *scales) {
    const size_t *shape = at.scales->shape + at.scales->rank - 2;
    size_t rows_per_scale = shape[0] == at.rows ? 1 : shape[0] == 1 ? at.rows : FP8_BLOCK;
    size_t start = (at.index * shape[0] + row / rows_per_scale) * shape[1];
    bool is_float = strcmp(at.scales->dtype, "F32") == 0;
    for (size_t i = 0; i < shape[1]; i++)
        scales[i] = is_float ? ((const float *)at.scales->data)[start + i]
                             : e8m0_decode(((const uint8_t *)at.scales->data)[start + i]);
}

/* Only the weight store reads from here, and it takes whole rows. */
static void read_weights(const void *context, WeightWindow window, uint8_t *codes, float *scales) {
    const MoecheckLayer *layer = context;
    Placement at = place(layer, window);
    size_t row_bytes = at.codes->bytes / ((window.matrix == MATRIX_DOWN ? 1 : 2) * at.rows * layer->experts);
    memcpy(codes, (const uint8_t *)at.codes->data + (at.index * at.rows + window.row) * row_bytes,
           window.rows * row_bytes);
    for (size_t row = 0; row < (size_t)window.rows; row++) {
        if (at.scales)
            read_scale_row(at, window.row + row, scales + row * at.scales->shape[at.scales->rank - 1]);
        else
            scales[row] = 1;
    }
}

static void read_values(const void *context, WeightPart part, WeightWindow window, float *bias) {
    (void)part;
    Placement at = place(context, window);
    memcpy(bias, (const float *)at.bias->data + at.index * at.rows + window.row, window.rows * sizeof *bias);
}

bool layer_from_received(Layer *layer, const MoecheckLayer *received, Error *error) {
    const Format *weights = NULL, *activations = NULL;
    int glu = 0, weight_at = 0;
    if (!format_choose(WEIGHT_FORMATS, "weights", received->weights, &weights, error) ||
        !format_choose(ACTIVATION_FORMATS, "activations", received->activations, &activations, error) ||
        !names_choose(NAMES_OF(GLUS), "glu", received->glu, &glu, error) ||
        !names_choose(WEIGHT_AT_NAMES, "weight_at", received->weight_at, &weight_at, error))
        return false;
    *layer = (Layer){.hidden = received->hidden,
                     .intermediate = received->intermediate,
                     .experts = received->experts,
                     .top_k = received->top_k,
                     .shared = received->shared,
                     .global_intermediate = received->global_intermediate,
                     .global_experts = received->global_experts,
                     .expert_offset = received->expert_offset,
                     .tp = received->tp,
                     .ep = received->ep,
                     .rank = received->rank,
                     .weights = weights,
                     .shared_weights = weights,
                     .activations = activations,
                     .glu = &GLUS[glu],
                     .alpha = received->alpha,
                     .limit = received->limit,
                     .beta = received->beta,
                     .bias = received->b1 && received->b2,
                     .weight_at = weight_at,
                     .x_scale = received->x_scale,
                     .mid_scale = received->mid_scale,
                     .source = {.read_weights = read_weights, .read_values = read_values, .context = received}};
    return true;
}
