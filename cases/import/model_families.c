#include "cases/import/model_families.h"

#include "base/numeric.h"

#include <string.h>

#define ROUTER(kind, normalised) .has_router = true, .score = (kind), .normalise = (normalised)

/* tests/adapters/transformers_checks.py holds each row to transformers' own arithmetic. */
static const Family FAMILIES[] = {
    {"mixtral minimax qwen3_next qwen3_vl_moe qwen3_5_moe qwen3_omni_moe qwen4_exp qwen4_moe granitemoe granitemoe_swa "
     "granitemoeshared granitemoehybrid aria jetmoe dbrx ernie4_5_moe mellum mistral4 mistral_large4 lara_mini",
     ROUTER(SCORE_SOFTMAX, true)},
    {"qwen2_moe qwen3_moe olmoe flex_olmo jamba longcat_flash", ROUTER(SCORE_SOFTMAX, false)},
    {"deepseek_v2 deepseek_ocr2 unlimited_ocr", ROUTER(SCORE_SOFTMAX, false), .groups_by_best = true},
    {"deepseek_v3 deepseek_v32 kimi_k2 kimi_linear glm4_moe glm4_moe_lite glm4v_moe glm5_next glm_moe_dsa minimax_m2 "
     "mimo_v2_flash afmoe axk2 bailing_hybrid beam dots1 dots3_note exaone_moe flint hy_v3 hy_v4 hy_v4_vl laguna "
     "minicpm5_moe solar_open step3p5",
     ROUTER(SCORE_SIGMOID, true)},
    {"deepseek_v4", ROUTER(SCORE_SQRT_SOFTPLUS, true)},
    {"gpt_oss", ROUTER(SCORE_SOFTMAX, true), .swiglu_oai = true, .bias = true, .interleaved = true},
    {"openai_privacy_filter", ROUTER(SCORE_SOFTMAX, true), .swiglu_oai = true, .bias = true},
    {"minimax_m3 minimax_m3_vl", ROUTER(SCORE_SIGMOID, true), .swiglu_oai = true},
    {"llama4", ROUTER(SCORE_SIGMOID, false), .weights_input = true, .has_shared = true},
    {"hunyuan_v1_moe", ROUTER(SCORE_SOFTMAX, true), .has_shared = true},
    {"lfm2_moe", ROUTER(SCORE_SIGMOID, true), .glu = "swiglu"},
    {"nemotron_h", ROUTER(SCORE_SIGMOID, true), .glu = "relu2_no_gate"},
    {"ergo", .glu = "relu2_no_gate"},
    {"inkling2 inkling2_loop", .glu = "situv2"},
    {"doge", .unlike = "its experts are single neurons, and key 'intermediate_size' is about its dense part"},
};

const Family *family_find(const char *type) {
    static const Family unlisted = {0};
    size_t length = type ? strlen(type) : 0, ending = strlen("_text");
    length -= length > ending && !strcmp(type + length - ending, "_text") ? ending : 0;
    for (const Family *family = FAMILIES; length && family < FAMILIES + COUNT_OF(FAMILIES); family++)
        for (const char *rest = family->types; *rest; rest += strcspn(rest, " "), rest += strspn(rest, " "))
            if (strcspn(rest, " ") == length && !strncasecmp(rest, type, length))
                return family;
    return &unlisted;
}
