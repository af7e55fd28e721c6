#include "cases/workload.h"

#include "base/numeric.h"

#include "cases/checkpoint/checkpoint.h"
#include "cases/generate/routing.h"
#include "cases/spec/spec_keys.h"

#include <math.h>
#include <omp.h>
#include <string.h>

enum { BF16_NAN = 0x7FC0, FP16_NAN = 0x7E00, POOL_SPARE_TOKENS = 9, SHIFT_SAMPLE_TOKENS = 64 };

/* An fp32 softmax of fp32 logits, with a fast exponential, stays within this share of the weights that they encode. */
#define SOFTMAX_ERROR 0x1p-19

static bool open_checkpoint(Workload *workload, Error *error) {
    workload->checkpoint = checkpoint_open(workload->spec.checkpoint, workload->spec.layer, error);
    if (!workload->checkpoint)
        return false;
    Layer stored;
    checkpoint_layer(workload->checkpoint, &stored);
    workload->layer.source = stored.source;
    workload->layer.x_scale = stored.x_scale;
    workload->layer.mid_scale = stored.mid_scale;
    return true;
}

bool workload_open(Workload *workload, const Spec *spec, Error *error) {
    *workload = (Workload){.spec = *spec};
    if (!spec_layer_shape(spec, &workload->layer))
        return FAIL(error, "rank %d has no part of this layer", spec->rank);
    workload->generator = ARENA_NEW(&workload->arena, Generator, 1);
    if (!workload->generator)
        return FAIL_NO_MEMORY(error);
    if (*spec->checkpoint && !open_checkpoint(workload, error)) {
        workload_close(workload);
        return false;
    }
    generator_init(workload->generator, &workload->layer, spec->data == DATA_ALL ? DATA_NORMAL : spec->data,
                   spec->seed);
    return true;
}

void workload_close(Workload *workload) {
    checkpoint_close(workload->checkpoint);
    arena_free(&workload->arena);
    *workload = (Workload){0};
}

static bool same_options(const Spec *a, const Spec *b) {
    for (int i = 0; a->option_count == b->option_count && i < a->option_count; i++)
        if (strcmp(a->options[i].key, b->options[i].key) != 0 || strcmp(a->options[i].value, b->options[i].value) != 0)
            return false;
    return a->option_count == b->option_count;
}

bool workload_same_layer(const Spec *a, const Spec *b) {
    return a->operation == b->operation && a->sort_block == b->sort_block && a->scoring == b->scoring &&
           a->renormalize == b->renormalize && a->routed_scale == b->routed_scale &&
           a->expert_groups == b->expert_groups && a->kept_groups == b->kept_groups && a->hidden == b->hidden &&
           a->intermediate == b->intermediate && a->experts == b->experts && a->top_k == b->top_k &&
           a->shared == b->shared && a->weights == b->weights && a->activations == b->activations && a->glu == b->glu &&
           a->alpha == b->alpha && a->limit == b->limit && a->beta == b->beta && a->bias == b->bias &&
           a->weight_at == b->weight_at && a->tp == b->tp && a->ep == b->ep && a->rank == b->rank &&
           a->data == b->data && a->seed == b->seed && strcmp(a->checkpoint, b->checkpoint) == 0 &&
           a->layer == b->layer && a->dtype == b->dtype && a->smooth == b->smooth && a->gate_cap == b->gate_cap &&
           a->up_cap == b->up_cap && same_options(a, b);
}

int workload_call_tokens(const Spec *spec, int call) {
    return call < spec->call_count ? spec->calls[call] : spec->tokens;
}

/* Each call starts at another place in the pool, so that a result left over from the one before is wrong in every row.
 * With the default calls, the first has every token of the second. */
static int token_index(const Spec *spec, CallChoice choice, int token) {
    int call = choice.call;
    int pool = spec->tokens + POOL_SPARE_TOKENS;
    for (int earlier = 0; earlier < spec->call_count; earlier++)
        pool = MAX(pool, spec->calls[earlier]);
    int start = call < spec->call_count || call == 0 ? call : call + spec->tokens % 7;
    return (start + choice.further + token) % MIN(pool, POOL_CAPACITY);
}

static int real_tokens(const Spec *spec, int tokens) {
    return MIN(tokens, MAX(1, tokens - spec->nan_rows));
}

