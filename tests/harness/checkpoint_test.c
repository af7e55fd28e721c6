/* Checkpoints that the tests write, in the naming schemes and shapes for which there is no upstream vector. */
#include "base/numeric.h"
#include "cases/checkpoint/checkpoint_input.h"
#include "ref/format/element.h"
#include "tests/support/check_main.h"

#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

enum { HIDDEN = 256, INNER = 128, EXPERTS = 2, MOST_BYTES = 2 * HIDDEN * 2 * INNER };
static const char *const PROJECTIONS[] = {"gate_proj", "up_proj", "down_proj"}, *const NUMBERED[] = {"w1", "w3", "w2"};

static Message file;
static Error error;
static uint8_t bytes[MOST_BYTES + 16];
static float counting[HIDDEN * 2 * INNER]; /* 1, 2, 3, ... */

static const char *start(const char *folder, const char *config) {
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)(i % 113);
    for (size_t i = 0; i < COUNT_OF(counting); i++)
        counting[i] = (float)(i + 1);
    ck_assert_int_eq(mkdir(scratch_path("%s", folder), 0700), 0);
    scratch_file(arena_printf(&file.arena, "%s/config.json", folder),
                 arena_printf(&file.arena,
                              "{\"hidden_size\": 256, \"intermediate_size\": 128, \"num_local_experts\": 2, "
                              "\"num_experts_per_tok\": 1, %s}",
                              config));
    return folder;
}

#define NAME(...) arena_printf(&file.arena, __VA_ARGS__)

static void add(const char *name, DType dtype, size_t rows, size_t columns, const void *data) {
    message_add(&file, (Tensor){.name = name, .dtype = dtype, .rank = 2, .shape = {rows, columns}, .data = data});
}

static void save(const char *folder, const char *name) {
    ASSERT_OK(message_save(&file, scratch_path("%s/%s", folder, name), &error));
    message_free(&file);
}

static void add_mixtral_expert(int layer, int expert) {
    for (Matrix matrix = MATRIX_GATE; matrix <= MATRIX_DOWN; matrix++)
        add(NAME("model.layers.%d.block_sparse_moe.experts.%d.%s.weight", layer, expert, NUMBERED[matrix]), DTYPE_BF16,
            matrix == MATRIX_DOWN ? HIDDEN : INNER, matrix == MATRIX_DOWN ? INNER : HIDDEN,
            bytes + 3 * expert + matrix);
}

static const char *write_mixtral(const char *folder) {
    start(folder, "\"model_type\": \"mixtral\"");
    add("model.layers.0.mlp.up_proj.weight", DTYPE_BF16, 1, 1, bytes);
    add("model.layers.1.block_sparse_moe.gate.weight", DTYPE_F32, EXPERTS, HIDDEN, counting);
    add_mixtral_expert(1, 0), add_mixtral_expert(1, 1);
    save(folder, "model.safetensors");
    return folder;
}

static Checkpoint *open_layer(const char *folder, int number, Layer *layer) {
    Checkpoint *checkpoint = checkpoint_open(scratch_path("%s", folder), number, &error);
    ASSERT_OK(checkpoint);
    checkpoint_layer(checkpoint, layer);
    return checkpoint;
}

static void assert_refused(const char *folder, int layer, const char *message) {
    ck_assert_ptr_null(checkpoint_open(scratch_path("%s", folder), layer, &error));
    ASSERT_CONTAINS(error.message, message);
}

/* Checks the first code and the first scale of a row. */
static void assert_row(const Layer *layer, int expert, Matrix matrix, int row, size_t byte, float scale) {
    uint8_t codes[2 * HIDDEN];
    float scales[HIDDEN / MX_BLOCK];
    layer_read_weights(layer, expert, matrix, row, 1, codes, scales);
    ck_assert_int_eq(codes[0], bytes[byte]);
    ck_assert_float_eq(scales[0], scale);
}

