/* For moecheck-faulty: a kernel that declares nothing, and rounds in every place that has no key. */
#include "kernels/faults/arithmetic.h"
#include "tests/support/simulated_kernel.h"

enum { CHUNK_TOKENS = 1024 };

/* Leaves out the slots that add nothing, which the simulated kernel would spend memory on. */
static void gather(const Scene *scene, int first, Layer *layer, Batch *chunk, Arena *arena) {
    size_t slots = (size_t)scene->layer.top_k;
    const int32_t *ids = scene->batch.ids + first * slots;
    layer->top_k = 1;
    for (int token = 0; token < chunk->tokens; token++) {
        int live = 0;
        for (size_t slot = 0; slot < slots; slot++)
            live += ids[token * slots + slot] >= 0;
        layer->top_k = MAX(layer->top_k, live);
    }
    size_t routes = (size_t)chunk->tokens * layer->top_k;
    chunk->x = scene->batch.x + (size_t)first * layer->hidden;
    chunk->ids = memset(ARENA_NEW(arena, int32_t, routes), -1, routes * sizeof *ids);
    chunk->weights = ARENA_NEW(arena, double, routes);
    for (size_t token = 0; token < (size_t)chunk->tokens; token++)
        for (size_t from = token * slots, to = token * layer->top_k; from < (token + 1) * slots; from++)
            if (ids[from] >= 0) {
                chunk->ids[to] = ids[from];
                chunk->weights[to++] = scene->batch.weights[first * slots + from];
            }
}

static void finish(const Scene *scene, int token, uint16_t *y, Arena *arena) {
    int hidden = scene->layer.hidden;
    OutputRow row = {ARENA_NEW(arena, double, hidden), ARENA_NEW(arena, float, hidden),
                     ARENA_NEW(arena, float, hidden)};
    for (int i = 0; i < hidden; i++)
        row.y[i] = half_to_float(scene->layer.dtype, y[i]);
    scene->fault.kind->finish(scene, token, row);
    for (int i = 0; i < hidden; i++)
        y[i] = half_from_double(scene->layer.dtype, row.y[i]);
}

static bool compute(Scene *scene, uint16_t *y, Error *error) {
    (void)error;
    size_t hidden = (size_t)scene->layer.hidden;
    for (int first = 0; first < scene->batch.tokens; first += CHUNK_TOKENS) {
        Arena arena = {0};
        Layer layer = scene->layer;
        Batch chunk = {.tokens = MIN(CHUNK_TOKENS, scene->batch.tokens - first)};
        gather(scene, first, &layer, &chunk, &arena);
        memcpy(y + first * hidden,
               simulate_kernel_with(&layer, &chunk, scene->recipes, ORDER_STRIDED, EVERY_PLACE, 0, &arena),
               chunk.tokens * hidden * sizeof *y);
        for (int token = first; scene->fault.kind && scene->fault.kind->finish && token < first + chunk.tokens; token++)
            finish(scene, token, y + token * hidden, &arena);
        arena_free(&arena);
    }
    return true;
}

const Arithmetic ARITHMETIC = {
    "gemm1=bf16,gate=bf16,glu=bf16,gemm2=bf16,weighted=bf16,combine=f32,x_rule=rceil,mid_rule=rceil", "any", compute};
