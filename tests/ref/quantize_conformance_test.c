#include "base/csv/csv_table.h"
#include "base/names.h"
#include "base/numeric.h"
#include "cases/checkpoint/tensor_values.h"
#include "ref/format/quantize.h"
#include "tests/support/check_main.h"

typedef struct {
    const char *name;
    Message file;
    float *values;
    size_t rows, columns;
    uint8_t *codes;
    void *scales;
} Vector;

static Vector open_vector(const char *name) {
    Vector vector = {.name = name};
    Error error;
    ASSERT_OK(message_load(&vector.file, vector_path("quant/%s", name), &error));
    const Tensor *input = message_tensor(&vector.file, "input");
    size_t count = tensor_elements(input);
    vector.rows = input->shape[0];
    vector.columns = input->shape[1];
    vector.values = ARENA_NEW(&vector.file.arena, float, count);
    vector.codes = ARENA_NEW(&vector.file.arena, uint8_t, count);
    vector.scales = ARENA_NEW(&vector.file.arena, float, count);
    for (size_t i = 0; tensor_is_real(input) && i < count; i++)
        vector.values[i] = (float)tensor_value(input, i);
    return vector;
}

static void compare_and_close(Vector *vector) {
    const Tensor *codes = message_tensor(&vector->file, "codes"), *scales = message_tensor(&vector->file, "scales");
    ck_assert_msg(memcmp(vector->scales, scales->data, tensor_bytes(scales)) == 0, "scales of %s", vector->name);
    ck_assert_msg(memcmp(vector->codes, codes->data, tensor_bytes(codes)) == 0, "codes of %s", vector->name);
    message_free(&vector->file);
}

START_TEST(mx_quantisers_match_upstream) {
    static const CsvColumn columns[] = {{.name = "file"},       {.name = "format"}, {.name = "element"},
                                        {.name = "scale_rule"}, {.name = "ties"},   {0}};
    CsvTable index;
    Error error;
    ASSERT_OK(csv_table_read(&index, vector_path("quant/index.csv"), &(CsvSchema){.columns = columns}, &error));
    int compared = 0;
    for (size_t row = 0; row < index.rows; row++) {
        if (names_find((const char *[]){"mxfp4", "mxfp8", NULL}, csv_table_text(&index, row, 1)) < 0)
            continue;
        int element = 0, rule = 0, ties = 0;
        ASSERT_OK(csv_table_choice(&index, row, 2, NAMES_OF(ELEMENTS), &element, &error));
        ASSERT_OK(csv_table_choice(&index, row, 3, SCALE_RULE_NAMES, &rule, &error));
        ASSERT_OK(csv_table_choice(&index, row, 4, TIES_NAMES, &ties, &error));
        Vector vector = open_vector(csv_table_text(&index, row, 0));
        mx_quantize(vector.values, vector.rows * vector.columns, element, rule, ties, vector.codes, vector.scales);
        compare_and_close(&vector);
        compared++;
    }
    ck_assert_int_ge(compared, 25);
    csv_table_free(&index);
}
END_TEST

START_TEST(fp8_quantisers_match_upstream) {
#define FN(rows, columns) .element = ELEMENT_E4M3FN, .max = 448, .block_rows = (rows), .block_columns = (columns)
#define FNUZ(most) .element = ELEMENT_E4M3FNUZ, .max = (most), .block_rows = 1, .block_columns = 256
    const struct {
        const char *name;
        BlockScheme scheme;
    } variants[] = {
        {"fp8_e4m3fn_token_aiter.safetensors", {FN(1, 256)}},
        {"fp8_e4m3fn_token_vllm.safetensors", {FN(1, 256), .least_scale = 1.0F / (512 * 448)}},
        {"fp8_e4m3fnuz_token_aiter.safetensors", {FNUZ(240)}},
        {"fp8_e4m3fnuz_token_vllm.safetensors", {FNUZ(224), .least_scale = 1.0F / (512 * 224)}},
        {"fp8_e4m3fn_tensor_dynamic.safetensors", {FN(8, 256)}},
        {"fp8_e4m3fn_tensor_static.safetensors", {FN(8, 256), .static_scale = 1}},
        {"fp8_e4m3fn_1x128.safetensors", {FN(1, 128), .least_amax = 1e-10F}},
        {"fp8_e4m3fn_1x128_ue8m0.safetensors", {FN(1, 128), .least_amax = 1e-10F, .power_of_two = true}},
        {"fp8_e4m3fn_128x128.safetensors", {FN(128, 128), .least_amax = 1e-4F, .by_reciprocal = true}},
    };
    for (size_t i = 0; i < COUNT_OF(variants); i++) {
        Vector vector = open_vector(variants[i].name);
        BlockScheme scheme = variants[i].scheme;
        if (scheme.static_scale > 0)
            scheme.static_scale = (float)tensor_value(message_tensor(&vector.file, "scales"), 0);
        block_quantize(vector.values, vector.rows, vector.columns, &scheme, vector.codes, vector.scales, NULL);
        compare_and_close(&vector);
    }
}
END_TEST

CONFORMANCE_MAIN(mx_quantisers_match_upstream, fp8_quantisers_match_upstream)
