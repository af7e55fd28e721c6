#include "base/numeric.h"
#include "cases/case_file.h"
#include "cases/models.h"
#include "cases/suites.h"
#include "tests/support/check_main.h"

#include <sys/stat.h>

static SpecList read_cases(const char *content, const char *before) {
    SpecList list = {0};
    Error error;
    const char *old_path = before ? scratch_file("old.csv", before) : NULL;
    ASSERT_OK(case_file_read(&list, scratch_file("cases.csv", content), old_path, 3, &error));
    return list;
}

static void assert_refused(const char *content, const char *message) {
    SpecList list = {0};
    Error error;
    ck_assert(!case_file_read(&list, scratch_file("c.csv", content), NULL, 0, &error));
    ASSERT_CONTAINS(error.message, message);
    spec_list_free(&list);
}

static void assert_has(const Spec *spec, const char *part) {
    Text text = {0};
    spec_format(spec, &text);
    ASSERT_CONTAINS(text.data, part);
    text_free(&text);
}

START_TEST(a_spreadsheet_gives_cases) {
    SpecList list =
        read_cases("Our shapes\r\nModel;Hidden Size;Tokens;Alpha;Bias;Opt.Tile;Kernel;Expect;Owner;Notes\r\n"
                   "GPT-OSS-20B;3.072;1|2;1,5;FALSE;16,0;W4A8;Reshape;me;why\r\n"
                   "# a comment\r\nKimi-K2\r\n",
                   NULL);
    ck_assert_uint_eq(list.count, 3);
    assert_has(&list.specs[1], "hidden=3072,intermediate=2880,experts=32,top_k=4,tokens=2,");
    assert_has(&list.specs[1], "alpha=1.5,limit=7,beta=1,bias=0,");
    assert_has(&list.specs[1], "opt.tile=16,data=all,seed=3");
    ck_assert_str_eq(list.specs[0].kernel, "w4a8");
    ck_assert_str_eq(list.specs[0].expect, "reshape");
    ck_assert_int_eq(list.specs[2].option_count, 0);
    ASSERT_CONTAINS(list.notes.data, "cases.csv:2: column 'Owner' is not a key");
    ck_assert_ptr_null(strstr(list.notes.data, "Notes"));
    spec_list_free(&list);
}
END_TEST

START_TEST(errors_give_file_line_and_column) {
    assert_refused("model,tokens\n\nKimi-K2,many\n", "c.csv:3: column 'tokens': expected a whole number");
    assert_refused("model,top_k\nMixtral-8x7B,9\n", "c.csv:2: top_k is 9");
    assert_refused("model,tokesn\nKimi-K2,1\n", "c.csv:1: unknown column 'tokesn'; did you mean 'tokens'?");
    assert_refused("model,opt.a,OPT.A\nKimi-K2,1,2\n", "column 'OPT.A': given twice");
    assert_refused("name,model\na,Kimi-K2\nTotal,Kimi-K2\n",
                   "c.csv:3: column 'name': this looks like a spreadsheet's total");
    assert_refused("model,tokens\n", "no cases below the header");
}
END_TEST

START_TEST(a_path_is_relative_to_the_file) {
    ck_assert_int_eq(mkdir(scratch_path("tiny"), 0700), 0);
    scratch_file("tiny/config.json", "{\"model_type\": \"mixtral\", \"hidden_size\": 64, \"intermediate_size\": 32,"
                                     "\"num_local_experts\": 3, \"num_experts_per_tok\": 2}");
    SpecList list = read_cases("model\ntiny/config.json\n", NULL);
    ck_assert_str_eq(list.specs[0].model, "tiny");
    assert_has(&list.specs[0], "hidden=64,intermediate=32,experts=3,top_k=2,tokens=16,weights=bf16");
    spec_list_free(&list);
}
END_TEST

START_TEST(changed_from_keeps_new_cases) {
    SpecList list = read_cases("model,tokens\nKimi-K2,1|2|3\n", "tokens,model\n3|1|9,Kimi-K2\n");
    ck_assert_uint_eq(list.count, 1);
    ck_assert_int_eq(list.specs[0].tokens, 2);
    spec_list_free(&list);
}
END_TEST

