#pragma once

#include "kernels/aiter_asm/arguments.h"

typedef struct {
    Pointer y, x, w1, routes_in_use, x_scale, w1_scale, mid_smoothing, routes, block_experts;
    Word hidden, intermediate, tokens, experts;
    Word x_row_bytes, w1_row_bytes, y_token_bytes, w1_expert_bytes, w1_scale_expert_bytes, smoothing_expert_bytes;
    Word top_k, log2_splits, is_gelu;
    Pointer route_weights;
} Stage1Arguments;

bool stage1_arrange(Stage1Arguments *arguments, const Arguments *inputs, const Call *call);
/* After the launch, makes the result's tensors. Returns NULL, or the reason why it could not. */
const char *stage1_collect(const Stage1Arguments *arguments, const Call *call);
