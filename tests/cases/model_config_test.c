#include "base/numeric.h"
#include "cases/import/model_config.h"
#include "tests/support/check_main.h"

#define SIZES "'hidden_size': 64, 'intermediate_size': 32, 'num_local_experts': 8, 'num_experts_per_tok': 2"
#define MIXTRAL "{'model_type': 'mixtral', " SIZES
#define QUANTISED MIXTRAL ", 'quantization_config': {'quant_method': "

/* Appends the canonical spec, or the error. Single quotes stand for double ones. */
static void read_config(const char *json, Text *outcome) {
    Arena arena = {0};
    Model model;
    Error error;
    char *text = arena_strdup(&arena, json);
    for (char *quote; (quote = strchr(text, '\''));)
        *quote = '"';
    if (model_config_parse(&model, "c.json", ANY_LAYER, text, strlen(text), &arena, &error)) {
        Spec spec = model_spec(&model);
        spec_format(&spec, outcome);
        for (SpecKey key = 0; key < KEY_COUNT; key++)
            if (model.doubts[key])
                text_printf(outcome, " %s? %s", SPEC_KEY_NAMES[key].name, model.doubts[key]);
        text_printf(outcome, "%s.", model.router_is_unknown ? " router?" : "");
    } else {
        text_printf(outcome, "%s", error.message);
    }
    arena_free(&arena);
}

static void assert_outcomes(const char *const (*cases)[2], size_t count) {
    for (size_t i = 0; i < count; i++) {
        Text outcome = {0};
        read_config(cases[i][0], &outcome);
        ASSERT_CONTAINS(outcome.data, cases[i][1]);
        text_free(&outcome);
    }
}

START_TEST(misleading_keys_are_seen_through) {
    static const char *const cases[][2] = {
        {"{'model_type': 'gpt_oss', 'hidden_act': 'silu', " SIZES "}", "alpha=1.702,limit=7,beta=1,bias=1"},
        {"{'model_type': 'qwen3_moe', 'moe_intermediate_size': 96, " SIZES "}", "intermediate=96"},
        {"{'model_type': 'deepseek_v4', 'expert_dtype': 'fp4', 'swiglu_limit': 10.0, " SIZES
         ", 'quantization_config': {'quant_method': 'fp8', 'weight_block_size': [128, 128]}}",
         "weights=mxfp4,activations=bf16,glu=swiglu,alpha=1,limit=10,beta=0"},
        {"{'vision_config': {'hidden_size': 5}, 'model_type': 'llama4', 'text_config': {" SIZES "}}",
         "hidden=64,intermediate=32,experts=9,top_k=3"},
        {"{'model_type': 'minimax_m3', " SIZES "}", "alpha=1.702,limit=7,beta=1,bias=0"},
        {"{'model_type': 'qwen3_next', 'shared_expert_intermediate_size': 64, " SIZES "}", "shared=2"},
        {"\xEF\xBB\xBF" MIXTRAL ", 'n_shared_experts': null, 'NaN': [Infinity, -Infinity, NaN]}", "shared=0"},
    };
    assert_outcomes(cases, COUNT_OF(cases));
}
END_TEST

START_TEST(each_dialect_of_quantisation_is_read) {
    static const char *const cases[][2] = {
        {QUANTISED "'fp8', 'activation_scheme': 'static'}}", "weights=fp8_tensor,activations=fp8_static"},
        {QUANTISED "'fp8', 'weight_block_size': [128, 128]}}", "weights=fp8_block,activations=fp8_block"},
        {QUANTISED "'quark', 'global_quant_config': {'weight': {'dtype': 'fp4', 'group_size': 32}, 'input_tensors': "
                   "{'dtype': 'fp8_e4m3', 'qscheme': 'per_tensor', 'is_dynamic': false}}}}",
         "weights=mxfp4,activations=fp8_static"},
        {QUANTISED "'compressed-tensors', 'config_groups': {'group_0': {'weights': {'type': 'float', 'num_bits': 8, "
                   "'strategy': 'channel'}, 'input_activations': {'type': 'float', 'num_bits': 8, 'strategy': 'token', "
                   "'dynamic': true}}}}}",
         "weights=fp8_channel,activations=fp8_token"},
        {QUANTISED "'fp8', 'moe_quant_algo': 'NVFP4'}, 'expert_dtype': 'fp4'}", "weights=nvfp4,activations=nvfp4"},
        {QUANTISED "'modelopt', 'quant_algo': 'NVFP4'}}", "weights=nvfp4,activations=nvfp4"},
        {QUANTISED "'modelopt', 'quant_algo': 'FP8'}}", "weights=fp8_tensor,activations=fp8_static"},
        {QUANTISED "'fp8', 'weight_block_size': [128, 128], 'store_dtype': 'mxfp4'}}",
         "weights=mxfp4,activations=bf16"},
        {QUANTISED "'awq', 'bits': 4, 'group_size': 64, 'zero_point': true}}", "weights=uint4_g64,activations=bf16"},
        {QUANTISED "'awq', 'w_bit': 4, 'q_group_size': 32, 'zero_point': false}}", "weights=int4_g32"},
        {QUANTISED "'gptq', 'bits': 4, 'group_size': 128, 'sym': true}}", "weights=int4_g128"},
        {QUANTISED "'gptq', 'bits': 4, 'group_size': 32, 'sym': false}}", "weights=uint4_g32"},
        {QUANTISED "'gptq', 'bits': 8, 'group_size': -1}}", "weights=int8_channel"},
        {QUANTISED "'gptq', 'bits': 3}}", "weights? its quantization_config (gptq)"},
        {QUANTISED "'bitsandbytes'}}", "weights? its quantization_config (bitsandbytes)"},
        {QUANTISED "'quark', 'global_quant_config': {'weight': [{'dtype': 'fp8_e4m3', 'qscheme': 'per_tensor'}, "
                   "{'dtype': 'int4', 'qscheme': 'per_channel'}], 'input_tensors': {'dtype': 'fp8_e5m2'}}}}",
         "weights=int4_channel"},
        {QUANTISED "'quark', 'global_quant_config': {'weight': {'dtype': 'fp6_e3m2', 'group_size': 32}, "
                   "'input_tensors': {'dtype': 'int8', 'qscheme': 'per_tensor'}}}}",
         "activations? its quantization_config (quark)"},
    };
    assert_outcomes(cases, COUNT_OF(cases));
}
END_TEST