#define KEY "token,model_dim,inter_dim,expert,topk,act_type,dtype,q_dtype_a,q_dtype_w,q_type,use_g1u1,doweight_stage1"
#define TUNED "cu_num," KEY ",block_m,kernelName1,kernelName2,us,_tag\n"
#define A8W4 ",torch.bfloat16,torch.float8_e4m3fn,torch.float4_e2m1fn_x2,QuantType.per_1x32,1,0"
#define GPT_OSS ",3072,512,128,4,ActivationType.Swiglu" A8W4
#define OTHER ",512,256,8,2,ActivationType.Silu" A8W4

START_TEST(an_aiter_row_is_its_bucket_padded_and_unpadded) {
    SpecList list = read_cases(TUNED "256,64" GPT_OSS ",32,first,second,1.5,\n", NULL);
    ck_assert_uint_eq(list.count, 4);
    assert_has(&list.specs[0],
               "hidden=3072,intermediate=512,experts=128,top_k=4,tokens=33,weights=mxfp4,activations=mxfp8,"
               "glu=swiglu,alpha=1.702,limit=7,beta=1,bias=1,");
    assert_has(&list.specs[0], "calls=64,");
    assert_has(&list.specs[3], "hidden=2880,intermediate=2880,experts=128,top_k=4,tokens=64,");
    assert_has(&list.specs[3], "tp=8,ep=1,rank=0,");
    ck_assert_str_eq(list.specs[3].expect_dispatch, "first second");
    ASSERT_CONTAINS(list.specs[3].name, "cases.csv:2 gfx950/256cu gpt-oss-120b");
    spec_list_free(&list);
    list = read_cases(KEY "\n1,6144,384,129,5,ActivationType.Swiglu" A8W4 "\n", NULL);
    ck_assert_uint_eq(list.count, 1);
    assert_has(list.specs, "shared=1,");
    assert_has(list.specs, "opt.pad=128,");
    spec_list_free(&list);
}
END_TEST

START_TEST(aiter_buckets_follow_its_look_up) {
    const int expected[] = {1, 2, 3, 4, 5, 16385, 131071, 131072};
    SpecList list =
        read_cases(TUNED "80,1" OTHER ",32,a,Null,1,\n80,2" OTHER ",32,a,b,1,\n80,4" OTHER ",32,a,b,1,\n"
                         "80,4" OTHER ",32,second,duplicate,1,\n80,8" OTHER ",32,a,b,1,flydsl_fallback\n"
                         "80,5" OTHER ",32,a,b,1,\n80,32768" OTHER ",32,a,b,1,\n80,131072" OTHER ",32,a,b,1,\n",
                   NULL);
    ck_assert_uint_eq(list.count, COUNT_OF(expected));
    for (size_t i = 0; i < list.count; i++)
        ck_assert_int_eq(list.specs[i].tokens, expected[i]);
    ck_assert_str_eq(list.specs[0].expect_dispatch, "a");
    ASSERT_CONTAINS(list.notes.data, "cases.csv:7: aiter never looks up a token count of 5");
    spec_list_free(&list);
}
END_TEST

