#include "kernels/aiter_asm/arguments.h"

#include "base/numeric.h"
#include "kernels/aiter_asm/quantise.h"
#include "kernels/layouts/offsets.h"
#include "kernels/layouts/sorting.h"

#include <string.h>

_Static_assert(sizeof(Arguments) == 448, "the size that aiter's launcher passes");

typedef struct {
    Call call;
    Arguments *arguments;
    SortingShape shape;
    Sorting sorting;
    Arena arena;
} Preparation;

static void *scratch(Preparation *self, size_t count, size_t size) {
    void *memory = arena_alloc(&self->arena, count, size);
    if (!memory)
        moecheck_fail(self->call.request, NULL, "out of memory");
    return memory;
}

static bool device_did(const Preparation *self, const char *reason) {
    return !reason || moecheck_fail(self->call.request, NULL, "the device reported: %s", reason);
}

static void *download(Preparation *self, const void *device, size_t count, size_t size) {
    void *host = scratch(self, count, size);
    return host && device_did(self, self->call.gpu->memory->download(host, device, count * size)) ? host : NULL;
}

/* Past `written`, where aiter's buffer is uninitialised, this one is poisoned. */
static bool upload(Preparation *self, Pointer *pointer, const char *name, const void *host, size_t written,
                   size_t bytes) {
    void *device = moecheck_allocate(self->call.request, name, bytes);
    pointer->address = device;
    return device && (!written || device_did(self, self->call.gpu->memory->upload(device, host, written)));
}

static bool is_local(const MoecheckLayer *layer, int id) {
    return id >= layer->expert_offset && id - layer->expert_offset < layer->experts;
}

static size_t token_of(int32_t entry) {
    return entry & ((1 << SORTING_SLOT_SHIFT) - 1);
}

static bool sort_routes(Preparation *self, const int32_t *ids) {
    const MoecheckLayer *layer = self->call.layer;
    bool *present = scratch(self, self->shape.experts, sizeof *present);
    self->sorting.entries = scratch(self, sorting_entry_count(self->shape), sizeof(int32_t));
    self->sorting.block_experts = scratch(self, sorting_block_count(self->shape), sizeof(int32_t));
    if (!present || !self->sorting.entries || !self->sorting.block_experts)
        return false;
    for (int expert = 0; expert < layer->global_experts; expert++)
        present[expert] = is_local(layer, expert);
    self->shape.present = present;
    Error error;
    return sorting_apply(self->shape, ids, &self->sorting, &error) ||
           moecheck_decline(self->call.request, "%s", error.message);
}

/* As moe_sorting, which also clears y. */
static bool pass_sorted_routes(Preparation *self, const int32_t *ids) {
    const MoecheckBatch *batch = self->call.batch;
    SortingShape shape = self->shape;
    size_t capacity = sorting_entry_count(shape);
    const float *weights = download(self, batch->topk_weights, shape.tokens * shape.top_k, sizeof *weights);
    float *sorted = scratch(self, capacity, sizeof *sorted);
    if (!weights || !sorted || !sort_routes(self, ids))
        return false;
    const int32_t *entries = self->sorting.entries, in_use[] = {self->sorting.used, batch->tokens};
    size_t used = self->sorting.used;
    for (size_t i = 0; i < used; i++)
        if (token_of(entries[i]) < shape.tokens)
            sorted[i] = weights[token_of(entries[i]) * shape.top_k + (entries[i] >> SORTING_SLOT_SHIFT)];
    Arguments *arguments = self->arguments;
    arguments->y.address = batch->y;
    return upload(self, &arguments->routes, "sorted_ids", entries, 4 * used, 4 * capacity) &&
           upload(self, &arguments->route_weights, "sorted_weights", sorted, 4 * used, 4 * capacity) &&
           upload(self, &arguments->block_experts, "sorted_expert_ids", self->sorting.block_experts,
                  4 * (used / shape.block), 4 * sorting_block_count(shape)) &&
           upload(self, &arguments->routes_in_use, "num_valid_ids", in_use, sizeof in_use, sizeof in_use) &&
           (kind_is_stage1(self->call.object->kind) ||
            device_did(self, self->call.gpu->memory->fill(batch->y, 0, shape.tokens * arguments->y_row_bytes.value)));
}

