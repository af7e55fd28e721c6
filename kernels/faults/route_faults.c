/* Faults in sorting and indexing, which lose routes or send them to the wrong expert. A route is one (token, slot). */
#include "kernels/faults/classes.h"
#include "kernels/faults/scene.h"

typedef struct {
    size_t index; /* token · top_k + slot */
    int32_t id;   /* global */
    int expert;   /* within the rank, or -1 */
    int position; /* among that expert's routes, in the order of their tokens */
} Route;

static size_t route_count(const FaultCall *call) {
    return (size_t)call->batch->tokens * call->layer->top_k;
}

/* Sends each route to the expert that `choose` returns; -1 loses it. */
static bool reroute(Scene *scene, int (*choose)(Scene *scene, Route route)) {
    const FaultCall *call = scene->call;
    int32_t *ids = scene_edit_ids(scene);
    int *seen = ARENA_NEW(&scene->arena, int, call->layer->experts);
    for (size_t index = 0; !scene->arena.failed && index < route_count(call); index++) {
        int expert = call->local_ids[index];
        ids[index] = choose(scene, (Route){index, call->batch->ids[index], expert, expert < 0 ? 0 : seen[expert]++});
    }
    return !scene->arena.failed;
}

/* For each half of a sorted block, the expert that computes it. */
typedef struct {
    int *first_half; /* [experts] */
    int *experts;
} Halves;

static int expert_of_half(Scene *scene, Route route) {
    const Halves *halves = scene->notes;
    int half_rows = fault_knob(&scene->fault, KNOB_TILE) / 2;
    return route.expert < 0 ? -1 : halves->experts[halves->first_half[route.expert] + route.position / half_rows];
}

static bool index_by_half_blocks(Scene *scene) {
    const FaultCall *call = scene->call;
    int tile = fault_knob(&scene->fault, KNOB_TILE), experts = call->layer->experts, blocks = 0;
    size_t most_blocks = route_count(call) / tile + experts;
    int *owners = ARENA_NEW(&scene->arena, int, most_blocks);
    Halves halves = {ARENA_NEW(&scene->arena, int, experts), ARENA_NEW(&scene->arena, int, 2 * most_blocks)};
    scene->notes = arena_copy(&scene->arena, &halves, sizeof halves);
    if (scene->arena.failed)
        return false;
    for (int expert = 0; expert < experts; expert++) {
        halves.first_half[expert] = 2 * blocks;
        for (int row = 0; row < call->expert_tokens[expert]; row += tile)
            owners[blocks++] = expert;
    }
    /* Past the table's end lies -1, which skips the block. */
    for (int half = 0; half < 2 * blocks; half++)
        halves.experts[half] =
            half < blocks ? scene_add_expert(scene, (ExpertPair){owners[half / 2], owners[half]}) : -1;
    return reroute(scene, expert_of_half);
}

/* With fewer, no block gets another's expert, and the fault only loses routes. */
static bool has_three_experts(const Fault *fault, const FaultCall *call) {
    (void)fault;
    int used = 0;
    for (int expert = 0; expert < call->layer->experts; expert++)
        used += call->expert_tokens[expert] > 0;
    return used >= 3;
}

const FaultClass BLOCK_M_MISMATCH = {
    .name = "block-m-mismatch",
    .description = "above 64 tokens the sort makes blocks of 128 rows, but GEMM 2 looks up an expert every 64",
    .explanation = "the sort makes blocks of {tile} rows, but GEMM 2 looks up an expert for every half block",
    .example = "tokens=65",
    .traits = TRAIT_ROUTES_ONLY,
    .min_tokens = 65,
    .settings = {{KNOB_TILE, TRY(128, 64, 32)}},
    .applies = has_one_weight_format,
    .is_telling = has_three_experts,
    .prepare = index_by_half_blocks,
};

static int first_half_of_tile(Scene *scene, Route route) {
    int tile = fault_knob(&scene->fault, KNOB_TILE);
    return route.position % tile < tile / 2 ? route.expert : -1;
}

static bool drop_tile_rows(Scene *scene) {
    return reroute(scene, first_half_of_tile);
}

