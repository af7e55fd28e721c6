/* Faults that need a size which is not a whole number of tiles. */
#include "kernels/faults/classes.h"
#include "kernels/faults/misread.h"
#include "kernels/faults/scene.h"

static int kept_of_k(const Fault *fault, const Layer *layer, Matrix matrix) {
    int size = layer_matrix_columns(layer, matrix), keep = fault_knob(fault, KNOB_KEEP);
    if (!fault_touches(fault, matrix))
        return size;
    return keep ? MIN(keep, size) : size - size % fault_knob(fault, KNOB_TILE);
}

static bool has_k_tail(const Fault *fault, const FaultCall *call) {
    return kept_of_k(fault, call->layer, MATRIX_GATE) < call->layer->hidden ||
           kept_of_k(fault, call->layer, MATRIX_DOWN) < call->layer->intermediate;
}

/* Codes that stand for 0. */
static void blank_codes(const Scene *scene, WeightRow at, int first_byte, int count, uint8_t *codes) {
    const Format *format = layer_expert_format(scene->call->layer, at.expert);
    memset(codes, 0, (size_t)count);
    int per_byte = 8 / ELEMENTS[format->code].bits;
    float zero = 0;
    for (int i = 0; format->has_zeros && i < count * per_byte; i++) {
        int column = first_byte * per_byte + i;
        if (!i || column % format->block == 0)
            layer_read_part(
                scene->call->layer, PART_ZEROS,
                (WeightWindow){at.expert, at.matrix, at.row, 1, column - column % format->block, format->block}, &zero);
        pack_code(format->code, codes, (size_t)i, (unsigned)zero);
    }
}

static void codes_without_tail(const Scene *scene, WeightRow at, int first_byte, int count, uint8_t *codes) {
    const Layer *layer = scene->call->layer;
    int kept = kept_of_k(&scene->fault, layer, at.matrix);
    int kept_bytes = (int)weight_row_bytes(layer_expert_format(layer, at.expert), kept) - first_byte;
    kept_bytes = MAX(0, MIN(kept_bytes, count));
    right_codes(scene, at, first_byte, kept_bytes, codes);
    blank_codes(scene, at, first_byte + kept_bytes, count - kept_bytes, codes + kept_bytes);
}

static void explain_k_tail(const Fault *fault, const FaultCall *call, Text *text) {
    const Layer *layer = call->layer;
    int inputs = kept_of_k(fault, layer, MATRIX_GATE), channels = kept_of_k(fault, layer, MATRIX_DOWN);
    if (inputs < layer->hidden)
        text_printf(text, "GEMM 1 ignores the last %d of its %d input columns%s", layer->hidden - inputs, layer->hidden,
                    channels < layer->intermediate ? " and " : "");
    if (channels < layer->intermediate)
        text_printf(text, "GEMM 2 ignores the last %d of its %d input channels", layer->intermediate - channels,
                    layer->intermediate);
}

const FaultClass K_TAIL_DROPPED = {
    .name = "k-tail-dropped",
    .description = "a GEMM runs only whole K tiles and drops the rest",
    .example = "intermediate=288",
    .settings = {{KNOB_GEMM, TRY(GEMM_SECOND, GEMM_FIRST, GEMM_BOTH)},
                 {KNOB_TILE, TRY(256, 128, 64, 512)},
                 {KNOB_KEEP, TRY(0)}},
    .applies = has_k_tail,
    .codes = codes_without_tail,
    .explain = explain_k_tail,
};

enum { SCALE_ROW_MULTIPLE = 8 };

static bool has_padded_scale_rows(const Fault *fault, const FaultCall *call) {
    const Layer *layer = call->layer;
    bool first = weight_row_scales(layer->weights, layer->hidden) % SCALE_ROW_MULTIPLE;
    bool second = weight_row_scales(layer->weights, layer->intermediate) % SCALE_ROW_MULTIPLE;
    return layer->weights->block &&
           ((first && fault_touches(fault, MATRIX_GATE)) || (second && fault_touches(fault, MATRIX_DOWN)));
}