static void fill_batch(const Workload *workload, CallChoice choice, Batch *batch, double *scratch) {
    const Spec *spec = &workload->spec;
    size_t width = layer_input_width(&workload->layer), top_k = (size_t)spec->top_k;
    int real = real_tokens(spec, batch->tokens), rows = layer_input_rows(&workload->layer);
#pragma omp parallel for if (batch->tokens > 64)
    for (int token = 0; token < batch->tokens; token++) {
        int index = token_index(spec, choice, token);
        route_token(workload->generator, spec->routing, index, batch->ids + token * top_k,
                    batch->weights + token * top_k);
        if (!spec_key_matters(spec, KEY_TOP_K))
            batch->weights[token] = 1;
        for (int row = 0; token < real && row < rows; row++)
            generate_token(workload->generator, index * rows + row, scratch + omp_get_thread_num() * width,
                           batch->x + token * width + row * (width / rows));
    }
    avoid_scaled_ties(&workload->layer, batch->x, real * rows);
    for (size_t i = real * width; i < batch->tokens * width; i++)
        batch->x[i] = spec->dtype == ELEMENT_BF16 ? BF16_NAN : FP16_NAN;
    if (spec->nan_rows_zeroed)
        memset(batch->weights + real * top_k, 0, (batch->tokens - real) * top_k * sizeof *batch->weights);
    if (spec->routing == ROUTING_EDGES)
        route_to_tile_edges(workload->generator, spec->call_count - choice.call + choice.further, batch);
}

static int32_t shifted(const Layer *layer, int32_t id, int shift) {
    int routed = layer->global_experts - layer->shared;
    return id < 0 || id >= routed ? id : (id + shift) % routed;
}

/* 0 if no token would reach the rank, 1 if those that do would go where they went before, and else 2. */
static int rate_shift(const Workload *workload, const Batch *batch, const Batch *previous, int shift) {
    const Layer *layer = &workload->layer;
    bool reaches = false, differs = !previous || previous->tokens != batch->tokens;
    int routes = MIN(real_tokens(&workload->spec, batch->tokens), SHIFT_SAMPLE_TOKENS) * layer->top_k;
    for (int route = 0; route < routes; route++) {
        int expert = layer_local_expert(layer, shifted(layer, batch->ids[route], shift));
        reaches |= expert >= 0;
        differs = differs || expert != layer_local_expert(layer, previous->ids[route]);
    }
    return reaches ? 1 + differs : 0;
}

/* Returns whether the experts had to be shifted. */
static bool aim_at_rank(const Workload *workload, Batch *batch, const Batch *previous) {
    const Layer *layer = &workload->layer;
    int best = 0, best_rating = 0;
    for (int shift = 0; shift < layer->global_experts && best_rating < 2; shift++) {
        int rating = rate_shift(workload, batch, previous, shift);
        best = rating > best_rating ? shift : best;
        best_rating = MAX(rating, best_rating);
    }
    for (int route = 0; best && route < batch->tokens * layer->top_k; route++)
        batch->ids[route] = shifted(layer, batch->ids[route], best);
    return best > 0;
}

bool workload_draw(const Workload *workload, CallChoice choice, bool by_logits, DrawnBatch *drawn, Arena *arena,
                   Error *error) {
    const Spec *spec = &workload->spec;
    int tokens = workload_call_tokens(spec, choice.call);
    *drawn = (DrawnBatch){.pool_index = ARENA_NEW(arena, int, tokens),
                          .router_logits = by_logits ? ARENA_NEW(arena, float, (size_t)tokens * spec->experts) : NULL};
    Batch *batch = &drawn->batch;
    double *scratch = ARENA_NEW(arena, double, omp_get_max_threads() * layer_input_width(&workload->layer));
    if (!batch_allocate(batch, &workload->layer, tokens, arena, error))
        return false;
    if (arena->failed)
        return FAIL_NO_MEMORY(error);
    fill_batch(workload, choice, batch, scratch);
    bool is_shifted = choice.further && aim_at_rank(workload, batch, choice.previous);
    batch->weight_error = by_logits ? SOFTMAX_ERROR : 0;
    for (size_t token = 0; token < (size_t)tokens; token++) {
        int index = token_index(spec, choice, (int)token);
        drawn->pool_index[token] = (int)token < real_tokens(spec, tokens) ? index : -1;
        if (by_logits)
            route_by_logits(workload->generator, index, batch->ids + token * spec->top_k,
                            batch->weights + token * spec->top_k, drawn->router_logits + token * spec->experts);
        for (int expert = 0; by_logits && drawn->pool_index[token] < 0 && expert < spec->experts; expert++)
            drawn->router_logits[token * spec->experts + expert] = padding_logit(tokens - (int)token + choice.call);
    }
    if (is_shifted || spec->routing == ROUTING_EDGES || format_ties_tokens(spec->activations))
        drawn->pool_index = NULL;
    return true;
}

bool workload_batch(const Workload *workload, int call, Batch *batch, float **router_logits, Arena *arena,
                    Error *error) {
    DrawnBatch drawn;
    if (!workload_draw(workload, (CallChoice){.call = call}, router_logits, &drawn, arena, error))
        return false;
    *batch = drawn.batch;
    if (router_logits)
        *router_logits = drawn.router_logits;
    return true;
}
