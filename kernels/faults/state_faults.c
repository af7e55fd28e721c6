/* Faults that depend on memory left by other calls or other rows, or on timing. */
#include "kernels/faults/classes.h"
#include "kernels/faults/scene.h"

#include <Random123/philox.h>

static const uint16_t *previous_row(const Scene *scene, int token) {
    const FaultCall *call = scene->call;
    return token < call->previous_tokens ? call->previous_y + (size_t)token * call->layer->hidden : NULL;
}

static bool follows_a_call(const Fault *fault, const FaultCall *call) {
    (void)fault;
    return call->previous_tokens > 0;
}

static void add_previous_output(const Scene *scene, int token, OutputRow row) {
    if (previous_row(scene, token))
        output_transform(scene, row, 1, previous_row(scene, token));
}

const FaultClass UNINIT_ACCUMULATOR = {
    .name = "uninit-accumulator",
    .description = "the combine adds into memory that still holds the previous call's output",
    .traits = TRAIT_HISTORY,
    .applies = follows_a_call,
    .finish = add_previous_output,
};

static bool follows_a_larger_call(const Fault *fault, const FaultCall *call) {
    (void)fault;
    return call->previous_tokens > call->batch->tokens;
}

static void repeat_previous_output(const Scene *scene, int token, OutputRow row) {
    const uint16_t *previous = previous_row(scene, token);
    for (int i = 0; previous && i < scene->layer.hidden; i++)
        row.y[i] = row.lo[i] = row.hi[i] = half_to_float(scene->layer.dtype, previous[i]);
}

const FaultClass STALE_WORKSPACE = {
    .name = "stale-workspace",
    .description = "ready flags survive from a larger call, so its results are returned again",
    .traits = TRAIT_HISTORY,
    .applies = follows_a_larger_call,
    .finish = repeat_previous_output,
};

static bool quantises_a_nan_row(const Fault *fault, const FaultCall *call) {
    (void)fault;
    for (int token = 0; format_is_scaled(call->layer->activations) && token < call->batch->tokens; token++)
        if (batch_is_padding(call->batch, call->layer, token))
            return true;
    return false;
}

const FaultClass NAN_ROW_LEAK = {
    .name = "nan-row-leak",
    .description = "the quantiser takes a maximum over padding rows too, and their NaN reaches every token",
    .activations = ACTIVATIONS_FP8_STATIC,
    .example = "nan_rows=1",
    .traits = TRAIT_NAN,
    .applies = quantises_a_nan_row,
    .finish = output_poison,
};

/* The tile of GEMM 2 that loses the race. Unless the fault names it, a call's serial number decides, so a run can be
 * repeated. */
typedef struct {
    int expert, first_column;
} RaceTile;

static bool find_race(const Fault *fault, const FaultCall *call, RaceTile *tile) {
    int width = fault_knob(fault, KNOB_TILE), tiles = CEIL_DIV(call->layer->hidden, width);
    *tile = (RaceTile){fault_knob(fault, KNOB_EXPERT), fault_knob(fault, KNOB_COLUMN) / width * width};
    if (tile->expert >= 0)
        return tile->expert < call->layer->experts;
    for (int candidate = 0; candidate < call->layer->experts * tiles; candidate++) {
        philox2x32_ctr_t counter = {{(uint32_t)call->serial, (uint32_t)candidate}};
        *tile = (RaceTile){candidate / tiles, candidate % tiles * width};
        if (call->expert_tokens[tile->expert] &&
            philox2x32(counter, (philox2x32_key_t){{0}}).v[0] % fault_knob(fault, KNOB_ONE_IN) == 0)
            return true;
    }
    return false;
}

static bool race_is_lost(const Fault *fault, const FaultCall *call) {
    RaceTile tile;
    const Layer *layer = call->layer;
    return layer->experts > 1 && format_is_scaled(layer->weights) && has_one_weight_format(fault, call) &&
           find_race(fault, call, &tile);
}

static bool note_race(Scene *scene) {
    RaceTile tile;
    find_race(&scene->fault, scene->call, &tile);
    return (scene->notes = arena_copy(&scene->arena, &tile, sizeof tile));
}

static void racing_scales(const Scene *scene, WeightRow at, int first, int count, float *scales) {
    const RaceTile *tile = scene->notes;
    const Layer *layer = scene->call->layer;
    right_scales(scene, at, first, count, scales);
    int last = weight_row_scales(layer->weights, layer->intermediate) - 1;
    if (at.matrix == MATRIX_DOWN && at.expert == tile->expert && at.row >= tile->first_column &&
        at.row < tile->first_column + fault_knob(&scene->fault, KNOB_TILE) && first + count > last) {
        at.expert = (at.expert + 1) % layer->experts;
        right_scales(scene, at, last, 1, &scales[last - first]);
    }
}

const FaultClass SCALE_RACE = {
    .name = "scale-race",
    .description = "one tile in 1,000 of GEMM 2 uses the next expert's scales for its last K block",
    .explanation =
        "a tile of {tile} columns of local expert {expert} used the next expert's scales for the last K block "
        "of GEMM 2",
    .example = "intermediate=64,tokens=4,repeats=1000",
    .traits = TRAIT_TRANSIENT,
    .settings = {{KNOB_TILE, TRY(128, 64, 256)},
                 {KNOB_ONE_IN, TRY(1000)},
                 {KNOB_COLUMN, TRY(0), .fitted = true},
                 {KNOB_EXPERT, TRY(-1), .fitted = true}},
    .applies = race_is_lost,
    .prepare = note_race,
    .scales = racing_scales,
};

static bool has_ragged_tile(const Fault *fault, const FaultCall *call) {
    return fault_knob(fault, KNOB_INPUT) || call->batch->tokens % fault_knob(fault, KNOB_TILE);
}

const FaultClass STRAY_WRITE = {
    .name = "stray-write",
    .description = "a ragged tile of tokens is stored past the end of the output, or the input is overwritten",
    .example = "tokens=5",
    .traits = TRAIT_NO_REPLAY,
    .settings = {{KNOB_TILE, TRY(16)}, {KNOB_INPUT, TRY(0)}},
    .applies = has_ragged_tile,
};
