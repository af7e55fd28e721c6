/* The arguments of the objects that compute stage 1 alone. Their inputs are those of a whole layer's. */
#include "kernels/aiter_asm/stage1.h"

#include <string.h>

_Static_assert(sizeof(Stage1Arguments) == 368, "the size that aiter's launcher passes");

enum { SCALE_BLOCK = 128 };

static size_t route_count(const Call *call) {
    return (size_t)call->batch->tokens * call->layer->top_k;
}

static bool returns_codes(const Call *call) {
    return call->object->kind->family->scales == SCALES_BLOCK;
}

bool stage1_arrange(Stage1Arguments *arguments, const Arguments *inputs, const Call *call) {
    const MoecheckLayer *layer = call->layer;
    size_t tokens = call->batch->tokens, token_bytes = (size_t)layer->top_k * layer->intermediate;
    /* Block-scale objects write FP8 codes, and their scales straight after them. */
    void *y = returns_codes(call)
                  ? moecheck_allocate(call->request, "the codes and scales",
                                      (tokens + (4 * tokens + SCALE_BLOCK - 1) / SCALE_BLOCK) * token_bytes)
                  : call->batch->y;
    *arguments =
        (Stage1Arguments){.y = {y},
                          .x = inputs->x,
                          .w1 = inputs->w1,
                          .routes_in_use = inputs->routes_in_use,
                          .x_scale = inputs->x_scale,
                          .w1_scale = inputs->w1_scale,
                          .routes = inputs->routes,
                          .block_experts = inputs->block_experts,
                          .hidden = inputs->hidden,
                          .intermediate = inputs->intermediate,
                          .tokens = inputs->tokens,
                          .experts = inputs->experts,
                          .x_row_bytes = inputs->x_row_bytes,
                          .w1_row_bytes = inputs->w1_row_bytes,
                          .y_token_bytes = {token_bytes * (returns_codes(call) ? 1 : 2)},
                          .w1_expert_bytes = inputs->w1_expert_bytes,
                          .w1_scale_expert_bytes = inputs->w1_scale_expert_bytes,
                          .smoothing_expert_bytes = inputs->smoothing_expert_bytes,
                          .top_k = inputs->top_k,
                          .is_gelu = {strcmp(layer->glu, "swiglu") != 0},
                          .route_weights = {strcmp(layer->weight_at, "output") ? inputs->route_weights.address : NULL}};
    return y != NULL;
}

const char *stage1_collect(const Stage1Arguments *arguments, const Call *call) {
    if (!returns_codes(call))
        return NULL;
    const MoecheckMemory *memory = call->gpu->memory;
    size_t routes = route_count(call), channels = call->layer->intermediate, blocks = channels / SCALE_BLOCK;
    size_t scale_count = routes * blocks;
    Arena arena = {0};
    uint8_t *written = arena_alloc(&arena, routes * channels + 4 * scale_count, 1);
    float *by_route = ARENA_NEW(&arena, float, scale_count);
    void *codes =
        moecheck_output(call->request, "codes", call->gpu->fnuz ? "F8_E4M3FNUZ" : "F8_E4M3", routes, channels);
    void *scales = moecheck_output(call->request, "scales", "F32", routes, blocks);
    const char *reason = !codes || !scales || arena.failed ? "out of memory" : NULL;
    reason = reason ? reason : memory->download(written, arguments->y.address, routes * channels + 4 * scale_count);
    for (size_t i = 0; !reason && i < scale_count; i++)
        memcpy(&by_route[i], written + routes * channels + 4 * i, sizeof *by_route);
    reason = reason ? reason : memory->upload(codes, written, routes * channels);
    reason = reason ? reason : memory->upload(scales, by_route, 4 * scale_count);
    arena_free(&arena);
    return reason;
}