/* Such a kernel clears y itself, and its workgroups meet at 8 bytes after it. */
static bool pass_plain_routes(Preparation *self, const int32_t *ids) {
    const Call *call = &self->call;
    for (size_t i = 0; i < self->shape.tokens * self->shape.top_k; i++)
        if (call->layer->expert_offset || !is_local(call->layer, ids[i]))
            return moecheck_decline(call->request, "%s takes no masked route, and no expert of another rank",
                                    call->object->name);
    Arguments *arguments = self->arguments;
    arguments->routes.address = call->batch->topk_ids;
    arguments->routes_in_use = arguments->block_experts = arguments->routes;
    arguments->route_weights.address = call->batch->topk_weights;
    return upload(self, &arguments->y, "moe_buf", NULL, 0, self->shape.tokens * arguments->y_row_bytes.value + 8);
}

/* The scales are [hidden / group][rows]. */
static bool pass_bytes(Preparation *self, const float *x, size_t rows) {
    const Family *family = self->call.object->kind->family;
    size_t hidden = self->call.layer->hidden, group = family->scales == SCALES_BLOCK ? 128 : hidden;
    size_t scale_bytes = rows * (hidden / group) * sizeof(float);
    uint8_t *codes = scratch(self, rows, hidden);
    float *scales = scratch(self, scale_bytes, 1), least_maximum = family->scales == SCALES_BLOCK ? 1e-10F : 0;
    if (!codes || !scales)
        return false;
    for (size_t at = 0; at < rows * hidden; at += group)
        scales[at % hidden / group * rows + at / hidden] =
            family->codes == CODES_INT8 ? quantise_int8(codes + at, x + at, group)
                                        : quantise_fp8(codes + at, x + at, group, self->call.gpu->fnuz, least_maximum);
    self->arguments->x_row_bytes.value = hidden;
    return upload(self, &self->arguments->x, "the quantised x", codes, rows * hidden, rows * hidden) &&
           upload(self, &self->arguments->x_scale, "x_scale", scales, scale_bytes, scale_bytes);
}

/* The codes stay in token order, and the scales follow the sorted routes. */
static bool pass_mxfp4(Preparation *self, const float *x) {
    size_t tokens = self->shape.tokens, blocks = self->call.layer->hidden / 32, width = ROUND_UP(blocks, 8);
    size_t rows = ROUND_UP(sorting_entry_count(self->shape), 32), used = self->sorting.used;
    uint8_t *codes = scratch(self, tokens * blocks, 16), *scales = scratch(self, tokens, blocks);
    uint8_t *sorted = scratch(self, rows, width);
    if (!codes || !scales || !sorted)
        return false;
    for (size_t block = 0; block < tokens * blocks; block++)
        scales[block] = quantise_mxfp4(codes + 16 * block, x + 32 * block);
    for (size_t row = 0; row < used; row++) {
        size_t token = token_of(self->sorting.entries[row]);
        for (size_t block = 0; token < tokens && block < blocks; block++)
            sorted[layout_offset_s950(row, block, width)] = scales[token * blocks + block];
    }
    self->arguments->x_row_bytes.value = 16 * blocks;
    return upload(self, &self->arguments->x, "the quantised x", codes, 16 * tokens * blocks, 16 * tokens * blocks) &&
           upload(self, &self->arguments->x_scale, "x_scale", sorted, ROUND_UP(used, 32) * width, rows * width);
}

/* x in fp32. With smoothing it is [top_k][tokens][hidden], each slot's multiplied by its expert's vector. */
static const float *expert_inputs(Preparation *self, const int32_t *ids, size_t rows) {
    const MoecheckLayer *layer = self->call.layer;
    size_t hidden = layer->hidden, tokens = self->shape.tokens;
    bool smooths = self->call.object->smoothing == SMOOTHING_BEFORE, is_fp16 = !strcmp(layer->dtype, "fp16");
    const uint16_t *given = download(self, self->call.batch->x, tokens * hidden, sizeof *given);
    const float *vectors =
        smooths ? download(self, self->call.stored->x_smoothing, layer->experts * hidden, sizeof *vectors) : NULL;
    float *x = scratch(self, rows * hidden, sizeof *x);
    if (!given || !x || (smooths && !vectors))
        return NULL;
    for (size_t row = 0; row < rows; row++) {
        int id = ids[row % tokens * self->shape.top_k + row / tokens];
        const float *factors = smooths && is_local(layer, id) ? vectors + (id - layer->expert_offset) * hidden : NULL;
        for (size_t i = 0; i < hidden; i++)
            x[row * hidden + i] = widen(given[row % tokens * hidden + i], is_fp16) * (factors ? factors[i] : 1);
    }
    return x;
}