static void write_index(const char *folder, const char *second_shard) {
    Text index = {0};
    text_printf(&index, "{\"weight_map\": {\"model.layers.9.mlp.up_proj.weight\": \"not-downloaded.safetensors\"");
    for (int i = 0; i < 3 * EXPERTS; i++)
        text_printf(&index, ", \"model.layers.1.block_sparse_moe.experts.%d.%s.weight\": \"%s\"", i / 3,
                    NUMBERED[i % 3], i < 3 ? "first.safetensors" : second_shard);
    text_printf(&index, "}}");
    scratch_file(NAME("%s/model.safetensors.index.json", folder), index.data);
    text_free(&index), message_free(&file);
}

START_TEST(shards_are_found_through_the_index_and_links) {
    const char *folder = start("sharded", "\"model_type\": \"mixtral\"");
    add_mixtral_expert(1, 0), save(folder, "first.safetensors");
    add_mixtral_expert(1, 1), save(".", "blob");
    write_index(folder, "second.safetensors");
    assert_refused(folder, 1, "second.safetensors: this shard is missing");

    Layer layer;
    ck_assert_int_eq(symlink("../blob", scratch_path("sharded/second.safetensors")), 0);
    Checkpoint *checkpoint = open_layer(folder, 1, &layer);
    assert_row(&layer, 1, MATRIX_UP, 2, 3 + MATRIX_UP + 2 * 2 * HIDDEN, 1);
    checkpoint_close(checkpoint);

    write_index(folder, "../blob");
    assert_refused(folder, 1, "not a file inside the checkpoint");
    write_index(folder, scratch_path("blob"));
    assert_refused(folder, 1, "not a file inside the checkpoint");
    write_index(folder, "first.safetensors");
    assert_refused(folder, 1, "although the index puts it here");
    ck_assert_int_eq(truncate(scratch_path("sharded/first.safetensors"), 5000), 0);
    assert_refused(folder, 1, "first.safetensors: ");
}
END_TEST

static void write_one_expert(const char *folder, DType dtype, size_t rows, size_t columns) {
    for (Matrix matrix = MATRIX_GATE; matrix <= MATRIX_DOWN; matrix++)
        add(NAME("layers.1.ffn.experts.0.%s.weight", NUMBERED[matrix]), dtype, rows, columns, bytes);
    save(folder, "model.safetensors");
}

START_TEST(what_is_wrong_with_a_checkpoint_is_named) {
    write_mixtral("wrong");
    assert_refused("wrong", 0, "layer 0 is dense");
    assert_refused("wrong", 11, "layer 11 is not there; the first layer with experts is 1");
    assert_refused("absent", 0, "expected a checkpoint's folder");
    add_mixtral_expert(1, 0), save("wrong", "model.safetensors");
    assert_refused("wrong", 1, "no tensor 'model.layers.1.block_sparse_moe.experts.1.gate_proj.weight'");
    add("layers.1.ffn.experts.0.w1.weight", DTYPE_BF16, INNER, HIDDEN, bytes), save("wrong", "model.safetensors");
    assert_refused("wrong", 1, "tensor 'layers.1.ffn.experts.0.w3' is missing");
    add("layers.1.ffn.specialists.weight", DTYPE_BF16, INNER, HIDDEN, bytes), save("wrong", "model.safetensors");
    assert_refused("wrong", 1, "under a name that moecheck knows; this one has layers.1.ffn.specialists.weight");
    write_one_expert("wrong", DTYPE_BF16, HIDDEN, INNER);
    assert_refused("wrong", 1, "is BF16 [256,128]; expected 128 rows of 256");
    write_one_expert("wrong", DTYPE_F8_E4M3, INNER, HIDDEN);
    assert_refused("wrong", 1, "has no scales");
}
END_TEST