START_TEST(an_aiter_row_names_its_formats_and_activation) {
    static const char *const rows[][2] = {
        {"2,Silu,bfloat16,bfloat16,int4,per_1x32,1,0", "weights=int4_g32,activations=bf16,glu=swiglu,"},
        {"2,Silu,bfloat16,int8,int8,per_Tensor,1,0", "weights=int8_tensor,activations=int8_tensor,"},
        {"2,Gelu,bfloat16,int8,int8,per_Token,0,0", "weights=int8_channel,activations=int8_token,glu=gelu_no_gate,"},
        {"2,Silu,float16,float8_e4m3fnuz,int4,per_Token,1,0", "int4_channel,activations=fp8_token,dtype=fp16,"},
        {"2,Silu,float16,float16,float16,No,1,1", "beta=0,bias=0,weight_at=gemm1,"},
        {"2,Situv2" A8W4, "glu=situv2,alpha=1,limit=inf,beta=0,gate_cap=4,up_cap=25,"},
        {"-1,Silu" A8W4, "experts=16,top_k=8,"},
        {"-1,Silu" A8W4, "ep=2,rank=1,"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        char table[512];
        snprintf(table, sizeof table, KEY "\n1,512,256,8,%s\n", rows[i][0]);
        SpecList list = read_cases(table, NULL);
        ck_assert_str_eq(list.specs->unsupported, "");
        assert_has(list.specs, rows[i][1]);
        spec_list_free(&list);
    }
}
END_TEST

START_TEST(columns_that_the_first_release_ignored_are_no_error) {
    SpecList list = read_cases("model,dtype,smooths\nKimi-K2,w8a8,x\nKimi-K2,float16,\n", NULL);
    assert_has(&list.specs[0], "activations=fp8_block,glu=");
    assert_has(&list.specs[1], "activations=fp8_block,dtype=fp16,glu=");
    ASSERT_CONTAINS(list.notes.data, "cases.csv:2: dtype 'w8a8' is neither bf16 nor fp16, and is ignored");
    spec_list_free(&list);
    list = read_cases("model,type\nKimi-K2,decode\n", NULL);
    ASSERT_CONTAINS(list.notes.data, "column 'type' is not a key");
    spec_list_free(&list);
}
END_TEST

START_TEST(a_format_that_we_lack_is_unsupported_and_replays_so) {
    SpecList list = read_cases(KEY "\n1,100,50,8,2,ActivationType.Silu,torch.bfloat16,torch.int8,torch.int8,"
                                   "QuantType.per_1x32,1,0\n1,512,256,8,2,ActivationType.Mish" A8W4 "\n",
                               NULL);
    Text text = {0};
    Error error;
    ASSERT_CONTAINS(list.specs[1].unsupported, "mish");
    spec_format(&list.specs[0], &text);
    ASSERT_OK(spec_list_parse(&list, text.data, 0, &error));
    ASSERT_CONTAINS(list.specs[2].unsupported, "int8 weights");
    text_free(&text), spec_list_free(&list);
    assert_refused(KEY "\nx" OTHER "\n", "c.csv:2: column 'token'");
    assert_refused("token,q_type\n", "no column 'model_dim'");
}
END_TEST

START_TEST(changed_from_keeps_added_changed_and_removed_rows) {
    const char *before = TUNED "256,1" OTHER ",32,same,b,1,\n256,2" OTHER ",32,a,b,1,\n80,2" OTHER ",32,gone,b,1,\n";
    SpecList list = read_cases("gfx,cu_num," KEY ",kernelName1,kernelName2,block_m,flat,us\n"
                               "gfx950,256,1" OTHER ",same,b,32.0,0,7\ngfx950,256,2" OTHER ",a,b,64,0,1\n"
                               "gfx1250,256,1" OTHER ",new,b,32,0,1\n",
                               before);
    ck_assert_uint_eq(list.count, 3);
    ck_assert_str_eq(list.specs[0].expect_dispatch, "a b");
    ck_assert_str_eq(list.specs[1].expect_dispatch, "new b");
    ck_assert_str_eq(list.specs[2].expect_dispatch, "");
    ASSERT_CONTAINS(list.specs[2].name, "old.csv:4");
    spec_list_free(&list);
    list = read_cases(before, before);
    ck_assert_uint_eq(list.count, 0);
    spec_list_free(&list);
}
END_TEST

START_TEST(every_suite_is_described_and_valid) {
    SpecList list = {0};
    Error error;
    const KeyValue *suite = suites_list(&list.arena, &error);
    ASSERT_OK(suite && suite->key);
    for (; suite->key; suite++) {
        ck_assert_str_ne(suite->value, "");
        ASSERT_OK(suite_read(&list, suite->key, 0, &error));
    }
    ck_assert_str_eq(text_string(&list.notes), "");
    ck_assert(!suite_read(&list, "smoek", 0, &error));
    ASSERT_CONTAINS(error.message, "did you mean 'smoke'?");
    spec_list_free(&list);
}
END_TEST

START_TEST(the_models_suite_has_every_model) {
    SpecList list = {0};
    Error error;
    ASSERT_OK(suite_read(&list, "models", 0, &error));
    for (const Model *model = MODELS; model->name; model++) {
        int degrees = 0;
        for (size_t i = 0; i < list.count; i++)
            degrees |= strcmp(list.specs[i].model, model->name) != 0 ? 0 : list.specs[i].tp;
        ck_assert_msg(degrees == (1 | 2 | 4 | 8), "%s", model->name);
    }
    spec_list_free(&list);
}
END_TEST

TEST_MAIN(a_spreadsheet_gives_cases, errors_give_file_line_and_column, a_path_is_relative_to_the_file,
          changed_from_keeps_new_cases, an_aiter_row_is_its_bucket_padded_and_unpadded,
          aiter_buckets_follow_its_look_up, an_aiter_row_names_its_formats_and_activation,
          columns_that_the_first_release_ignored_are_no_error, a_format_that_we_lack_is_unsupported_and_replays_so,
          changed_from_keeps_added_changed_and_removed_rows, every_suite_is_described_and_valid,
          the_models_suite_has_every_model)
