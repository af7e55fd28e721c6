#include "base/csv/csv_table.h"
#include "base/names.h"
#include "base/numeric.h"
#include "cases/case_file.h"
#include "cases/checkpoint/checkpoint_input.h"
#include "cases/checkpoint/tensor_values.h"
#include "ref/moe/reference.h"
#include "tests/support/check_main.h"

#include <math.h>

static void assert_routing(const Message *expected, size_t token, int top_k, const int32_t *ids,
                           const double *weights) {
    for (int slot = 0; slot < top_k; slot++) {
        size_t at = token * (size_t)top_k + (size_t)slot;
        ck_assert_int_eq(ids[slot], tensor_value(message_tensor(expected, "topk_ids"), at));
        ck_assert_double_eq_tol(weights[slot], tensor_value(message_tensor(expected, "topk_weights"), at), 1e-12);
    }
}

static void assert_layer_matches(const char *name) {
    Message expected = {0}, only_x = {0};
    CheckpointInput input;
    Envelope envelope;
    Recipe exact;
    Error error;
    ASSERT_OK(message_load(&expected, vector_path("moe/%s/expected.safetensors", name), &error));
    message_add(&only_x, *message_tensor(&expected, "x"));
    ASSERT_OK(message_save(&only_x, scratch_path("x.safetensors"), &error));
    ASSERT_OK(checkpoint_input_open(&input, vector_path("moe/%s", name), 0, scratch_path("x.safetensors"), &error));
    const Layer *layer = &input.layer;
    for (size_t token = 0; token < (size_t)input.batch.tokens; token++)
        assert_routing(&expected, token, layer->top_k - layer->shared, input.batch.ids + token * layer->top_k,
                       input.batch.weights + token * layer->top_k);

    ASSERT_OK(recipe_parse(&exact, "exact", &error));
    ASSERT_OK(envelope_allocate(&envelope, input.batch.tokens, layer, &input.arena, &error));
    ASSERT_OK(reference_evaluate(layer, &input.batch, &exact, &envelope, &error));
    const Tensor *y = message_tensor(&expected, "y");
    double worst = 0;
    for (size_t i = 0; i < tensor_elements(y); i++) {
        ck_assert_double_eq_tol(envelope.y[i], tensor_value(y, i), 1e-12);
        worst = fmax(worst, fabs(envelope.y[i] - tensor_value(y, i)));
    }
    printf("%s: largest difference %.1e\n", name, worst);
    checkpoint_input_close(&input);
    message_free(&only_x), message_free(&expected);
}

START_TEST(layers_match_transformers_routing_included) {
    const char *const names[] = {"gpt-oss-mxfp4", "deepseek-v3-fp8", "qwen3-bf16", "minimax-m3-mxfp8",
                                 "deepseek-v4-mxfp4"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_layer_matches(names[i]);
}
END_TEST

START_TEST(the_grouped_router_matches_at_full_size) {
    const Router *router = &model_find("DeepSeek-V3")->router;
    Message file = {0};
    Error error;
    ASSERT_OK(message_load(&file, vector_path("moe/router-deepseek-v3.safetensors"), &error));
    const Tensor *logits = message_tensor(&file, "logits");
    for (size_t token = 0; token < logits->shape[0]; token++) {
        double row[256], bias[256], weights[8];
        int32_t ids[8];
        for (size_t e = 0; e < 256; e++) {
            row[e] = tensor_value(logits, token * 256 + e);
            bias[e] = tensor_value(message_tensor(&file, "bias"), e);
        }
        ASSERT_OK(router_route(router, row, bias, true, ids, weights, &error));
        assert_routing(&file, token, 8, ids, weights);
    }
    message_free(&file);
}
END_TEST

START_TEST(real_configs_agree_with_the_table) {
    const char *const names[] = {"DeepSeek-R1",       "DeepSeek-V4-Flash", "MiniMax-M3-MXFP8",
                                 "Mixtral-8x7B-v0.1", "Qwen3-235B-A22B",   "gpt-oss-120b"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const Model *known = model_find(names[i]);
        Model read;
        Arena arena = {0};
        Text texts[2] = {{0}};
        Error error;
        ASSERT_OK(model_load(&read, vector_path("configs/%s/config.json", names[i]), &arena, &error));
        ck_assert_str_eq(read.name, names[i]);
        for (int which = 0; which < 2; which++) {
            const Router *router = which ? &read.router : &known->router;
            Spec spec = model_spec(which ? &read : known);
            spec_format(&spec, &texts[which]);
            text_printf(&texts[which], " %d %d %g %d %d", router->score, router->normalise, router->scale,
                        router->groups, router->kept_groups);
        }
        ck_assert_str_eq(texts[0].data, texts[1].data);
        text_free(&texts[0]), text_free(&texts[1]), arena_free(&arena);
    }
}
END_TEST

START_TEST(the_table_has_every_listed_model) {
    static const CsvColumn columns[] = {{.name = "name"},        {.name = "hidden"},  {.name = "intermediate"},
                                        {.name = "experts"},     {.name = "top_k"},   {.name = "shared_experts"},
                                        {.name = "alpha"},       {.name = "limit"},   {.name = "bias"},
                                        {.name = "route_scale"}, {.name = "n_group"}, {0}};
    CsvTable table;
    Error error;
    ASSERT_OK(csv_table_read(&table, vector_path("models.csv"), &(CsvSchema){.columns = columns}, &error));
    ck_assert_uint_ge(table.rows, 18);
    for (size_t row = 0; row < table.rows; row++) {
        const Model *model = model_find(csv_table_text(&table, row, 0));
        ck_assert_ptr_nonnull(model);
        double ours[] = {0,
                         model->hidden,
                         model->intermediate,
                         model->router.experts,
                         model->router.top_k,
                         model->shared,
                         model->gating.alpha,
                         model->gating.limit,
                         model->bias,
                         model->router.scale,
                         MAX(model->router.groups, 1)};
        for (int column = 1; column < (int)COUNT_OF(ours); column++) {
            double listed = names_equal(columns[column].name, "limit") ? INFINITY : 1;
            const char *text = csv_table_text(&table, row, column);
            ASSERT_OK(parse_is_blank(text) || parse_real(text, NUMBERS_POINT, &listed, &error));
            ck_assert_msg(ours[column] == listed, "%s: %s", model->name, columns[column].name);
        }
    }
    csv_table_free(&table);
}
END_TEST

START_TEST(aiters_own_tables_are_read) {
    const char *const names[] = {"untuned_fmoe", "tuned_fmoe", "gptoss_fp8fp4_tuned_fmoe"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        SpecList list = {0};
        Error error;
        ASSERT_OK(case_file_read(&list, vector_path("aiter-csv/%s.csv", names[i]), NULL, 0, &error));
        ck_assert_uint_ge(list.count, 20);
        ck_assert_int_eq(*list.specs[0].expect_dispatch != '\0', i > 0);
        ck_assert_str_eq(list.specs[2].model, i == 2 ? "gpt-oss-120b" : "");
        spec_list_free(&list);
    }
}
END_TEST

CONFORMANCE_MAIN(layers_match_transformers_routing_included, the_grouped_router_matches_at_full_size,
                 real_configs_agree_with_the_table, the_table_has_every_listed_model, aiters_own_tables_are_read)