START_TEST(quarks_gpt_oss_is_interleaved_and_has_static_scales) {
    const char *folder =
        start("quark", "\"model_type\": \"gpt_oss\", \"quantization_config\": {\"quant_method\": \"quark\"}");
    for (int i = 0; i < 2 * EXPERTS; i++) {
        const char *stem = NAME("model.layers.0.mlp.experts.%d.%s", i / 2, i % 2 ? "down_proj" : "gate_up_proj");
        size_t columns = i % 2 ? INNER : HIDDEN;
        add(NAME("%s.weight", stem), DTYPE_U8, HIDDEN, columns / 2, bytes);
        add(NAME("%s.%s", stem, i / 2 ? "weight_quantizer.scale" : "weight_scale"), DTYPE_U8, HIDDEN, columns / 32,
            bytes);
        add(NAME("%s.bias", stem), DTYPE_F32, HIDDEN, 1, counting);
        message_add(&file, (Tensor){.name = NAME("%s.input_scale", stem), .dtype = DTYPE_F32, .data = counting + i});
    }
    save(folder, "model.safetensors");
    Layer layer;
    float bias = 0;
    Checkpoint *checkpoint = open_layer(folder, 0, &layer);
    ck_assert(layer.weights == WEIGHTS_MXFP4 && layer.activations == ACTIVATIONS_FP8_STATIC);
    ck_assert(layer.x_scale == 3 && layer.mid_scale == 4);
    assert_row(&layer, 1, MATRIX_UP, 3, 7 * HIDDEN / 2, e8m0_decode(bytes[7 * HIDDEN / 32]));
    layer_read_bias(&layer, 1, MATRIX_UP, 3, 1, &bias);
    ck_assert_float_eq(bias, counting[7]);

    layer.tp = 2, layer.rank = 1;
    ck_assert(layer_select_rank(&layer));
    assert_row(&layer, 0, MATRIX_DOWN, 5, (5 * INNER + 64) / 2, e8m0_decode(bytes[(5 * INNER + 64) / 32]));
    checkpoint_close(checkpoint);
}
END_TEST

START_TEST(quarks_deepseek_has_separate_mxfp4_matrices) {
    const char *folder = start("separate", "\"model_type\": \"deepseek_v3\"");
    for (int i = 0; i < 3 * EXPERTS; i++) {
        const char *stem = NAME("model.layers.0.mlp.experts.%d.%s", i / 3, PROJECTIONS[i % 3]);
        size_t rows = i % 3 == MATRIX_DOWN ? HIDDEN : INNER, columns = HIDDEN + INNER - rows;
        add(NAME("%s.weight", stem), DTYPE_U8, rows, columns / 2, bytes + i);
        add(NAME("%s.weight_scale", stem), DTYPE_U8, rows, columns / 32, bytes + i);
    }
    save(folder, "model.safetensors");
    Layer layer;
    Checkpoint *checkpoint = open_layer(folder, 0, &layer);
    ck_assert_ptr_eq(layer.weights, WEIGHTS_MXFP4);
    assert_row(&layer, 1, MATRIX_UP, 3, 4 + 3 * HIDDEN / 2, e8m0_decode(bytes[4 + 3 * HIDDEN / 32]));
    checkpoint_close(checkpoint);
}
END_TEST

/* FP8 with a scale for each `block_rows` × `block_columns`. */
static void add_fp8(const char *owner, size_t inner, size_t block_rows, size_t block_columns) {
    for (Matrix matrix = MATRIX_GATE; matrix <= MATRIX_DOWN; matrix++) {
        size_t rows = matrix == MATRIX_DOWN ? HIDDEN : inner, columns = matrix == MATRIX_DOWN ? inner : HIDDEN;
        const char *stem = NAME("model.layers.0.mlp.%s.%s", owner, PROJECTIONS[matrix]);
        add(NAME("%s.weight", stem), DTYPE_F8_E4M3, rows, columns, bytes);
        add(NAME("%s.weight_scale", stem), DTYPE_F32, CEIL_DIV(rows, block_rows), CEIL_DIV(columns, block_columns),
            counting + matrix);
    }
}

