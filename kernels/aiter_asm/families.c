#include "kernels/aiter_asm/families.h"

#include <math.h>
#include <string.h>

const Family FAMILIES[] = {
    {"silu/fmoe_bf16_blockscaleFp8_g1u1_silu.csv", "fp8_block", "fp8_block", "swiglu", "output", SCALING_BLOCK, false},
    {"silu/fmoe_bf16_blockscaleBf16_g1u1_silu.csv", "fp8_block", "fp8_block", "swiglu", "output", SCALING_BLOCK, true},
    {"silu/fmoe_bf16_pertokenFp8_g1u1_silu.csv", "fp8_channel", "fp8_token", "swiglu", "output", SCALING_TOKEN, false},
    {"silu/fmoe_bf16_pertokenFp8_g1u1_silu_tkw1.csv", "fp8_channel", "fp8_token", "swiglu", "gemm1", SCALING_TOKEN,
     false},
    {"silu/fmoe_bf16_pertokenMXfp4_g1u1_silu.csv", "mxfp4", "mxfp4", "swiglu", "output", SCALING_MXFP4, false},
    {0},
};

/* What the sizes must be multiples of: shuffle_weight takes 32 bytes at a time, and block scales are never ragged. */
static const int SIZE_STEPS[] = {[SCALING_TOKEN] = 32, [SCALING_BLOCK] = 128, [SCALING_MXFP4] = 64};

bool family_computes(const Family *family, const MoecheckLayer *layer) {
    return !strcmp(family->weights, layer->weights) && !strcmp(family->activations, layer->activations) &&
           !strcmp(family->glu, layer->glu) && !strcmp(family->weight_at, layer->weight_at);
}

bool families_accept(MoecheckRequest *request, const MoecheckLayer *layer) {
    const Family *family = FAMILIES;
    while (family->list && !family_computes(family, layer))
        family++;
    if (!family->list)
        return moecheck_decline(request, "aiter-asm has no objects for weights=%s,activations=%s,glu=%s,weight_at=%s",
                                layer->weights, layer->activations, layer->glu, layer->weight_at);
    if (layer->b1 || layer->alpha != 1 || layer->beta != 0 || isfinite(layer->limit))
        return moecheck_decline(request, "aiter's assembly kernels have no bias, alpha, beta or limit");
    int step = SIZE_STEPS[family->scaling];
    return (layer->hidden % step == 0 && layer->intermediate % step == 0) ||
           moecheck_decline(request, "aiter needs %s sizes that are multiples of %d, not %d and %d", layer->weights,
                            step, layer->hidden, layer->intermediate);
}

void family_declare_recipe(const Family *family, bool fnuz, MoecheckRequest *request) {
    const char *quantiser = family->scaling == SCALING_MXFP4 ? "scale_floor=1e-6,x_rule=rceil,mid_rule=near15"
                            : fnuz                           ? "scale_floor=1e-6,fp8=fnuz"
                                                             : "scale_floor=1e-6";
    moecheck_reply(request, "recipe", "gemm1=f32,gate=f32,glu=f32,gemm2=f32,weighted=bf16,combine=bf16,%s", quantiser);
}