static bool pass_x(Preparation *self, const int32_t *ids) {
    const Object *object = self->call.object;
    const Family *family = object->kind->family;
    Arguments *arguments = self->arguments;
    if (object->smoothing != SMOOTHING_NONE)
        arguments->mid_smoothing.address = self->call.stored->mid_smoothing;
    if (object->smoothing == SMOOTHING_INSIDE)
        arguments->x_scale.address = self->call.stored->x_smoothing;
    if (family->quantises_x || object->routes != ROUTES_SORTED || object->smoothing == SMOOTHING_INSIDE) {
        arguments->x.address = self->call.batch->x;
        arguments->x_row_bytes.value = 2 * self->call.layer->hidden;
        return true;
    }
    size_t rows = self->shape.tokens * (object->smoothing == SMOOTHING_BEFORE ? self->shape.top_k : 1);
    const float *x = expert_inputs(self, ids, rows);
    return x && (family->scales == SCALES_MXFP4 ? pass_mxfp4(self, x) : pass_bytes(self, x, rows));
}

static Arguments describe_layer(const Call *call) {
    const MoecheckLayer *layer = call->layer;
    const DeviceMatrix *w1 = &call->stored->w1, *w2 = &call->stored->w2;
    unsigned tiles = CEIL_DIV(layer->intermediate, call->object->tile);
    return (Arguments){.w1 = {w1->codes},
                       .w2 = {w2->codes},
                       .w1_scale = {w1->scales},
                       .w2_scale = {w2->scales},
                       .hidden = {layer->hidden},
                       .intermediate = {layer->intermediate},
                       .tokens = {call->batch->tokens},
                       .experts = {layer->experts},
                       .w1_row_bytes = {w1->row_bytes},
                       .w2_row_bytes = {w2->row_bytes},
                       .y_row_bytes = {2 * layer->hidden},
                       .w1_expert_bytes = {w1->expert_bytes},
                       .w2_expert_bytes = {w2->expert_bytes},
                       .w1_scale_expert_bytes = {w1->expert_scale_bytes},
                       .w2_scale_expert_bytes = {w2->expert_scale_bytes},
                       .smoothing_expert_bytes = {layer->intermediate * sizeof(float)},
                       .top_k = {layer->top_k},
                       .persistent_workgroups = {call->object->persistent * call->gpu->compute_units / tiles * tiles},
                       .tiles = {tiles}};
}

static void choose_grid(Launch *launch, const Call *call, SortingShape shape) {
    const Object *object = call->object;
    bool flat = object->routes == ROUTES_FLAT, persistent = !flat && launch->arguments.persistent_workgroups.value;
    unsigned across =
        persistent ? (unsigned)object->persistent * call->gpu->compute_units : launch->arguments.tiles.value;
    unsigned down = persistent ? 1 : flat ? shape.top_k : sorting_block_count(shape);
    bool turned = object->smoothing == SMOOTHING_INSIDE;
    launch->grid[0] = turned ? down : across;
    launch->grid[1] = turned ? across : down;
    launch->grid[2] = flat ? shape.tokens : 1;
}

bool arguments_prepare(Launch *launch, const Call *call) {
    const MoecheckLayer *layer = call->layer;
    SortingShape shape = {call->batch->tokens, layer->top_k, layer->global_experts, call->object->block_rows, NULL};
    launch->arguments = describe_layer(call);
    choose_grid(launch, call, shape);
    Preparation self = {.call = *call, .arguments = &launch->arguments, .shape = shape};
    const int32_t *ids = download(&self, call->batch->topk_ids, shape.tokens * shape.top_k, sizeof *ids);
    bool ready = ids && (call->object->routes == ROUTES_SORTED ? pass_sorted_routes : pass_plain_routes)(&self, ids) &&
                 pass_x(&self, ids);
    arena_free(&self.arena);
    return ready;
}
