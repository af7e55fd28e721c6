#include "kernels/aiter_asm/weights.h"

#include "base/arena.h"
#include "kernels/layouts/layout.h"

#include <string.h>

typedef struct {
    const char *codes_name, *scales_name;
    const MoecheckTensor *codes, *scales;
    size_t experts, rows;
} HostMatrix;

/* The same bits mean half as much in FNUZ, so the scales are doubled. Only NaN and the negative zero move. */
static void convert_to_fnuz(uint8_t *codes, size_t count) {
    for (size_t i = 0; i < count; i++)
        codes[i] = codes[i] == 0x80 ? 0 : (codes[i] & 0x7F) == 0x7F ? 0x80 : codes[i];
}

/* An expert at a time, so that the host never holds the layer twice. */
static bool upload_codes(DeviceMatrix *stored, const Gpu *gpu, MoecheckRequest *request, const HostMatrix *matrix,
                         bool fnuz, Arena *arena) {
    size_t bytes = stored->expert_bytes = matrix->codes->bytes / matrix->experts;
    stored->row_bytes = bytes / matrix->rows;
    uint8_t *device = moecheck_allocate(request, matrix->codes_name, matrix->codes->bytes);
    uint8_t *shuffled = arena_alloc(arena, bytes, 1);
    stored->codes = device;
    if (!device || !shuffled)
        return moecheck_fail(request, NULL, "out of memory");
    LayoutShape shape = {.experts = 1, .rows = matrix->rows, .columns = stored->row_bytes};
    for (size_t first = 0; first < matrix->codes->bytes; first += bytes) {
        Error error;
        if (!layout_apply(LAYOUT_CK_WEIGHT_16X16, shape, (const uint8_t *)matrix->codes->data + first, shuffled,
                          &error))
            return moecheck_decline(request, "%s", error.message);
        if (fnuz)
            convert_to_fnuz(shuffled, bytes);
        const char *reason = gpu->memory->upload(device + first, shuffled, bytes);
        if (reason)
            return moecheck_fail(request, NULL, "cannot upload %s: %s", matrix->codes_name, reason);
    }
    return true;
}

static bool upload_scales(DeviceMatrix *stored, MoecheckRequest *request, const HostMatrix *matrix, const void *scales,
                          size_t bytes) {
    if (!scales)
        return moecheck_fail(request, NULL, "out of memory");
    stored->expert_scale_bytes = bytes / matrix->experts;
    return (stored->scales = moecheck_upload(request, matrix->scales_name, scales, bytes));
}

static bool upload_fp32_scales(DeviceMatrix *stored, MoecheckRequest *request, const HostMatrix *matrix, bool fnuz,
                               Arena *arena) {
    float *scales = arena_copy(arena, matrix->scales->data, matrix->scales->bytes);
    for (size_t i = 0; scales && fnuz && i < matrix->scales->bytes / sizeof *scales; i++)
        scales[i] *= 2;
    return upload_scales(stored, request, matrix, scales, matrix->scales->bytes);
}

static bool upload_mx_scales(DeviceMatrix *stored, MoecheckRequest *request, const HostMatrix *matrix, Arena *arena) {
    LayoutShape shape = {.experts = matrix->experts,
                         .rows = matrix->rows,
                         .columns = matrix->scales->bytes / matrix->experts / matrix->rows};
    LayoutOutcome outcome = layout_check(LAYOUT_E8M0_SHUFFLE, shape);
    /* aiter finds an expert's scales by cutting the whole, padding and all, into equal parts. */
    if (outcome.rows != shape.experts * shape.rows)
        return moecheck_decline(request, "aiter pads the %zu rows of %s to %zu, and then misplaces each expert's",
                                shape.experts * shape.rows, matrix->scales_name, outcome.rows);
    uint8_t *shuffled = arena_alloc(arena, outcome.bytes, 1);
    Error error;
    if (shuffled && !layout_apply(LAYOUT_E8M0_SHUFFLE, shape, matrix->scales->data, shuffled, &error))
        return moecheck_decline(request, "%s", error.message);
    return upload_scales(stored, request, matrix, shuffled, outcome.bytes);
}

static bool upload_matrix(DeviceMatrix *stored, const Gpu *gpu, MoecheckRequest *request, HostMatrix matrix,
                          const Family *family) {
    Arena arena = {0};
    bool fnuz = gpu->fnuz && family->codes == CODES_FP8;
    *stored = (DeviceMatrix){0};
    bool uploaded = upload_codes(stored, gpu, request, &matrix, fnuz, &arena) &&
                    (family->scales == SCALES_NONE ||
                     (family->scales == SCALES_MXFP4 ? upload_mx_scales(stored, request, &matrix, &arena)
                                                     : upload_fp32_scales(stored, request, &matrix, fnuz, &arena)));
    arena_free(&arena);
    return uploaded;
}

static const float *upload_smoothing(MoecheckRequest *request, const char *name, const MoecheckTensor *given,
                                     size_t count) {
    Arena arena = {0};
    float *factors = ARENA_NEW(&arena, float, count);
    for (size_t i = 0; factors && i < count; i++)
        factors[i] = given ? ((const float *)given->data)[i] : 1;
    const float *device = factors ? moecheck_upload(request, name, factors, count * sizeof *factors) : NULL;
    if (!factors)
        moecheck_fail(request, NULL, "out of memory");
    arena_free(&arena);
    return device;
}

bool weights_upload(DeviceLayer *stored, const Gpu *gpu, MoecheckRequest *request, const MoecheckLayer *layer,
                    const Family *family) {
    size_t experts = layer->experts, hidden = layer->hidden, channels = layer->intermediate;
    HostMatrix w1 = {"w1", "w1_scale", layer->w1, layer->w1_scale, experts, layer->projections * channels};
    HostMatrix w2 = {"w2", "w2_scale", layer->w2, layer->w2_scale, experts, hidden};
    if (!upload_matrix(&stored->w1, gpu, request, w1, family) ||
        (layer->w2 && !upload_matrix(&stored->w2, gpu, request, w2, family)))
        return false;
    return family->scales != SCALES_TOKEN ||
           ((stored->x_smoothing = upload_smoothing(request, "fc1_smooth_scale", layer->x_smooth, experts * hidden)) &&
            (stored->mid_smoothing =
                 upload_smoothing(request, "fc2_smooth_scale", layer->mid_smooth, experts * channels)));
}
