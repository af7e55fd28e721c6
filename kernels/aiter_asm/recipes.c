#include "kernels/aiter_asm/recipes.h"

#include "base/text.h"

#include <string.h>

/* Objects that were carried over from gfx942 still scale the intermediate to its largest FP8 value. */
static bool keeps_240(const Object *object) {
    const Kind *kind = object->kind;
    if (kind_is_stage1(kind))
        return kind->family->scales == SCALES_BLOCK;
    return kind->family->scales == SCALES_BLOCK ? !strcmp(kind->dtype, "fp16") : object->tile == 64;
}

void object_declare_recipe(const Object *object, bool fnuz, MoecheckRequest *request) {
    const Family *family = object->kind->family;
    const char *dtype = object->kind->dtype;
    Text text = {0};
    const char *cast = !strcmp(dtype, "fp16") ? "fp16_truncate" : fnuz ? "bf16_away" : "bf16";
    bool is_stage1 = kind_is_stage1(object->kind),
         stores_mid = is_stage1 ? family->scales != SCALES_BLOCK : family->scales == SCALES_NONE;
    text_printf(&text, "gemm1=f32,gate=f32,glu=%s", stores_mid ? cast : "f32");
    if (!is_stage1)
        text_printf(&text, ",gemm2=f32,weighted=%s,combine=%s,tile=%d", cast, dtype, object->tile);
    if (family->scales != SCALES_NONE)
        text_printf(&text, ",scale_floor=1e-6");
    if (family->scales == SCALES_MXFP4)
        text_printf(&text, ",x_rule=rceil,mid_rule=near15");
    if (family->scales == SCALES_TOKEN && !is_stage1)
        text_printf(&text, ",mid_block=%d%s", object->tile,
                    object->smoothing == SMOOTHING_INSIDE ? ",x_block=256" : "");
    if (family->codes == CODES_INT8)
        text_printf(&text, ",int8=truncate");
    if (family->codes == CODES_FP8)
        text_printf(&text, "%s", fnuz ? ",fp8=fnuz" : keeps_240(object) ? ",mid_max=240" : "");
    moecheck_reply(request, "recipe", "%s", text_string(&text));
    text_free(&text);
}