#define QUARK                                                                                                          \
    MIXTRAL ", 'num_hidden_layers': 10, 'quantization_config': {'quant_method': 'quark', 'global_quant_config': "      \
            "{'weight': {'dtype': 'fp4', 'group_size': 32}}, "
#define BY_ROW "{'weight': {'dtype': 'fp8_e4m3', 'qscheme': 'per_channel'}}"
#define INT4 "'weights': {'type': 'int', 'num_bits': 4, 'strategy': 'group', 'group_size': 32}"

START_TEST(overrides_count_only_if_they_name_the_experts) {
    static const char *const cases[][2] = {
        {QUARK "'layer_quant_config': {'*self_attn*': " BY_ROW "}}}", "weights=mxfp4"},
        {QUARK "'layer_quant_config': {'*shared_experts*': " BY_ROW "}}}", "weights=mxfp4"},
        {QUARK "'layer_quant_config': {'*.experts.*': " BY_ROW "}}}", "weights=fp8_channel"},
        {QUARK "'layer_quant_config': {'model.layers.0.*': " BY_ROW "}}}", "weights=mxfp4"},
        {QUARK "'layer_quant_config': {'model.layers.5.*': " BY_ROW "}}}", "weights=fp8_channel"},
        {QUARK "'exclude': ['lm_head', '*mlp.gate', 'model.layers.9.*']}}", "weights=mxfp4"},
        {QUARK "'exclude': ['*experts*']}}", "weights=bf16"},
        {QUANTISED "'compressed-tensors', 'config_groups': {'a': {'targets': ['re:.*self_attn.*']}, "
                   "'b': {'targets': ['Linear'], " INT4 "}}, 'ignore': ['re:.*shared_experts.*', 're:.*gate$']}}",
         "weights=int4_g32"},
        {QUANTISED "'compressed-tensors', 'config_groups': {'b': {" INT4 "}}, 'ignore': ['re:.*layers.\\\\d+.mlp']}}",
         "weights=bf16"},
    };
    assert_outcomes(cases, COUNT_OF(cases));
}
END_TEST

#define NEW "{'model_type': 'new', 'hidden_act': 'silu', " SIZES

START_TEST(what_the_keys_leave_open_is_not_guessed) {
    static const char *const cases[][2] = {
        {NEW "}", "seed=0 router?."},
        {NEW ", 'scoring_func': 'sigmoid', 'norm_topk_prob': true}", "seed=0."},
        {NEW ", 'expert_dim': 16}", "intermediate? key 'expert_dim' may be the experts' width"},
        {NEW ", 'moe_hidden_size': 16}", "intermediate? key 'moe_hidden_size'"},
        {NEW ", 'shared_expert_count': 1}", "shared? key 'shared_expert_count'"},
        {NEW ", 'num_experts': 4}", "experts? key 'num_local_experts' is 8, but 'num_experts' is 4"},
        {NEW ", 'moe_intermediate_size': [96, 32]}", "intermediate? key 'moe_intermediate_size' lists several"},
        {NEW ", 'moe_intermediate_size': [96, 96]}", "intermediate=96"},
        {"{" SIZES "}", "glu? key 'hidden_act' is missing"},
        {"{'model_type': 'mixtral', 'hidden_size': 64}", "intermediate? key 'moe_intermediate_size' is missing"},
        {MIXTRAL ", 'hidden_act': 'relu'}", "glu? key 'hidden_act' is 'relu'"},
        {MIXTRAL ", 'shared_expert_intermediate_size': 40}", "shared? key 'shared_expert_intermediate_size' is 40"},
    };
    assert_outcomes(cases, COUNT_OF(cases));
}
END_TEST

START_TEST(mistakes_name_the_file_and_the_key) {
    static const char *const cases[][2] = {
        {"{\n'a': }", "c.json:2: not valid JSON"},
        {"[]", "expected a JSON object"},
        {"{'model_type': 'mixtral', 'hidden_size': 1e30}", "key 'hidden_size': expected a whole number from 1"},
        {MIXTRAL ", 'n_group': 3, 'topk_group': 1}", "of 3 equal groups"},
    };
    assert_outcomes(cases, COUNT_OF(cases));
}
END_TEST

START_TEST(deep_nesting_is_refused) {
    Text json = {0}, outcome = {0};
    for (int i = 0; i < 100000; i++)
        text_printf(&json, "[");
    read_config(json.data, &outcome);
    ASSERT_CONTAINS(outcome.data, "depth");
    text_free(&json), text_free(&outcome);
}
END_TEST

TEST_MAIN(misleading_keys_are_seen_through, each_dialect_of_quantisation_is_read,
          overrides_count_only_if_they_name_the_experts, what_the_keys_leave_open_is_not_guessed,
          mistakes_name_the_file_and_the_key, deep_nesting_is_refused)
