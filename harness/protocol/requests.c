#include "harness/protocol/requests.h"

#include "base/numeric.h"
#include "ref/layer/features.h"

/* One row of FP8 blocks, so that each read begins a row of scales. */
enum { ROWS_AT_ONCE = FP8_BLOCK };

typedef enum {
    TENSOR_CODES,
    TENSOR_SCALES,
    TENSOR_ZEROS,
    TENSOR_TENSOR_SCALE,
    TENSOR_BIAS,
    TENSOR_SMOOTHING
} TensorKind;

/* What a produced tensor's `data` points to. */
typedef struct {
    const Layer *layer;
    TensorKind part;
    Matrix first, last;
} Stream;

typedef struct {
    uint8_t *codes;
    float *scales;
} Buffers;

/* Scales of one byte keep their type, and all others are sent as fp32. */
static DType scale_dtype(const Format *format) {
    return element_dtype(ELEMENTS[format->scale].bits == 8 ? format->scale : ELEMENT_F32);
}

static bool write_floats(Buffers buffers, size_t count, const ByteSink *sink, Error *error) {
    return sink->write(sink->context, buffers.scales, count * sizeof(float), error);
}

static bool write_rows(const Stream *stream, WeightWindow window, Buffers buffers, const ByteSink *sink, Error *error) {
    const Layer *layer = stream->layer;
    const Format *format = layer->weights;
    size_t rows = (size_t)window.rows, count = (size_t)weight_row_scales(format, window.columns);
    count *= format->block_rows == 1 ? rows : window.row % format->block_rows == 0;
    if (stream->part <= TENSOR_SCALES)
        layer_read_weights(layer, window.expert, window.matrix, window.row, window.rows, buffers.codes, buffers.scales);
    switch (stream->part) {
    case TENSOR_CODES:
        return sink->write(sink->context, buffers.codes, rows * weight_row_bytes(format, window.columns), error);
    case TENSOR_SCALES:
        if (scale_dtype(format) == DTYPE_F32)
            return write_floats(buffers, count, sink, error);
        for (size_t i = 0; i < count; i++)
            buffers.codes[i] = format_is_mx(format) ? e8m0_encode(buffers.scales[i])
                                                    : element_encode(format->scale, buffers.scales[i], TIES_EVEN, true);
        return sink->write(sink->context, buffers.codes, count, error);
    case TENSOR_ZEROS:
        layer_read_part(layer, PART_ZEROS, window, buffers.scales);
        for (size_t i = 0; i < count; i++)
            buffers.codes[i] = (uint8_t)buffers.scales[i];
        return sink->write(sink->context, buffers.codes, count, error);
    case TENSOR_TENSOR_SCALE:
        layer_read_part(layer, PART_TENSOR_SCALE, window, buffers.scales);
        return write_floats(buffers, 1, sink, error);
    case TENSOR_BIAS:
        layer_read_bias(layer, window.expert, window.matrix, window.row, window.rows, buffers.scales);
        return write_floats(buffers, rows, sink, error);
    default:
        layer_read_part(layer, PART_SMOOTHING, window, buffers.scales);
        return write_floats(buffers, (size_t)window.columns, sink, error);
    }
}

static bool produce(const Tensor *tensor, const ByteSink *sink, Error *error) {
    const Stream *stream = tensor->data;
    const Layer *layer = stream->layer;
    bool has_rows = stream->part != TENSOR_TENSOR_SCALE && stream->part != TENSOR_SMOOTHING;
    int height = has_rows ? layer_matrix_rows(layer, stream->first) : 1;
    int columns = layer_matrix_columns(layer, stream->first);
    Arena arena = {0};
    Buffers buffers = {
        arena_alloc(&arena, ROWS_AT_ONCE, weight_row_bytes(layer->weights, columns)),
        ARENA_NEW(&arena, float, MAX(columns, ROWS_AT_ONCE * weight_row_scales(layer->weights, columns)))};
    bool ok = !arena.failed || FAIL_NO_MEMORY(error);
    for (int expert = 0; ok && expert < layer->experts; expert++)
        for (Matrix matrix = stream->first; ok && matrix <= stream->last; matrix++)
            for (int row = 0; ok && row < height; row += ROWS_AT_ONCE)
                ok = write_rows(stream, layer_rows(layer, expert, matrix, row, MIN(ROWS_AT_ONCE, height - row)),
                                buffers, sink, error);
    arena_free(&arena);
    return ok;
}

