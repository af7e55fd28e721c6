#include "base/numeric.h"
#include "tests/support/check_main.h"
#include "tests/support/generated_case.h"

static void assert_formats_as(Recipe recipe, const char *wanted) {
    Text text = {0};
    recipe_format(&recipe, &text);
    ck_assert_str_eq(text_string(&text), wanted);
    Recipe again = recipe_from(text_string(&text));
    ck_assert(recipe_equal(&recipe, &again));
    text_free(&text);
}

START_TEST(recipes_have_one_canonical_text) {
    assert_formats_as(recipe_from(""), "any");
    assert_formats_as(recipe_from("exact"), "exact");
    assert_formats_as(recipe_from(" Combine = BF16 , gemm1=fp32,bits=24,"), "gemm1=f32,combine=bf16");
    assert_formats_as(recipe_from("glu=bf16,gate=any,fp8_max=224,promote=128"),
                      "gate=any,glu=bf16,fp8_max=224,promote=128");
}
END_TEST

START_TEST(a_declared_glu_means_an_fp32_gate) {
    ck_assert_int_eq(recipe_from("glu=bf16").gate, PRECISION_F32);
    ck_assert_int_eq(recipe_from("gemm1=f32").gate, PRECISION_ANY);
}
END_TEST

START_TEST(a_covering_recipe_forgets_what_differs) {
    Recipe a = recipe_from("gemm1=f32,glu=f32,combine=f32"), b = recipe_from("gemm1=f32,glu=f32,combine=bf16,bits=13");
    assert_formats_as(recipe_covering(&a, &b), "gemm1=f32,glu=f32,bits=13");
}
END_TEST

START_TEST(errors_name_the_key) {
    static const char *const cases[][2] = {{"gem1=f32", "did you mean 'gemm1'"},
                                           {"glu=f16", "glu: unknown value 'f16'"},
                                           {"bits=25", "bits: expected a whole number from 8 to 24"},
                                           {"promote=100", "multiple of 32"},
                                           {"glu", "expected key=value"},
                                           {"glu=f32,glu=bf16", "given twice"},
                                           {"fp8_max=nan", "fp8_max"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Recipe recipe;
        Error error;
        ck_assert(!recipe_parse(&recipe, cases[i][0], &error));
        ASSERT_CONTAINS(error.message, cases[i][1]);
    }
}
END_TEST

TEST_MAIN(recipes_have_one_canonical_text, a_declared_glu_means_an_fp32_gate, a_covering_recipe_forgets_what_differs,
          errors_name_the_key)
