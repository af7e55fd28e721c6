#include "harness/subject/requests.h"

#include "base/numeric.h"
#include "ref/layer/features.h"

/* One row of FP8 blocks, so that each read begins a row of scales. */
enum { ROWS_AT_ONCE = FP8_BLOCK };

typedef enum { TENSOR_CODES, TENSOR_SCALES, TENSOR_BIAS } TensorKind;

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

static bool write_scales(const Format *format, int row, int rows, int per_row, Buffers buffers, const ByteSink *sink,
                         Error *error) {
    size_t count = (size_t)rows * per_row;
    if (format_is_mx(format)) {
        for (size_t i = 0; i < count; i++)
            buffers.codes[i] = e8m0_encode(buffers.scales[i]);
        return sink->write(sink->context, buffers.codes, count, error);
    }
    if (format->block_rows > 1)
        count = row % format->block_rows ? 0 : per_row;
    return sink->write(sink->context, buffers.scales, count * sizeof(float), error);
}

static bool write_matrix(const Stream *stream, int expert, Matrix matrix, Buffers buffers, const ByteSink *sink,
                         Error *error) {
    const Layer *layer = stream->layer;
    int height = layer_matrix_rows(layer, matrix), columns = layer_matrix_columns(layer, matrix);
    bool ok = true;
    for (int row = 0; ok && row < height; row += ROWS_AT_ONCE) {
        int rows = MIN(ROWS_AT_ONCE, height - row);
        if (stream->part == TENSOR_BIAS) {
            layer_read_bias(layer, expert, matrix, row, rows, buffers.scales);
            ok = sink->write(sink->context, buffers.scales, rows * sizeof(float), error);
            continue;
        }
        layer_read_weights(layer, expert, matrix, row, rows, buffers.codes, buffers.scales);
        ok = stream->part == TENSOR_CODES
                 ? sink->write(sink->context, buffers.codes, rows * weight_row_bytes(layer->weights, columns), error)
                 : write_scales(layer->weights, row, rows, weight_row_scales(layer->weights, columns), buffers, sink,
                                error);
    }
    return ok;
}

static bool produce(const Tensor *tensor, const ByteSink *sink, Error *error) {
    const Stream *stream = tensor->data;
    const Layer *layer = stream->layer;
    int columns = layer_matrix_columns(layer, stream->first);
    Arena arena = {0};
    Buffers buffers = {arena_alloc(&arena, ROWS_AT_ONCE, weight_row_bytes(layer->weights, columns)),
                       ARENA_NEW(&arena, float, (size_t)ROWS_AT_ONCE *weight_row_scales(layer->weights, columns))};
    bool ok = !arena.failed || FAIL_NO_MEMORY(error);
    for (int expert = 0; ok && expert < layer->experts; expert++)
        for (Matrix matrix = stream->first; ok && matrix <= stream->last; matrix++)
            ok = write_matrix(stream, expert, matrix, buffers, sink, error);
    arena_free(&arena);
    return ok;
}

/* Shaped [E, 2, rows, columns] for GEMM 1 and [E, rows, columns] for GEMM 2; with no columns, one dimension fewer. */
static void add_stream(Message *message, const char *name, DType dtype, Stream stream, size_t rows, size_t columns) {
    Tensor tensor = {
        .name = name, .dtype = dtype, .data = arena_copy(&message->arena, &stream, sizeof stream), .produce = produce};
    tensor.shape[tensor.rank++] = (size_t)stream.layer->experts;
    if (stream.first != stream.last)
        tensor.shape[tensor.rank++] = 2;
    tensor.shape[tensor.rank++] = rows;
    if (columns)
        tensor.shape[tensor.rank++] = columns;
    message_add(message, tensor);
}

static void add_gemm(Message *message, const Layer *layer, Matrix first, Matrix last, const char *const names[3]) {
    const Format *format = layer->weights;
    int rows = layer_matrix_rows(layer, first), columns = layer_matrix_columns(layer, first);
    DType dtype = format->code == ELEMENT_E4M3FN ? DTYPE_F8_E4M3 : format->code == ELEMENT_BF16 ? DTYPE_BF16 : DTYPE_U8;
    add_stream(message, names[0], dtype, (Stream){layer, TENSOR_CODES, first, last}, rows,
               weight_row_bytes(format, columns) / dtype_size(dtype));
    int scale_rows = CEIL_DIV(rows, format->block_rows);
    if (format_is_scaled(format))
        add_stream(message, names[1], format_is_mx(format) ? DTYPE_U8 : DTYPE_F32,
                   (Stream){layer, TENSOR_SCALES, first, last}, scale_rows, weight_row_scales(format, columns));
    if (layer->bias)
        add_stream(message, names[2], DTYPE_F32, (Stream){layer, TENSOR_BIAS, first, last}, rows, 0);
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
    set_features(message, layer);
    set_options(message, spec);
    add_gemm(message, layer, MATRIX_GATE, MATRIX_UP, (const char *[]){"w1", "w1_scale", "b1"});
    add_gemm(message, layer, MATRIX_DOWN, MATRIX_DOWN, (const char *[]){"w2", "w2_scale", "b2"});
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
    message_add(message, (Tensor){"x", DTYPE_BF16, 2, {tokens, (size_t)layer->hidden}, batch->x, NULL});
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