START_TEST(a_wide_shared_expert_is_several) {
    const char *folder = start("wide", "\"model_type\": \"deepseek_v3\", \"n_shared_experts\": 2");
    add_fp8("experts.0", INNER, 128, 128), add_fp8("experts.1", INNER, 128, 128);
    add_fp8("shared_experts", (size_t)2 * INNER, 128, 128);
    save(folder, "model.safetensors");
    Layer layer;
    Checkpoint *checkpoint = open_layer(folder, 0, &layer);
    ck_assert(layer.experts == 4 && layer.top_k == 3 && layer.shared_weights == WEIGHTS_FP8_BLOCK);
    assert_row(&layer, 3, MATRIX_GATE, 1, (size_t)(INNER + 1) * HIDDEN, counting[2]);
    assert_row(&layer, 3, MATRIX_DOWN, 130, (size_t)130 * 2 * INNER + INNER, counting[MATRIX_DOWN + 3]);
    checkpoint_close(checkpoint);
}
END_TEST

static void assert_case(const char *folder, const char *keys, const char *outcome) {
    SpecList list = {0};
    Text text = {0};
    if (spec_list_parse(&list, NAME("checkpoint=%s/,layer=0,%s", scratch_path("%s", folder), keys), 0, &error))
        spec_format(list.specs, &text);
    ASSERT_CONTAINS(text.data ? text.data : error.message, outcome);
    text_free(&text), spec_list_free(&list), message_free(&file);
}

START_TEST(a_checkpoint_fills_a_case) {
    const char *folder = start("case", "\"model_type\": \"glm4_moe\", \"n_shared_experts\": 1");
    add_fp8("experts.0", INNER, 999, 999), add_fp8("experts.1", INNER, 999, 999),
        add_fp8("shared_experts", INNER, 1, 999);
    save(folder, "model.safetensors");
    assert_case(folder, "", "hidden=256,intermediate=128,experts=3,top_k=2,tokens=16,weights=fp8_channel");
    assert_case(folder, "", "/case,layer=0,");
    assert_case(folder, "experts=2", "shared=0");
    assert_case(folder, "experts=4", "has experts=3,shared=1");
    assert_case(folder, "hidden=128", "a case cannot change these");
    assert_case(folder, "activations=fp8_static", "no input_scale");
    assert_case(folder, "smooth=1", "no tensors for smooth=1");
}
END_TEST

START_TEST(stacked_mxfp6_takes_its_kind_from_the_config) {
    const char *folder = start("six", "\"model_type\": \"mixtral\", \"quantization_config\": {\"quant_method\": "
                                      "\"quark\", \"global_quant_config\": {\"weight\": {\"dtype\": \"fp6_e3m2\", "
                                      "\"group_size\": 32}}}");
    for (int down = 0; down < 2; down++) {
        const char *stem = NAME("model.layers.0.mlp.experts.%s", down ? "down_proj" : "gate_up_proj");
        size_t columns = down ? INNER : HIDDEN;
        add(stem, DTYPE_U8, (size_t)EXPERTS * HIDDEN, columns / 4 * 3, bytes);
        add(NAME("%s_scale", stem), DTYPE_U8, (size_t)EXPERTS * HIDDEN, columns / 32, bytes);
    }
    add("model.layers.0.mlp.experts.norm.weight", DTYPE_F32, HIDDEN, 1, counting);
    save(folder, "model.safetensors");
    Layer layer;
    Checkpoint *checkpoint = open_layer(folder, 0, &layer);
    ck_assert_str_eq(layer.weights->name, "mxfp6_e3m2");
    size_t row = 3 * INNER + 5;
    assert_row(&layer, 1, MATRIX_UP, 5, row * HIDDEN / 4 * 3, e8m0_decode(bytes[row * HIDDEN / 32]));
    ck_assert_str_eq(checkpoint_left_out(checkpoint), "model.layers.0.mlp.experts.norm.weight");
    checkpoint_close(checkpoint);
}
END_TEST

static const uint16_t X[2][HIDDEN] = {{0x3C00}, {0xBC00}}; /* ±2^-7 in the first column */

static bool open_input(CheckpointInput *input, const char *folder, int layer) {
    add("x", DTYPE_BF16, 2, HIDDEN, X);
    save(folder, "input");
    return checkpoint_input_open(input, scratch_path("%s", folder), layer, scratch_path("%s/input", folder), &error);
}