const FaultClass TILE_ROWS_DROPPED = {
    .name = "tile-rows-dropped",
    .description = "rows 64 to 127 of each tile of an expert's tokens are skipped",
    .explanation = "the second half of each tile of {tile} of an expert's tokens is skipped",
    .example = "tokens=65,routing=single",
    .traits = TRAIT_ROUTES_ONLY,
    .settings = {{KNOB_TILE, TRY(128, 64, 256, 32, 16)}},
    .prepare = drop_tile_rows,
};

static int below_cap(Scene *scene, Route route) {
    const Layer *layer = scene->call->layer;
    if (fault_knob(&scene->fault, KNOB_SHARED))
        return route.id < layer->global_experts - layer->shared ? route.expert : -1;
    return route.expert < fault_knob(&scene->fault, KNOB_CAP) ? route.expert : -1;
}

static bool cap_experts(Scene *scene) {
    return reroute(scene, below_cap);
}

static bool passes_cap(const Fault *fault, const FaultCall *call) {
    return fault_knob(fault, KNOB_SHARED) ? call->layer->shared : call->layer->experts > fault_knob(fault, KNOB_CAP);
}

static void explain_cap(const Fault *fault, const FaultCall *call, Text *text) {
    (void)call;
    if (fault_knob(fault, KNOB_SHARED))
        text_printf(text, "the sort discards the shared experts");
    else
        text_printf(text, "the sort discards experts from %d on", fault_knob(fault, KNOB_CAP));
}

const FaultClass EXPERT_CAP = {
    .name = "expert-cap",
    .description = "the sort discards experts from 512 on, or the shared ones",
    .example = "intermediate=32,experts=640",
    .traits = TRAIT_ROUTES_ONLY,
    .settings = {{KNOB_CAP, TRY(512, 256, 1024, 128, 64)}, {KNOB_SHARED, TRY(0, 1)}},
    .applies = passes_cap,
    .prepare = cap_experts,
    .explain = explain_cap,
};

/* A route whose index wraps recomputes an earlier one, and its own result is never added. */
static int within_16_bits(Scene *scene, Route route) {
    (void)scene;
    return route.index <= UINT16_MAX ? route.expert : -1;
}

static bool wrap_index(Scene *scene) {
    return reroute(scene, within_16_bits);
}

static bool index_wraps(const Fault *fault, const FaultCall *call) {
    (void)fault;
    return route_count(call) > UINT16_MAX + 1;
}

const FaultClass INDEX_WRAP_16 = {
    .name = "index-wrap-16",
    .description = "a route's index is kept in 16 bits, so routes from 65,536 on are lost",
    .example = "hidden=32,intermediate=32,top_k=4,tokens=16400,calls=none,repeats=1",
    .traits = TRAIT_ROUTES_ONLY,
    .applies = index_wraps,
    .prepare = wrap_index,
};

static bool row_offset_fits(const Fault *fault, const Layer *layer, size_t route) {
    return (uint64_t)route * layer->hidden >> fault_knob(fault, KNOB_BITS) == 0;
}

static int within_offset(Scene *scene, Route route) {
    return row_offset_fits(&scene->fault, &scene->layer, route.index) ? route.expert : -1;
}

static bool wrap_offset(Scene *scene) {
    return reroute(scene, within_offset);
}

static bool offset_wraps(const Fault *fault, const FaultCall *call) {
    return !row_offset_fits(fault, call->layer, route_count(call) - 1);
}

const FaultClass OFFSET_WRAP_32 = {
    .name = "offset-wrap-32",
    .description = "offsets into the [tokens, top_k, hidden] buffer are 32 bits wide, so its last rows are lost",
    .explanation = "routes whose offset in a [tokens, top_k, hidden] buffer reaches 2^{bits} elements are lost",
    .example = "hidden=1024,intermediate=32,experts=128,top_k=64,ep=64,rank=63,tokens=32800,calls=none,repeats=1",
    .traits = TRAIT_ROUTES_ONLY,
    .settings = {{KNOB_BITS, TRY(31, 30, 32, 29)}},
    .applies = offset_wraps,
    .prepare = wrap_offset,
};

/* The unwritten offset holds 0xFFFFFFFF, so the next expert starts past its own end. */
static int unless_after_empty(Scene *scene, Route route) {
    return route.expert > 0 && !scene->call->expert_tokens[route.expert - 1] ? -1 : route.expert;
}

