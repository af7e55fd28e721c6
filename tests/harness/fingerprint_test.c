#include "base/names.h"
#include "base/numeric.h"
#include "harness/fingerprint/fingerprint.h"
#include "tests/support/check_main.h"
#include "tests/support/generated_case.h"
#include "tests/support/simulated_kernel.h"

/* What is found for a kernel that is asked for one format, and uses `used` and the recipe. */
static Fingerprint study_at(int channels, const char *asked, const Format *used, const char *recipe_text,
                            double alpha) {
    static const char *const families[] = {"normal", "edges", "probe"};
    enum { CALLS = COUNT_OF(families) };
    Recipe recipe = recipe_plain(recipe_from(recipe_text));
    GeneratedCase generated[CALLS];
    CallRecord calls[CALLS];
    for (int i = 0; i < CALLS; i++) {
        generated_case_open(&generated[i],
                            "hidden=256,intermediate=%d,experts=4,top_k=4,tokens=8,alpha=1.702,limit=7,beta=1,bias=1,"
                            "activations=%s,data=%s",
                            channels, asked, families[i]);
        Layer real = generated[i].layer;
        real.activations = used;
        real.alpha = alpha;
        calls[i] = (CallRecord){
            .layer = generated[i].layer,
            .batch = generated[i].batch,
            .y = simulate_kernel(&real, &generated[i].batch, &recipe, ORDER_STRIDED, 1, &generated[i].arena)};
    }
    Fingerprint found;
    Error error;
    ASSERT_OK(fingerprint_find(calls, CALLS, (MatrixUnit){.bits = 24}, &found, &error));
    for (int i = 0; i < CALLS; i++)
        generated_case_close(&generated[i]);
    return found;
}

static Fingerprint study(const char *asked, const Format *used, const char *recipe_text, double alpha) {
    return study_at(128, asked, used, recipe_text, alpha);
}

START_TEST(recipes_are_recovered_key_by_key) {
    static const struct {
        const Format *format;
        const char *recipe;
    } kernels[] = {
        {ACTIVATIONS_BF16, "gemm1=f32,glu=bf16,gemm2=f32,weighted=bf16,combine=f32"},
        {ACTIVATIONS_BF16, "gemm1=bf16,gate=bf16,glu=bf16,gemm2=bf16,weighted=f32,combine=f32,output=truncate"},
        {ACTIVATIONS_FP8_STATIC, "gemm1=f32,glu=f32,gemm2=f32,weighted=bf16,combine=bf16"},
        {ACTIVATIONS_FP8_BLOCK, "gemm1=bf16,glu=bf16,gemm2=f32,weighted=f32,combine=f32,fp8=fnuz,dequant=bf16"},
        {ACTIVATIONS_MXFP8, "gemm1=f32,glu=bf16,gemm2=f32,weighted=bf16,combine=f32,x_rule=rceil,mid_rule=floor"},
        {ACTIVATIONS_MXFP4,
         "gemm1=bf16,glu=bf16,gemm2=bf16,weighted=bf16,combine=f32,x_rule=near15,mid_rule=even,ties=away"},
    };
    for (size_t i = 0; i < COUNT_OF(kernels); i++) {
        Fingerprint found = study(kernels[i].format->name, kernels[i].format, kernels[i].recipe, 1.702);
        Text text = {0};
        recipe_format(&found.recipe, &text);
        ck_assert_str_eq(text_string(&text), kernels[i].recipe);
        ck_assert(found.explains && found.activations == kernels[i].format);
        text_free(&text);
    }
}
END_TEST

START_TEST(rarer_keys_are_found_too) {
    static const struct {
        const char *activations, *keys, *rest;
    } kernels[] = {
        {"bf16", "glu=none", ""},
        {"bf16", "gemm1=fp16", "glu=bf16"},
        {"bf16", "gemm1=bf16_truncate", "glu=bf16"},
        {"bf16", "gate=bf16_truncate", "glu=bf16"},
        {"bf16", "glu=bf16_truncate", ""},
        {"bf16", "gemm2=bf16_truncate", "glu=bf16"},
        {"mxfp4", "weighted=bf16_truncate", ""},
        {"mxfp4", "gemm2=bf16_away", ""},
        {"bf16", "bias=late", "gemm1=bf16,glu=bf16,gemm2=bf16"},
        {"bf16", "terms=fp8", "glu=bf16"},
        {"bf16", "tile=128", "glu=bf16,weighted=bf16,combine=bf16"},
        {"bf16", "split_k=2", "glu=bf16"},
        {"bf16", "sigmoid_bits=12", "glu=bf16"},
        {"fp8_token", "mid_block=128", "tile=128,weighted=bf16,combine=bf16"},
        {"fp8_token", "x_block=128", ""},
        {"fp8_token", "fp8=fnuz", ""},
        {"fp8_token", "fp8_max=240", ""},
        {"fp8_block", "mid_max=240", ""},
        {"int8_token", "int8=truncate", ""},
    };
#ifdef __SANITIZE_ADDRESS__ /* each is slow there, and one search tries many keys */
    enum { STEP = 5 };
#else
    enum { STEP = 1 };
#endif
    for (size_t i = 0; i < COUNT_OF(kernels); i += STEP) {
        char recipe[160];
        snprintf(recipe, sizeof recipe, "%s%s%s", kernels[i].keys, *kernels[i].rest ? "," : "", kernels[i].rest);
        const Format *format = &ACTIVATION_FORMATS[names_find(NAMES_OF(ACTIVATION_FORMATS), kernels[i].activations)];
        Fingerprint found = study_at(256, format->name, format, recipe, 1.702);
        Text text = {0};
        recipe_format(&found.recipe, &text);
        ck_assert_msg(found.explains && strstr(text_string(&text), kernels[i].keys), "%s is taken for %s", recipe,
                      text_string(&text));
        text_free(&text);
    }
}
END_TEST