static void assert_input_refused(const char *folder, int layer, const char *message) {
    CheckpointInput input;
    ck_assert(!open_input(&input, folder, layer));
    ASSERT_CONTAINS(error.message, message);
    checkpoint_input_close(&input);
}

START_TEST(an_input_is_routed_unless_it_says_how) {
    CheckpointInput input;
    ASSERT_OK(open_input(&input, write_mixtral("routed"), 1));
    ck_assert(input.routed_here && input.batch.ids[0] == 1 && input.batch.ids[1] == 0 && input.batch.weights[0] == 1);
    checkpoint_input_close(&input);

    add("topk_ids", DTYPE_I64, 2, 1, (int64_t[]){-1, 1}), add("topk_weights", DTYPE_F32, 2, 1, counting);
    ASSERT_OK(open_input(&input, "routed", 1));
    ck_assert(!input.routed_here && input.batch.ids[0] == -1 && input.batch.weights[1] == 2);
    checkpoint_input_close(&input);

    add("topk_ids", DTYPE_I32, 2, 1, (int32_t[]){0, 2}), add("topk_weights", DTYPE_F32, 2, 1, counting);
    assert_input_refused("routed", 1, "input: token 1: tensor 'topk_ids' has 2; expected -1 to 1");
    add("topk_ids", DTYPE_I32, 1, 1, (int32_t[]){0});
    assert_input_refused("routed", 1, "tensor 'topk_ids' is I32 [1,1]; expected I32 or I64 [2,1]");
    add("topk_weights", DTYPE_F32, 2, 1, counting);
    assert_input_refused("routed", 1, "needs 'topk_ids'");
}
END_TEST

START_TEST(experts_may_be_looked_up_by_token_and_the_shared_one_gated) {
    const char *folder =
        start("hashed", "\"model_type\": \"deepseek_v4\", \"n_shared_experts\": 1, \"norm_topk_prob\": false");
    add_fp8("experts.0", INNER, 1, 999), add_fp8("experts.1", INNER, 1, 999), add_fp8("shared_expert", INNER, 1, 999);
    add("model.layers.0.mlp.gate.weight", DTYPE_F32, EXPERTS, HIDDEN, counting);
    add("model.layers.0.mlp.gate.tid2eid", DTYPE_I64, 3, 1, (int64_t[]){1, 1, 0});
    add("model.layers.0.mlp.shared_expert_gate.weight", DTYPE_F32, 1, HIDDEN, counting + 127);
    save(folder, "model.safetensors");
    assert_input_refused(folder, 0, "needs tensor 'input_ids'");
    add("input_ids", DTYPE_I32, 2, 1, (int32_t[]){3, 0});
    assert_input_refused(folder, 0, "token id 3 is outside");

    CheckpointInput input;
    add("input_ids", DTYPE_I32, 2, 1, (int32_t[]){2, 0});
    ASSERT_OK(open_input(&input, folder, 0));
    ck_assert_mem_eq(input.batch.ids, ((int32_t[]){0, 2, 1, 2}), 4 * sizeof(int32_t));
    ck_assert_double_eq_tol(input.batch.weights[0], sqrt(log(1 + exp(0x1p-7))), 1e-15);
    ck_assert_double_eq_tol(input.batch.weights[1], 1 / (1 + exp(-1)), 1e-15);
    checkpoint_input_close(&input);
}
END_TEST

TEST_MAIN(shards_are_found_through_the_index_and_links, what_is_wrong_with_a_checkpoint_is_named,
          quarks_gpt_oss_is_interleaved_and_has_static_scales, quarks_deepseek_has_separate_mxfp4_matrices,
          a_wide_shared_expert_is_several, a_checkpoint_fills_a_case, stacked_mxfp6_takes_its_kind_from_the_config,
          an_input_is_routed_unless_it_says_how, experts_may_be_looked_up_by_token_and_the_shared_one_gated)
