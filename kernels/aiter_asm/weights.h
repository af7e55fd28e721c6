/* A layer on the device, as aiter's callers store it. */
#pragma once

#include "kernels/aiter_asm/families.h"

typedef struct {
    const MoecheckMemory *memory;
    bool fnuz; /* its FP8 is E4M3FNUZ */
    int compute_units;
} Gpu;

typedef struct {
    const void *codes, *scales;
    size_t row_bytes, expert_bytes, expert_scale_bytes;
} DeviceMatrix;

typedef struct {
    DeviceMatrix w1, w2;
    const float *x_smoothing, *mid_smoothing; /* ones, if the layer has none */
} DeviceLayer;

bool weights_upload(DeviceLayer *stored, const Gpu *gpu, MoecheckRequest *request, const MoecheckLayer *layer,
                    const Family *family);