START_TEST(a_kernel_that_quantises_unasked_is_noticed) {
    Fingerprint found = study("bf16", ACTIVATIONS_MXFP8, "weighted=bf16", 1.702);
    ck_assert(found.explains);
    ck_assert_ptr_eq(found.activations, ACTIVATIONS_MXFP8);
}
END_TEST

START_TEST(no_recipe_excuses_a_wrong_kernel) {
    Fingerprint found = study("bf16", ACTIVATIONS_BF16, "", 1.5);
    Text text = {0};
    recipe_format(&found.recipe, &text);
    ck_assert_msg(!found.explains, "%s explains it", text_string(&text));
    text_free(&text);
}
END_TEST

static bool call_matrix_unit(void *recipe, const Layer *layer, const Batch *batch, const float *logits, uint16_t *y) {
    (void)logits;
    Arena arena = {0};
    memcpy(y, simulate_kernel(layer, batch, recipe, ORDER_MATRIX_UNIT, 0, &arena),
           sizeof *y * batch->tokens * layer->hidden);
    arena_free(&arena);
    return true;
}

START_TEST(the_matrix_unit_is_measured) {
    static const char *const formats[] = {"weights=mxfp4,activations=fp8_static", "weights=mxfp4,activations=mxfp4",
                                          "weights=fp8_block,activations=fp8_block",
                                          "weights=fp8_channel,activations=fp8_token,tp=2,rank=1",
                                          "weights=bf16,alpha=1.702,limit=7,beta=1,bias=1"};
    static const char *const units[] = {"", "bits=14", "bits=14,promote=128", "bits=17,promote=64"};
    for (size_t i = 0; i < COUNT_OF(formats) * COUNT_OF(units); i++) {
        GeneratedCase generated;
        generated_case_open(&generated, "hidden=512,intermediate=32,experts=2,top_k=1,%s",
                            formats[i / COUNT_OF(units)]);
        Recipe recipe = recipe_plain(recipe_from(units[i % COUNT_OF(units)]));
        MatrixUnit unit;
        Error error;
        ASSERT_OK(unit_probe(&generated.layer, 1, call_matrix_unit, &recipe, &unit, &error));
        ck_assert_msg(unit.measured && unit.bits == recipe.bits && unit.promote == recipe.promote,
                      "case %zu: %d bits, promote %d", i, unit.bits, unit.promote);
        generated_case_close(&generated);
    }
}
END_TEST

START_TEST(so_is_one_that_is_coarse_only_within_a_block_of_fp4_weights) {
    static const char *const formats[] = {"fp8_static", "mxfp8", "fp8_token"};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        GeneratedCase generated;
        generated_case_open(&generated, "hidden=512,intermediate=32,experts=2,top_k=1,activations=%s", formats[i]);
        Recipe recipe = recipe_plain(recipe_from("bits=14,promote=32"));
        MatrixUnit unit;
        Error error;
        ASSERT_OK(unit_probe(&generated.layer, 1, call_matrix_unit, &recipe, &unit, &error));
        ck_assert_msg(unit.bits == 14 && unit.promote == 32, "%s: %d bits, promote %d", formats[i], unit.bits,
                      unit.promote);
        generated_case_close(&generated);
    }
}
END_TEST

TEST_MAIN(the_matrix_unit_is_measured, so_is_one_that_is_coarse_only_within_a_block_of_fp4_weights,
          rarer_keys_are_found_too, recipes_are_recovered_key_by_key, a_kernel_that_quantises_unasked_is_noticed,
          no_recipe_excuses_a_wrong_kernel)