static bool start_at_stale_offset(Scene *scene) {
    return reroute(scene, unless_after_empty);
}

/* In a sparse batch, a lost expert often follows an empty one by chance. */
static bool has_several_gaps(const Fault *fault, const FaultCall *call) {
    (void)fault;
    int lost = 0, kept = 0;
    for (int expert = 0; expert < call->layer->experts; expert++)
        if (call->expert_tokens[expert])
            ++*(expert && !call->expert_tokens[expert - 1] ? &lost : &kept);
    return lost >= 2 && kept >= 2;
}

const FaultClass EMPTY_EXPERT_STALE = {
    .name = "empty-expert-stale",
    .description = "the sort leaves an empty expert's end offset unwritten, so the next expert computes nothing",
    .example = "experts=32",
    .traits = TRAIT_ROUTES_ONLY,
    .is_telling = has_several_gaps,
    .prepare = start_at_stale_offset,
};

static int confused_expert(Scene *scene, Route route) {
    int experts = scene->call->layer->experts;
    int index = fault_knob(&scene->fault, KNOB_MASK) ? route.expert >= 0 : route.id;
    return route.id >= 0 && index < experts ? index : -1;
}

static bool confuse_map(Scene *scene) {
    return reroute(scene, confused_expert);
}

static bool is_expert_parallel(const Fault *fault, const FaultCall *call) {
    (void)fault;
    return call->layer->ep > 1;
}

static void explain_map(const Fault *fault, const FaultCall *call, Text *text) {
    (void)call;
    text_printf(text, "%s is used as the index of the rank's weights",
                fault_knob(fault, KNOB_MASK) ? "the 0/1 mask of local experts" : "the global expert id");
}

const FaultClass EP_MAP_CONFUSION = {
    .name = "ep-map-confusion",
    .description = "the global expert id, or a 0/1 mask, is used as the local index",
    .example = "experts=8,ep=2,rank=1",
    .traits = TRAIT_ROUTES_ONLY,
    .settings = {{KNOB_MASK, TRY(0, 1)}},
    .applies = is_expert_parallel,
    .prepare = confuse_map,
    .explain = explain_map,
};

static bool starts_elsewhere(const Fault *fault, const FaultCall *call, int token) {
    (void)fault;
    return call->local_ids[(size_t)token * call->layer->top_k] < 0;
}

static int unless_starts_elsewhere(Scene *scene, Route route) {
    return starts_elsewhere(&scene->fault, scene->call, (int)(route.index / scene->layer.top_k)) ? -1 : route.expert;
}

static bool lose_later_routes(Scene *scene) {
    return reroute(scene, unless_starts_elsewhere);
}

const FaultClass EP_ROUTES_LOST = {
    .name = "ep-routes-lost",
    .description = "under EP, a token whose first expert is on another rank loses its routes to this one",
    .example = "experts=8,top_k=4,ep=2,rank=1",
    .traits = TRAIT_ROUTES_ONLY,
    .applies = is_expert_parallel,
    .strikes = starts_elsewhere,
    .prepare = lose_later_routes,
};

static int last_if_negative(Scene *scene, Route route) {
    return route.id < 0 ? scene->call->layer->experts - 1 : route.expert;
}

static bool unmask_negative_ids(Scene *scene) {
    return reroute(scene, last_if_negative);
}

const FaultClass NEGATIVE_ID_UNMASKED = {
    .name = "negative-id-unmasked",
    .description = "id -1 is taken for the last expert",
    .example = "routing=masked",
    .traits = TRAIT_ROUTES_ONLY,
    .prepare = unmask_negative_ids,
};

static int unless_repeated(Scene *scene, Route route) {
    for (size_t earlier = route.index - route.index % scene->layer.top_k; route.expert >= 0 && earlier < route.index;
         earlier++)
        if (scene->call->local_ids[earlier] == route.expert)
            return -1;
    return route.expert;
}

static bool lose_duplicates(Scene *scene) {
    return reroute(scene, unless_repeated);
}

const FaultClass DUPLICATE_ID_LOST = {
    .name = "duplicate-id-lost",
    .description = "the sort records only the first of a token's routes to one expert",
    .example = "routing=repeated",
    .traits = TRAIT_ROUTES_ONLY,
    .prepare = lose_duplicates,
};
