#include "base/numeric.h"
#include "cases/checkpoint/tensor_values.h"
#include "harness/tensors/held.h"

#include <stdlib.h>

static bool has_gemm(const Held *held, int gemm) {
    return operation_has(held->spec.operation, gemm ? STEP_SECOND_GEMM : STEP_FIRST_GEMM);
}

/* Takes its tensors, and sets its experts and the rows of each. Weights are [E,N,K] or [E,2,I,H], and a plain GEMM's
 * may be [N,K]. */
static bool take_matrices(Held *held, int gemm, Error *error) {
    bool is_plain = held->spec.operation == OPERATION_GEMM;
    const char *name = is_plain ? "b" : gemm ? "w2" : "w1";
    Coded *coded = &held->matrices[gemm];
    *coded = (Coded){NULL, held_take(held, name, "_scale"), held_take(held, name, "_zero"),
                     held_take(held, name, "_tensor_scale"), .matrices = !gemm && held->spec.glu->gated ? 2 : 1};
    held->biases[gemm] = held_take(held, is_plain ? "bias" : gemm ? "b2" : "b1", "");
    held->smoothing[gemm] = is_plain ? NULL : held_take(held, gemm ? "mid" : "x", "_smooth");
    if (!held_require(held, name, &coded->codes, error))
        return false;
    const Tensor *codes = coded->codes;
    size_t experts = codes->rank > 2 ? codes->shape[0] : 1, rows = tensor_rows(codes) / MAX(experts, 1);
    if (codes->rank < 3 - is_plain || codes->rank > 4 - gemm || !tensor_elements(codes) || rows % coded->matrices ||
        experts > SPEC_MAX_EXPERTS || rows > 2 * SPEC_MAX_SIZE)
        return tensor_mismatch(codes, error,
                               is_plain ? "[N,K] or [E,N,K]"
                               : gemm   ? "[E,H,I]"
                                        : "[E,2I,H], gates before ups");
    coded->experts = (int)experts;
    coded->rows = (int)rows / coded->matrices;
    return true;
}

/* The metadata's `far.NAME=DESCRIPTOR:OFFSET` says that the tensor is a hole in the file, and where its bytes are. So
 * the Python package lends its own memory, and gigabytes of weights are not copied. */
static bool find_far_codes(Held *held, int gemm, Error *error) {
    Coded *coded = &held->matrices[gemm];
    char key[16], *end = NULL;
    snprintf(key, sizeof key, "far.%s", coded->codes->name);
    const char *place = message_get(&held->file, key);
    if (!place)
        return true;
    coded->far_codes = &held->far[gemm];
    coded->far_codes->descriptor = (int)strtol(place, &end, 10);
    coded->far_codes->offset = *end == ':' ? strtoll(end + 1, NULL, 10) : -1;
    return (!held->layouts && dtype_size(coded->codes->dtype) <= 2) ||
           FAIL(error, "%s goes with no layout, and no fp32", key);
}

bool held_was_read(const Held *held, Error *error) {
    return !(held->far[0].failed || held->far[1].failed) || FAIL(error, "the weights could not be read where they lie");
}

/* numpy has no bf16, so such weights come as fp32. */
static bool narrow_weights(Held *held, Coded *coded, Error *error) {
    Element usual =
        held->given[KEY_WEIGHTS] && !format_is_scaled(held->spec.weights) ? held->spec.weights->code : held->spec.dtype;
    return held_narrow(held, &coded->codes, usual, true, error);
}

static bool set_sizes(Held *held, Error *error) {
    Spec *spec = &held->spec;
    const Coded *first = &held->matrices[0], *second = &held->matrices[1], *any = has_gemm(held, 0) ? first : second;
    if (has_gemm(held, 0) && has_gemm(held, 1) && (second->rows != first->columns || second->experts != first->experts))
        return tensor_mismatch(second->codes, error, "%d experts of %d rows, to go with x and w1", first->experts,
                               first->columns);
    /* A rank's tensors are its share, and the case's sizes are the whole layer's. */
    size_t channels = any == first ? first->rows : second->columns;
    return held_set_size(held, KEY_HIDDEN, &spec->hidden, any == first ? first->columns : second->rows, any->codes,
                         error) &&
           ((spec->tp > 1 && held->given[KEY_INTERMEDIATE]) ||
            held_set_size(held, KEY_INTERMEDIATE, &spec->intermediate, channels * spec->tp, any->codes, error)) &&
           ((spec->ep > 1 && held->given[KEY_EXPERTS]) ||
            held_set_size(held, KEY_EXPERTS, &spec->experts, (size_t)any->experts * spec->ep, any->codes, error));
}

