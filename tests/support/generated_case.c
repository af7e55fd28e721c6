#include "tests/support/generated_case.h"

#include "base/numeric.h"
#include "cases/generate/generate_random.h"
#include "ref/moe/reference.h"
#include "ref/recipe/keys.h"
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

int format_count(const Format *table) {
    int count = 0;
    while (table[count].name)
        count++;
    return count;
}

void recipe_amend(Recipe *recipe, const char *text) {
    Recipe given = recipe_from(text);
    char items[256], start[64];
    snprintf(items, sizeof items, ",%s", text);
    for (const RecipeKey *key = RECIPE_KEYS; key->name; key++) {
        snprintf(start, sizeof start, ",%s=", key->name);
        if (strstr(items, start))
            recipe_set(recipe, key, recipe_get(&given, key));
    }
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
    float *zeros = ARENA_NEW(arena, float, weight_row_scales(format, columns)), tensor_scale = 1;
    double *values = ARENA_NEW(arena, double, (size_t)rows *columns);
    const float *table = element_values(format->code);
    for (int row = 0; row < rows; row++) {
        layer_read_weights(layer, expert, matrix, row, 1, codes, scales);
        if (format->has_zeros)
            layer_read_part(layer, PART_ZEROS, layer_rows(layer, expert, matrix, row, 1), zeros);
        if (format->has_tensor_scale)
            layer_read_part(layer, PART_TENSOR_SCALE, layer_rows(layer, expert, matrix, row, 1), &tensor_scale);
        for (int k = 0; k < columns; k++)
            values[(size_t)row * columns + k] =
                ((double)table[packed_code(format->code, codes, k)] - zeros[k / block]) *
                (scales[k / block] * tensor_scale);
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
