/* Takes a layer onto the device. */
#include "kernels/hip/built_in.h"

#include <string.h>

static const void *upload(MoecheckRequest *request, const char *name, const MoecheckTensor *tensor, bool *uploaded) {
    const void *device = tensor ? moecheck_upload(request, name, tensor->data, tensor->bytes) : NULL;
    *uploaded &= !tensor || device;
    return device;
}

static Codes codes_of(const MoecheckTensor *tensor) {
    return !strcmp(tensor->dtype, "U8") ? CODES_E2M1 : !strcmp(tensor->dtype, "BF16") ? CODES_BF16 : CODES_E4M3;
}

/* log2 of how many rows share an fp32 scale. */
static int scale_row_shift(const MoecheckLayer *layer) {
    return !strcmp(layer->weights, "fp8_channel") ? 0 : !strcmp(layer->weights, "fp8_block") ? 7 : 30;
}

static bool store_plain(StoredMatrix *stored, MoecheckRequest *request, const MoecheckLayer *layer, bool down) {
    const MoecheckTensor *codes = down ? layer->w2 : layer->w1, *scales = down ? layer->w2_scale : layer->w1_scale;
    bool uploaded = true;
    Weights weights = {.codes = upload(request, down ? "w2" : "w1", codes, &uploaded),
                       .bias = upload(request, down ? "b2" : "b1", down ? layer->b2 : layer->b1, &uploaded),
                       .format = codes_of(codes),
                       .parts = down ? 1 : 2,
                       .channels = down ? layer->hidden : layer->intermediate,
                       .columns = down ? layer->intermediate : layer->hidden};
    if (weights.format != CODES_BF16) {
        const void *device_scales = upload(request, down ? "w2_scale" : "w1_scale", scales, &uploaded);
        if (!strcmp(scales->dtype, "U8")) {
            weights.mx_scales = device_scales;
        } else {
            weights.scales = device_scales;
            weights.scale_rows = (int)scales->shape[scales->rank - 2];
            weights.scale_columns = (int)scales->shape[scales->rank - 1];
            weights.scale_row_shift = scale_row_shift(layer);
        }
    }
    *stored = (StoredMatrix){weights, {weights.channels, weights.columns}};
    return uploaded;
}

bool built_in_load(void *state, MoecheckRequest *request, const MoecheckLayer *layer) {
    BuiltIn *self = state;
    if (!kernel_read_options(self->kernel, request, &self->options) ||
        !kernel_accepts(self->kernel, self->options.defect, request, layer))
        return false;
    moecheck_reply(request, "recipe",
                   "gemm1=f32,gate=f32,glu=f32,gemm2=f32,weighted=bf16,combine=f32,x_rule=rceil,mid_rule=rceil,"
                   "repeatable=1");
    if (self->kernel->storage != STORAGE_PLAIN)
        return store_arranged(self, request, layer);
    return store_plain(&self->gate_up, request, layer, false) && store_plain(&self->down, request, layer, true);
}
