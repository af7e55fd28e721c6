#include "base/numeric.h"
#include "cases/spec/spec.h"
#include "tests/support/check_main.h"

#define SMALL "hidden=64,intermediate=96,experts=4,top_k=2"

static SpecList parsed(const char *text) {
    SpecList list = {0};
    Error error;
    ASSERT_OK(spec_list_parse(&list, text, 7, &error));
    return list;
}

static void assert_canonical(const char *text, const char *part) {
    SpecList list = parsed(text);
    Text first = {0}, second = {0};
    spec_format(&list.specs[0], &first);
    ASSERT_CONTAINS(first.data, part);
    SpecList again = parsed(first.data);
    ck_assert_uint_eq(again.count, 1);
    spec_format(&again.specs[0], &second);
    ck_assert_str_eq(first.data, second.data);
    text_free(&first), text_free(&second);
    spec_list_free(&list), spec_list_free(&again);
}

/* Stored results are matched by this text, so it may not change. */
START_TEST(the_canonical_text_is_fixed) {
    assert_canonical(SMALL,
                     SMALL ",tokens=16,weights=mxfp4,activations=bf16,glu=swiglu,alpha=1,limit=inf,beta=0,bias=0,"
                           "weight_at=output,shared=0,tp=1,ep=1,reduce=none,routing=uniform,calls=25,repeats=2,"
                           "nan_rows=0,data=all,seed=7");
    assert_canonical(SMALL ",seed=18446744073709551615,tp=2,rank=1,calls=64+5", "ep=1,rank=1,reduce=none,routing="
                                                                                "uniform,calls=64+5,");
    assert_canonical(SMALL ",calls=none,beta=-0,alpha=1.702", "alpha=1.702,limit=inf,beta=0,");
}
END_TEST

START_TEST(text_values_survive_any_byte) {
    const char *text = SMALL ",OPT.Z=%20a%2Cb%7C%0A=é,opt.a=50%,expect_dispatch=x y";
    assert_canonical(text, "opt.a=50%25,opt.z=%20a%2Cb%7C%0A=%C3%A9,expect_dispatch=x y,");
    SpecList list = parsed(text);
    ck_assert_str_eq(list.specs[0].options[1].value, " a,b|\n=é");
    spec_list_free(&list);
}
END_TEST

START_TEST(other_tools_names_are_understood) {
    assert_canonical(" Model_Dim = 64.0, inter_dim=96,num_experts=4,TOPK=2,M=3,weights=BFloat16,glu=gelu,bias=TRUE,",
                     SMALL ",tokens=3,weights=bf16,activations=bf16,glu=geglu,alpha=1,limit=inf,beta=0,bias=1,");
    assert_canonical("model=openai/GPT-OSS-20B", "hidden=2880,intermediate=2880,experts=32,top_k=4,tokens=16,weights="
                                                 "mxfp4,activations=bf16,glu=swiglu,alpha=1.702,limit=7,beta=1,bias=1");
}
END_TEST

START_TEST(a_model_yields_to_what_is_given) {
    assert_canonical("model=DeepSeek-R1", "experts=257,top_k=9,tokens=16,weights=fp8_block,activations=fp8_block");
    assert_canonical("model=DeepSeek-R1,shared=0", "experts=256,top_k=8,");
    assert_canonical("model=DeepSeek-R1,experts=4", "experts=4,top_k=4,");
    assert_canonical("model=DeepSeek-R1,experts=4", "shared=1,");
    assert_canonical("model=DeepSeek-R1,top_k=1", "experts=256,top_k=1,");
    assert_canonical("model=DeepSeek-R1,weights=mxfp4", "weights=mxfp4,activations=bf16");
    assert_canonical("model=Llama-4-Scout", "weight_at=input,shared=1");
}
END_TEST

START_TEST(sweeps_give_every_combination) {
    SpecList list = parsed(SMALL ",name=a|b,tokens=1|2|3,data=normal | lattice,opt.tile=16|32");
    ck_assert_uint_eq(list.count, 12);
    const Spec *spec = &list.specs[6];
    ck_assert(spec->tokens == 2 && spec->calls[0] == 11 && spec->data == DATA_LATTICE);
    ck_assert_str_eq(spec->options[0].value, "16");
    ck_assert_str_eq(spec->name, "a|b");
    spec_list_free(&list);
}
END_TEST

static void assert_ranks(const char *text, const char *expected) {
    SpecList list = parsed(text), rows = {0};
    Text ranks = {0};
    Error error;
    ASSERT_OK(spec_list_add_rows(&rows, &list.specs[0], &error));
    for (size_t i = 0; i < rows.count; i++)
        text_printf(&ranks, "%d ", rows.specs[i].rank);
    ck_assert_str_eq(ranks.data, expected);
    text_free(&ranks), spec_list_free(&list), spec_list_free(&rows);
}

