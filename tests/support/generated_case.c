#include "tests/support/generated_case.h"

#include "base/numeric.h"
#include "cases/generate/generate_random.h"
#include "ref/moe/reference.h"
#include "tests/support/check_main.h"

#include <stdarg.h>

void generated_case_open(GeneratedCase *generated, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    Error error;
    *generated = (GeneratedCase){0};
    ASSERT_OK(spec_list_parse(&generated->specs, text, 0, &error));
    const Spec *spec = generated->specs.specs;
    ASSERT_OK(workload_open(&generated->workload, spec, &error));
    generated->layer = generated->workload.layer;
    ASSERT_OK(
        workload_batch(&generated->workload, spec->call_count, &generated->batch, NULL, &generated->arena, &error));
}

void generated_case_close(GeneratedCase *generated) {
    workload_close(&generated->workload);
    spec_list_free(&generated->specs);
    arena_free(&generated->arena);
}

Recipe recipe_from(const char *text) {
    Recipe recipe;
    Error error;
    ASSERT_OK(recipe_parse(&recipe, text, &error));
    return recipe;
}

double *plain_matrix(const Layer *layer, int expert, Matrix matrix, Arena *arena) {
    int rows = layer_matrix_rows(layer, matrix), columns = layer_matrix_columns(layer, matrix);
    const Format *format = layer->weights;
    int block = format->block ? format->block : columns;
    uint8_t *codes = arena_alloc(arena, 1, weight_row_bytes(format, columns));
    float *scales = ARENA_NEW(arena, float, weight_row_scales(format, columns));
    double *values = ARENA_NEW(arena, double, (size_t)rows *columns), table[256];
    for (unsigned code = 0; code < 256; code++)
        table[code] =
            format == WEIGHTS_MXFP4 ? element_decode(ELEMENT_E2M1, code % 16) : element_decode(ELEMENT_E4M3FN, code);
    for (int row = 0; row < rows; row++) {
        layer_read_weights(layer, expert, matrix, row, 1, codes, scales);
        for (int k = 0; k < columns; k++) {
            double code = format == WEIGHTS_BF16    ? bf16_to_float(((uint16_t *)codes)[k])
                          : format == WEIGHTS_MXFP4 ? table[codes[k / 2] >> (k % 2 * 4)]
                                                    : table[codes[k]];
            values[(size_t)row * columns + k] = code * scales[k / block];
        }
    }
    return values;
}

uint16_t *reference_output(const Layer *layer, const Batch *batch, const Recipe *recipe, Arena *arena) {
    Envelope envelope;
    Error error;
    ASSERT_OK(envelope_allocate(&envelope, batch->tokens, layer, arena, &error));
    ASSERT_OK(reference_evaluate(layer, batch, recipe, &envelope, &error));
    uint16_t *y = ARENA_NEW(arena, uint16_t, (size_t)batch->tokens * layer->hidden);
    envelope_output(&envelope, recipe, y);
    return y;
}

int random_below(uint64_t *state, int count) {
    return pick(draw((*state)++, STREAM_TABLES, 0, 0, 1).word[0], count);
}