static void scales_at_short_stride(const Scene *scene, WeightRow at, int first, int count, float *scales) {
    const Fault *fault = &scene->fault;
    const Layer *layer = scene->call->layer;
    int groups = weight_row_scales(layer_expert_format(layer, at.expert), layer_matrix_columns(layer, at.matrix));
    int stride = fault_touches(fault, at.matrix) ? ROUND_UP(groups, SCALE_ROW_MULTIPLE) : groups;
    RowOrder order = fault_knob(fault, KNOB_ORDER);
    int start = joined_row(at, order, layer->intermediate) * groups + first;
    for (int i = 0; i < count; i++) {
        int group = (start + i) % stride;
        if (group < groups && unjoin_row(&at, (start + i) / stride, order, layer->intermediate, layer))
            right_scales(scene, at, group, 1, &scales[i]);
        else
            scales[i] = e8m0_decode((uint8_t)fault_knob(fault, KNOB_FILL));
    }
}

const FaultClass SCALE_STRIDE_UNPADDED = {
    .name = "scale-stride-unpadded",
    .description = "rows of scales are padded to 8 groups but read with their unpadded stride",
    .explanation = "in {gemm}, rows of scales are padded to 8 groups but read with their unpadded stride",
    .example = "intermediate=384",
    .traits = TRAIT_PADDING,
    .settings = {{KNOB_GEMM, TRY(GEMM_SECOND, GEMM_FIRST, GEMM_BOTH)},
                 {KNOB_FILL, TRY(0, 127)},
                 {KNOB_ORDER, TRY(ORDER_HALVES, ORDER_PAIRS)}},
    .applies = has_padded_scale_rows,
    .scales = scales_at_short_stride,
};

static int padding_channels(const Fault *fault, const Layer *layer) {
    return ROUND_UP(layer->intermediate, fault_knob(fault, KNOB_ALIGN)) - layer->intermediate;
}

static bool is_padded(const Fault *fault, const FaultCall *call) {
    return padding_channels(fault, call->layer) > 0;
}

static int live_channels(const Fault *fault, const Layer *layer) {
    return MAX(0, layer->intermediate - padding_channels(fault, layer));
}

static bool is_skipped(const Scene *scene, WeightRow at) {
    return at.matrix != MATRIX_DOWN && at.row >= live_channels(&scene->fault, scene->call->layer);
}

static void overskipped_codes(const Scene *scene, WeightRow at, int first_byte, int count, uint8_t *codes) {
    if (is_skipped(scene, at))
        blank_codes(scene, at, first_byte, count, codes);
    else
        right_codes(scene, at, first_byte, count, codes);
}

static float overskipped_bias(const Scene *scene, WeightRow at) {
    return is_skipped(scene, at) ? 0 : right_bias(scene, at);
}

static void explain_overskip(const Fault *fault, const FaultCall *call, Text *text) {
    int channels = call->layer->intermediate;
    text_printf(text, "GEMM 1 zeroes channels %d-%d, counting twice the padding from %d to %d",
                live_channels(fault, call->layer), channels - 1, channels,
                channels + padding_channels(fault, call->layer));
}

const FaultClass PAD_OVERSKIP = {
    .name = "pad-overskip",
    .description = "GEMM 1 skips twice as many channels as are padding",
    .example = "intermediate=416",
    .traits = TRAIT_PADDING,
    .settings = {{KNOB_ALIGN, TRY(256, 128, 512)}},
    .applies = is_padded,
    .codes = overskipped_codes,
    .bias = overskipped_bias,
    .explain = explain_overskip,
};

/* The padding holds 0xFF, which is NaN as a scale, as FP8 and as bf16, and 0 × NaN reaches every sum. */
const FaultClass DIRTY_PADDING = {
    .name = "dirty-padding",
    .description = "GEMM 2 multiplies padding that nothing wrote",
    .example = "intermediate=192",
    .traits = TRAIT_NAN | TRAIT_PADDING,
    .settings = {{KNOB_ALIGN, TRY(256)}},
    .applies = is_padded,
    .finish = output_poison,
};