START_TEST(rows_cover_each_shape_and_the_last_rank) {
    assert_ranks(SMALL, "0 0 0 0 0 ");
    assert_ranks("model=gpt-oss-20b,data=normal,tp=2", "0 1 ");
    assert_ranks("model=gpt-oss-20b,data=normal,tp=4,ep=3", "0 3 8 11 ");
    assert_ranks(SMALL ",data=normal,tp=8", "0 2 ");
    assert_ranks(SMALL ",data=normal,tp=3,rank=1", "1 ");
    assert_ranks("hidden=100,data=normal,tp=4,reduce=int6", "0 ");
}
END_TEST

START_TEST(sizes_past_32_bit_indices_are_within_limits) {
    assert_canonical("hidden=8192,intermediate=8192,experts=2048,top_k=8,tokens=300000,repeats=5000", "calls=300009");
}
END_TEST

START_TEST(mistakes_name_their_key) {
#define TEN "1|2|3|4|5|6|7|8|9|10"
    static const char *const cases[][2] = {
        {"", "hidden is missing"},
        {"hiden=64", "unknown key 'hiden'; did you mean 'hidden'?"},
        {"colour=1", "expected one of: name, model"},
        {"gpt-oss-20b", "did you mean model=gpt-oss-20b?"},
        {"model=gpt-oss-21b", "did you mean 'gpt-oss-20b'?"},
        {"model=/absent/gpt-oss-20b", "No such file"},
        {SMALL ",tokens=1,128", "not '128'; commas separate keys"},
        {SMALL ",tokens=0", "key 'tokens': expected a whole number from 1 to 4194304, not '0'"},
        {SMALL ",tokens=1|", "key 'tokens': expected a value"},
        {SMALL ",topk=1", "key 'topk': given twice"},
        {SMALL ",weights=mxpf4", "did you mean 'mxfp4'?"},
        {SMALL ",calls=3+", "such as 64+5"},
        {SMALL ",opt.a b!=1", "letters, digits"},
        {SMALL ",shared=2", "shared is 2"},
        {SMALL ",nan_rows=16", "nan_rows is 16"},
        {SMALL ",limit=nan", "limit is nan"},
        {SMALL ",tp=2,rank=2", "ranks 0 to 1"},
        {SMALL ",tp=8,rank=5", "rank 5 is left empty"},
        {SMALL ",reduce=fp", "needs tp"},
        {SMALL ",opt.partial_gain=2", "only with reduce"},
        {SMALL ",reduce=fp,tp=2,opt.partial_gain=0", "from 2^-64"},
        {SMALL ",layer=1", "checkpoint and layer"},
        {"model=gpt-oss-20b,top_k=33", "only 32 experts"},
        {"model=gpt-oss-20b,intermediate=720", "mxfp4 weights need a multiple of 32, such as 736"},
        {"model=Qwen3-30B,hidden=100,activations=mxfp8", "mxfp8 activations need a multiple of 32"},
        {"model=gpt-oss-20b,hidden=65536,intermediate=65536", "below 2^31"},
        {"model=gpt-oss-20b,tokens=4000000", "more than 2^33"},
        {SMALL ",tokens=" TEN ",seed=" TEN ",tp=" TEN ",ep=" TEN ",repeats=" TEN ",calls=" TEN, "the limit is 200000"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SpecList list = {0};
        Error error;
        ck_assert_msg(!spec_list_parse(&list, cases[i][0], 0, &error), "%s", cases[i][0]);
        ASSERT_CONTAINS(error.message, cases[i][1]);
        spec_list_free(&list);
    }
}
END_TEST

START_TEST(a_spec_made_in_code_is_checked_too) {
    Spec spec = spec_with_defaults(64, 96, 4, 2, 5);
    Error error;
    ASSERT_OK(spec_validate(&spec, &error));
    spec.calls[0] = -1;
    ck_assert(!spec_validate(&spec, &error));
    ASSERT_CONTAINS(error.message, "calls is -1");
}
END_TEST

TEST_MAIN(the_canonical_text_is_fixed, text_values_survive_any_byte, other_tools_names_are_understood,
          a_model_yields_to_what_is_given, sweeps_give_every_combination, rows_cover_each_shape_and_the_last_rank,
          sizes_past_32_bit_indices_are_within_limits, mistakes_name_their_key, a_spec_made_in_code_is_checked_too)
