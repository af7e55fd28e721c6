#include "kernels/aiter_asm/families.h"

#include "base/numeric.h"

#include <math.h>
#include <string.h>

static const Family FAMILIES[] = {
    {"blockscaleFp8", "fp8_block", "fp8_block", SCALES_BLOCK, CODES_FP8, false},
    {"blockscaleBf16", "fp8_block", "fp8_block", SCALES_BLOCK, CODES_FP8, true},
    {"pertokenFp8", "fp8_channel", "fp8_token", SCALES_TOKEN, CODES_FP8, false},
    {"pertokenInt8", "int8_channel", "int8_token", SCALES_TOKEN, CODES_INT8, false},
    {"pertokenMXfp4", "mxfp4", "mxfp4", SCALES_MXFP4, CODES_OTHER, false},
    {"noquant", NULL, NULL, SCALES_NONE, CODES_OTHER, true},
};

static const struct {
    const char *glu, *curve, *gates, *weight_at, *suffix;
} EXPERTS[] = {
    {"swiglu", "silu", "g1u1", "output", ""},       {"geglu_tanh", "gelu", "g1u1", "output", ""},
    {"swiglu", "silu", "g1u1", "gemm1", "_tkw1"},   {"geglu_tanh", "gelu", "g1u1", "gemm1", "_tkw1"},
    {"silu_no_gate", "silu", "g1u0", "output", ""}, {"gelu_tanh_no_gate", "gelu", "g1u0", "output", ""},
};

/* Their activation is an argument. */
static const struct {
    const Family *family;
    const char *weight_at, *name;
} FIRST_STAGES[] = {{&FAMILIES[0], "output", "pertokenFp8_blockscale"},
                    {&FAMILIES[2], "output", "pertokenFp8"},
                    {&FAMILIES[2], "gemm1", "pertokenFp8_doweight"},
                    {&FAMILIES[3], "output", "pertokenInt8"}};
static const char *const FIRST_STAGE_GLUS[] = {"swiglu", "geglu_tanh"};

static const char *const DTYPES[] = {"bf16", "fp16"};

const char FEATURES[] = "weights=int8_channel activations=int8_token weights=fp16 activations=fp16 dtype=fp16 smooth=1 "
                        "glu=geglu_tanh glu=silu_no_gate glu=gelu_tanh_no_gate weight_at=gemm1 op=stage1";

const Kind *kinds_list(Arena *arena) {
    Kind *kinds = ARENA_NEW(arena, Kind,
                            COUNT_OF(FAMILIES) * COUNT_OF(DTYPES) * COUNT_OF(EXPERTS) +
                                COUNT_OF(FIRST_STAGES) * COUNT_OF(FIRST_STAGE_GLUS) + 1),
         *next = kinds;
    for (const Family *family = FAMILIES; kinds && family < FAMILIES + COUNT_OF(FAMILIES); family++)
        for (const char *const *dtype = DTYPES; dtype < DTYPES + COUNT_OF(DTYPES); dtype++)
            for (size_t i = 0; i < COUNT_OF(EXPERTS); i++)
                *next++ = (Kind){family,
                                 family->weights ? family->weights : *dtype,
                                 family->activations ? family->activations : *dtype,
                                 *dtype,
                                 EXPERTS[i].glu,
                                 EXPERTS[i].weight_at,
                                 "moe",
                                 arena_printf(arena, "%s/fmoe_%s_%s_%s_%s%s.csv", EXPERTS[i].curve, *dtype,
                                              family->name, EXPERTS[i].gates, EXPERTS[i].curve, EXPERTS[i].suffix)};
    for (size_t i = 0; kinds && i < COUNT_OF(FIRST_STAGES); i++)
        for (const char *const *glu = FIRST_STAGE_GLUS; glu < FIRST_STAGE_GLUS + COUNT_OF(FIRST_STAGE_GLUS); glu++) {
            const Family *family = FIRST_STAGES[i].family;
            *next++ = (Kind){family,
                             family->weights,
                             family->activations,
                             "bf16",
                             *glu,
                             FIRST_STAGES[i].weight_at,
                             "stage1",
                             arena_printf(arena, "../fmoe_2stages/fmoe_stage1_bf16_%s_g1u1.csv", FIRST_STAGES[i].name)};
        }
    return arena->failed ? NULL : kinds;
}

bool kind_is_stage1(const Kind *kind) {
    return !strcmp(kind->op, "stage1");
}

bool kind_computes(const Kind *kind, const MoecheckLayer *layer) {
    return !strcmp(kind->op, layer->op) && !strcmp(kind->weights, layer->weights) &&
           !strcmp(kind->activations, layer->activations) && !strcmp(kind->dtype, layer->dtype) &&
           !strcmp(kind->glu, layer->glu) && !strcmp(kind->weight_at, layer->weight_at);
}

bool family_accepts(const Family *family, MoecheckRequest *request, const MoecheckLayer *layer) {
    /* shuffle_weight takes 32 bytes at a time, and block scales are never ragged. */
    static const int SIZE_STEPS[] = {
        [SCALES_TOKEN] = 32, [SCALES_BLOCK] = 128, [SCALES_MXFP4] = 64, [SCALES_NONE] = 16};
    if (layer->b1 || layer->alpha != 1 || layer->beta != 0 || isfinite(layer->limit))
        return moecheck_decline(request, "aiter's assembly kernels have no bias, alpha, beta or limit");
    int step = SIZE_STEPS[family->scales];
    return (layer->hidden % step == 0 && layer->intermediate % step == 0) ||
           moecheck_decline(request, "aiter needs %s sizes that are multiples of %d, not %d and %d", layer->weights,
                            step, layer->hidden, layer->intermediate);
}