/* Shaped [E, projections, rows, columns], without the sizes that are 0. GEMM 2 and smoothing have no projections. */
static void add_stream(Message *message, const char *name, DType dtype, Stream stream, size_t rows, size_t columns) {
    Tensor tensor = {
        .name = name, .dtype = dtype, .data = arena_copy(&message->arena, &stream, sizeof stream), .produce = produce};
    bool has_projections = stream.first != MATRIX_DOWN && stream.part != TENSOR_SMOOTHING;
    size_t sizes[] = {(size_t)stream.layer->experts, has_projections ? stream.last - stream.first + 1 : 0, rows,
                      columns};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (sizes[i])
            tensor.shape[tensor.rank++] = sizes[i];
    message_add(message, tensor);
}

/* `names` are indexed by TensorKind. */
static void add_gemm(Message *message, const Layer *layer, Matrix first, Matrix last, const char *const *names) {
    const Format *format = layer->weights;
    size_t rows = (size_t)layer_matrix_rows(layer, first), scale_rows = CEIL_DIV(rows, format->block_rows);
    int columns = layer_matrix_columns(layer, first), scales = weight_row_scales(format, columns);
    DType codes = element_dtype(format->code);
    const struct {
        bool present;
        DType dtype;
        size_t rows, columns;
    } tensors[] = {[TENSOR_CODES] = {true, codes, rows, weight_row_bytes(format, columns) / dtype_size(codes)},
                   [TENSOR_SCALES] = {format_is_scaled(format), scale_dtype(format), scale_rows, scales},
                   [TENSOR_ZEROS] = {format->has_zeros, DTYPE_U8, scale_rows, scales},
                   [TENSOR_TENSOR_SCALE] = {format->has_tensor_scale, DTYPE_F32, 0, 0},
                   [TENSOR_BIAS] = {layer->bias, DTYPE_F32, rows, 0},
                   [TENSOR_SMOOTHING] = {layer->smooth, DTYPE_F32, 0, columns}};
    for (TensorKind kind = 0; kind < COUNT_OF(tensors); kind++)
        if (tensors[kind].present)
            add_stream(message, names[kind], tensors[kind].dtype,
                       (Stream){layer, kind, first, kind == TENSOR_SMOOTHING ? first : last}, tensors[kind].rows,
                       tensors[kind].columns);
}

static void set_number(Message *message, const char *key, double value) {
    Text text = {0};
    text_append_number(&text, value);
    message->arena.failed |= text.failed;
    message_set(message, key, "%s", text_string(&text));
    text_free(&text);
}

static void set_options(Message *message, const Spec *spec) {
    for (int i = 0; i < spec->option_count; i++) {
        const char *key = arena_printf(&message->arena, "opt.%s", spec->options[i].key);
        if (key)
            message_set(message, key, "%s", spec->options[i].value);
    }
}

static void set_operation(Message *message, const Spec *spec) {
    if (spec->operation != OPERATION_MOE)
        message_set(message, "operation", "%s", OPERATION_NAMES[spec->operation]);
    if (spec->operation == OPERATION_SORT)
        set_number(message, "sort_block", spec->sort_block);
    if (spec->operation != OPERATION_ROUTE)
        return;
    message_set(message, "scoring", "%s", SCORE_NAMES[spec->scoring]);
    set_number(message, "renormalize", spec->renormalize);
    set_number(message, "routed_scale", spec->routed_scale);
    set_number(message, "expert_groups", spec->expert_groups);
    set_number(message, "kept_groups", spec->kept_groups);
}

static void set_features(Message *message, const Layer *layer) {
    Text text = {0};
    layer_features(layer, &text);
    message->arena.failed |= text.failed;
    if (text.length)
        message_set(message, "features", "%s", text_string(&text));
    text_free(&text);
}

