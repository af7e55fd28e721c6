/* One call's buffers, kernel arguments and grid, as aiter's fused_moe and its launcher make them. Each buffer has
 * upstream's size, so that a kernel that leaves one here leaves it there too. */
#pragma once

#include "kernels/aiter_asm/objects.h"
#include "kernels/aiter_asm/weights.h"

/* Every argument takes 16 bytes. */
typedef struct {
    _Alignas(16) const void *address;
} Pointer;
typedef struct {
    _Alignas(16) uint32_t value;
} Word;

typedef struct {
    Pointer y, x, w1, routes_in_use, w2, x_scale, w1_scale, w2_scale, mid_smoothing, routes, route_weights,
        block_experts;
    Word hidden, intermediate, tokens, experts;
    Word x_row_bytes, w1_row_bytes, w2_row_bytes, y_row_bytes;
    Word w1_expert_bytes, w2_expert_bytes, w1_scale_expert_bytes, w2_scale_expert_bytes, smoothing_expert_bytes;
    Word top_k, persistent_workgroups, tiles;
} Arguments;

enum { WORKGROUP_SIZE = 256 };

typedef struct {
    Arguments arguments; /* if `y` is not the batch's, the result is to be copied there */
    unsigned grid[3];
} Launch;

typedef struct {
    MoecheckRequest *request;
    const Gpu *gpu;
    const MoecheckLayer *layer;
    const DeviceLayer *stored;
    const MoecheckBatch *batch;
    const Object *object;
} Call;

bool arguments_prepare(Launch *launch, const Call *call);