bool held_read_weights(Held *held, int input_columns, Error *error) {
    Spec *spec = &held->spec;
    int first = has_gemm(held, 0) ? 0 : 1, count = has_gemm(held, 0) + has_gemm(held, 1);
    for (int gemm = first; gemm < first + count; gemm++) {
        if (!take_matrices(held, gemm, error) || !find_far_codes(held, gemm, error))
            return false;
        held->matrices[gemm].columns = gemm == first ? input_columns : held->matrices[first].rows;
        if (!held_undo_layouts(held, gemm, error) || !narrow_weights(held, &held->matrices[gemm], error))
            return false;
    }
    spec->bias = held->biases[0] || held->biases[1];
    spec->smooth = held->smoothing[0] || held->smoothing[1];
    const Format *named = held->given[KEY_WEIGHTS] ? spec->weights : NULL;
    held->given[KEY_BIAS] = held->given[KEY_WEIGHTS] = true;
    return set_sizes(held, error) &&
           coded_choose(held->matrices + first, count, WEIGHT_FORMATS, named, "weights", &spec->weights, error);
}

/* Sources count over the whole layer. Returns the matrix's number. */
static size_t localise(const Held *held, WeightWindow *window) {
    bool is_down = window->matrix == MATRIX_DOWN;
    window->expert -= held->layer.expert_offset;
    *(is_down ? &window->column : &window->row) -= held->layer.channel_offset;
    return (size_t)window->expert * held->matrices[is_down].matrices + (window->matrix == MATRIX_UP);
}

static void read_weights(const void *context, WeightWindow window, uint8_t *codes, float *scales) {
    const Held *held = context;
    size_t matrix = localise(held, &window);
    coded_read(&held->matrices[window.matrix == MATRIX_DOWN], matrix, window, codes, scales);
}

static void read_floats(const Tensor *tensor, size_t first, int count, float absent, float *values) {
    if (tensor)
        tensor_floats(tensor, first, count, values);
    for (int i = 0; !tensor && i < count; i++)
        values[i] = absent;
}

static void read_values(const void *context, WeightPart part, WeightWindow window, float *values) {
    const Held *held = context;
    int gemm = window.matrix == MATRIX_DOWN;
    const Coded *coded = &held->matrices[gemm];
    size_t matrix = localise(held, &window);
    if (part == PART_BIAS)
        read_floats(held->biases[gemm], matrix * coded->rows + window.row, window.rows, 0, values);
    else if (part == PART_SMOOTHING)
        read_floats(held->smoothing[gemm], (size_t)window.expert * coded->columns + window.column, window.columns, 1,
                    values);
    else if (part == PART_ZEROS)
        coded_read_zeros(coded, matrix, window, values);
    else
        *values = coded_tensor_scale(coded, matrix);
}

static bool has_floats(const Tensor *tensor, int experts, int columns, Error *error) {
    return !tensor || (tensor_is_real(tensor) && tensor_has_rows(tensor, experts, columns)) ||
           tensor_mismatch(tensor, error, "floats [%d,%d]", experts, columns);
}

bool held_lend_weights(Held *held, Error *error) {
    Layer *layer = &held->layer;
    for (int gemm = 0; gemm < 2; gemm++) {
        const Coded *coded = &held->matrices[gemm];
        if (!has_gemm(held, gemm))
            continue;
        if (coded->experts != layer->experts || (gemm ? coded->columns : coded->rows) != layer->intermediate)
            return tensor_mismatch(coded->codes, error, "rank %d's %d experts of %d channels", layer->rank,
                                   layer->experts, layer->intermediate);
        if (!has_floats(held->biases[gemm], coded->experts, coded->matrices * coded->rows, error) ||
            !has_floats(held->smoothing[gemm], coded->experts, coded->columns, error))
            return false;
        if (gemm && has_gemm(held, 0) && coded->format.code != layer->weights->code)
            return tensor_mismatch(coded->codes, error, "the type of w1");
        layer->weights = layer->shared_weights = &coded->format;
    }
    layer->source = (WeightSource){read_weights, read_values, held};
    return true;
}