void request_load(Message *message, const Layer *layer, const Spec *spec) {
    const struct {
        const char *key;
        double value;
    } numbers[] = {{"hidden", layer->hidden},
                   {"intermediate", layer->intermediate},
                   {"experts", layer->experts},
                   {"top_k", layer->top_k},
                   {"alpha", layer->alpha},
                   {"limit", layer->limit},
                   {"beta", layer->beta},
                   {"shared", layer->shared},
                   {"tp", layer->tp},
                   {"ep", layer->ep},
                   {"rank", layer->rank},
                   {"global_intermediate", layer->global_intermediate},
                   {"global_experts", layer->global_experts},
                   {"expert_offset", layer->expert_offset}};
    message_set(message, "op", "load");
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        set_number(message, numbers[i].key, numbers[i].value);
    message_set(message, "weights", "%s", layer->weights->name);
    message_set(message, "activations", "%s", layer->activations->name);
    message_set(message, "glu", "%s", layer->glu->name);
    message_set(message, "weight_at", "%s", WEIGHT_AT_NAMES[layer->weight_at]);
    if (layer->dtype != ELEMENT_BF16)
        message_set(message, "dtype", "%s", HALF_NAMES[layer->dtype]);
    if (layer->gate_cap)
        set_number(message, "gate_cap", layer->gate_cap);
    if (layer->up_cap)
        set_number(message, "up_cap", layer->up_cap);
    set_operation(message, spec);
    set_features(message, layer);
    set_options(message, spec);
    if (layer_has(layer, STEP_FIRST_GEMM))
        add_gemm(message, layer, MATRIX_GATE, layer->glu->gated ? MATRIX_UP : MATRIX_GATE,
                 (const char *[]){"w1", "w1_scale", "w1_zero", "w1_tensor_scale", "b1", "x_smooth"});
    if (layer_has(layer, STEP_SECOND_GEMM))
        add_gemm(message, layer, MATRIX_DOWN, MATRIX_DOWN,
                 (const char *[]){"w2", "w2_scale", "w2_zero", "w2_tensor_scale", "b2", "mid_smooth"});
    if (format_has_static_scale(layer->activations)) {
        message_add(message, (Tensor){"x_scale", DTYPE_F32, 1, {1}, &layer->x_scale, NULL});
        message_add(message, (Tensor){"mid_scale", DTYPE_F32, 1, {1}, &layer->mid_scale, NULL});
    }
}

void request_run(Message *message, const Layer *layer, const Batch *batch, const float *logits) {
    size_t tokens = (size_t)batch->tokens, top_k = (size_t)layer->top_k;
    float *weights = ARENA_NEW(&message->arena, float, tokens *top_k);
    for (size_t i = 0; weights && i < tokens * top_k; i++)
        weights[i] = (float)batch->weights[i];
    message_set(message, "op", "run");
    if (layer_has(layer, STEPS_QUANTIZE))
        message_add(message, (Tensor){"x",
                                      element_dtype(layer->dtype),
                                      2,
                                      {tokens * layer_input_rows(layer), (size_t)layer_input_columns(layer)},
                                      batch->x,
                                      NULL});
    if (!layer_has(layer, STEPS_GEMM | STEP_SORT))
        return;
    message_add(message, (Tensor){"topk_ids", DTYPE_I32, 2, {tokens, top_k}, batch->ids, NULL});
    message_add(message, (Tensor){"topk_weights", DTYPE_F32, 2, {tokens, top_k}, weights, NULL});
    if (logits)
        message_add(message, (Tensor){"logits", DTYPE_F32, 2, {tokens, (size_t)layer->global_experts}, logits, NULL});
}

void request_reduce(Message *message, const Spec *spec, int tokens, const uint16_t *parts) {
    size_t ranks = (size_t)spec->tp * spec->ep;
    message_set(message, "op", "reduce");
    message_set(message, "codec", "%s", REDUCE_NAMES[spec->reduce]);
    set_options(message, spec);
    message_add(message, (Tensor){"parts", DTYPE_BF16, 3, {ranks, (size_t)tokens, (size_t)spec->hidden}, parts, NULL});
}
