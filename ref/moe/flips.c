#include "ref/moe/flips.h"

#include "base/numeric.h"

#include <stdlib.h>

/* Whether its least or its greatest value occurs twice, as at a clamp. */
static bool row_is_saturated(const double *values, int count) {
    double least = 0, most = 0;
    int at_least = 0, at_most = 0;
    for (int i = 0; i < count; i++) {
        least = lesser(least, values[i]);
        most = greater(most, values[i]);
    }
    for (int i = 0; i < count; i++) {
        at_least += values[i] == least && least < 0;
        at_most += values[i] == most && most > 0;
    }
    return at_least > 1 || at_most > 1;
}

/* A channel before it was quantised. */
typedef struct {
    double value, radius;
    bool may_be_clamped;
} Unquantised;

/* Roundings to 16 bits are independent, so an interval that they made is six deviations to each side, and a channel
 * goes a step over as seldom as that implies: on average, or more often if it lies near the step. Any other error may
 * be all that is allowed, and so may that of values at the clamp, which are equal and all fall the same way. */
static double channel_deviation(const Layer *layer, const Operand *mid, Straddle straddle, double value,
                                Unquantised before) {
    double radius = straddle.radius * mid->unit;
    if (before.may_be_clamped && fabs(value) > mid->max / 3)
        return radius + fabsf(straddle.shift) * mid->unit;
    if (!mid->recipe->class && (mid->recipe->split_k < 2 || mid->recipe->bits < 24))
        return radius;
    Grid grid = grid_of(layer->activations->code, TIES_EVEN);
    double scale = greater(mid->max / grid.max, mid->scale == 1 ? 0 : mid->scale);
    double step = lesser(2 * radius, (fabs(value) + 2 * radius) * grid.relative_step + scale * grid_step(grid, 0));
    double distance = greater(0, step / 2 - fabs(before.value - value)) / (before.radius / 6);
    double chance = distance < 6 ? exp(-distance * distance / 2) / 2 : 0;
    return sqrt(radius * radius / 36 + step * greater(0.8 * radius / 6, chance * step));
}

static void keep_group(const Pass *pass, Group group, const Workspace *space, void *context) {
    const Layer *layer = pass->layer;
    size_t length = (size_t)layer->intermediate;
    for (int i = 0; i < group.count; i++) {
        const Route *route = &pass->routes[group.first + i];
        KeptRoute *kept = (KeptRoute *)context + (size_t)route->row * layer->top_k + route->slot;
        Workspace own = workspace_from(space, layer, i);
        bool saturated = row_is_saturated(own.mid.nominal, layer->intermediate);
        for (size_t k = 0; k < length; k++) {
            kept->values[k] = own.mid.nominal[k];
            kept->deviations[k] = (own.mid.hi[k] - own.mid.lo[k]) / 2;
        }
        pass_quantize_mid(pass, route, own);
        Operand mid = *own.operands, room = kept->operand;
        for (int k = 0; k < mid.straddle_count; k++) { /* channels ascend, so none is read after it is overwritten */
            int channel = mid.straddles[k].channel;
            Unquantised before = {kept->values[channel], kept->deviations[channel], saturated};
            kept->deviations[k] =
                (float)(channel_deviation(layer, &mid, mid.straddles[k], own.mid.nominal[channel], before) / mid.unit);
        }
        memcpy(kept->values, own.mid.nominal, length * sizeof *kept->values);
        mid.straddles = memcpy(room.straddles, mid.straddles, mid.straddle_count * sizeof *mid.straddles);
        mid.scale_errors = memcpy(room.scale_errors, mid.scale_errors, mid.scale_count * sizeof *mid.scale_errors);
        mid.recipe = room.recipe;
        kept->route = *route;
        kept->operand = mid;
    }
}

bool routes_keep(const Layer *layer, Selection selection, const Recipe *recipe, KeptRoute **kept, Arena *arena,
                 Error *error) {
    int count = selection.count * layer->top_k, length = layer->intermediate;
    *kept = ARENA_NEW(arena, KeptRoute, count);
    for (int i = 0; *kept && i < count; i++) {
        size_t token = (size_t)selection_token(selection, i / layer->top_k);
        if (layer_local_expert(layer, selection.batch->ids[token * layer->top_k + i % layer->top_k]) >= 0)
            (*kept)[i] = (KeptRoute){.operand = {.recipe = recipe,
                                                 .straddles = ARENA_NEW(arena, Straddle, length),
                                                 .scale_errors = ARENA_NEW(arena, float, CEIL_DIV(length, MX_BLOCK))},
                                     .values = ARENA_NEW(arena, double, length),
                                     .deviations = ARENA_NEW(arena, float, length)};
    }
    Pass pass;
    if (arena->failed)
        return FAIL_NO_MEMORY(error);
    if (!pass_open(&pass, layer, selection, recipe, 1, error))
        return false;
    for (int first = 0; first < selection.count; first += pass.chunk_rows)
        pass_run_to_glu(&pass, first, MIN(pass.chunk_rows, selection.count - first), keep_group, *kept);
    pass_close(&pass);
    return true;
}

/* A run of channels that moves as one: by `deviation` itself if it is one channel, else by that share of each value. */
typedef struct {
    int slot, channel, channels;
    double deviation, size;
    int direction; /* or -1 if it is among the rest */
} Move;

static int list_moves(const Layer *layer, const KeptRoute *routes, Move *moves) {
    int count = 0;
    for (int slot = 0; slot < layer->top_k; slot++) {
        const KeptRoute *route = &routes[slot];
        const Operand *mid = &route->operand;
        double weight = route->values ? route_output_weight(layer, &route->route) : 0;
        for (int i = 0; weight && i < mid->straddle_count; i++) {
            double deviation = weight * route->deviations[i] * mid->unit;
            moves[count++] = (Move){slot, mid->straddles[i].channel, 1, deviation, fabs(deviation), -1};
        }
        /* Codes make up for most of a scale's error. */
        for (int i = 0; weight && i < mid->scale_count; i++) {
            int first = i * mid->scale_block;
            moves[count++] = (Move){slot,
                                    first,
                                    MIN(mid->scale_block, layer->intermediate - first),
                                    weight * mid->scale_errors[i] / (mid->recipe->class ? 10 : 3),
                                    INFINITY,
                                    -1};
        }
        if (weight && mid->recipe->class) /* the routing weight, rounded */
            moves[count++] =
                (Move){slot, 0, layer->intermediate, weight * half_of(layer->dtype).relative_step / 4, INFINITY, -1};
    }
    return count;
}

static int largest_first(const void *left, const void *right) {
    const Move *a = *(Move *const *)left, *b = *(Move *const *)right;
    return a->size != b->size ? (a->size < b->size ? 1 : -1) : (a > b) - (a < b);
}

static double dot(const double *a, const double *b, int count) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

/* `weights` is row `column` of the route's W2, and the moves are the route's. */
static void add_column(const Layer *layer, const KeptRoute *route, const Move *move, const Move *end,
                       const double *weights, int column, const Flips *flips) {
    size_t hidden = (size_t)layer->hidden;
    flips->contributions[route->route.slot * hidden + column] =
        route_output_weight(layer, &route->route) * dot(weights, route->values, layer->intermediate);
    for (; move < end; move++) {
        const double *along = weights + move->channel;
        bool is_run = isinf(move->size);
        double moved = move->deviation * (is_run ? dot(along, route->values + move->channel, move->channels) : *along);
        if (move->direction >= 0)
            flips->directions[move->direction * hidden + column] = moved;
        else
            flips->rest[column] += moved * moved;
    }
}

Flips flips_list(const Layer *layer, const KeptRoute *routes, int most, Arena *arena) {
    size_t hidden = (size_t)layer->hidden, length = (size_t)layer->intermediate;
    size_t room = layer->top_k * (length + CEIL_DIV(length, MX_BLOCK) + 1);
    Move *moves = ARENA_NEW(arena, Move, room), **by_size = ARENA_NEW(arena, Move *, room);
    double *weights = ARENA_NEW(arena, double, LANES *length);
    ProductScratch scratch = product_scratch(layer, 1, arena);
    Flips flips = {0, ARENA_NEW(arena, double, most *hidden), ARENA_NEW(arena, double, hidden),
                   ARENA_NEW(arena, double, layer->top_k *hidden)};
    if (arena->failed)
        return flips;
    int count = list_moves(layer, routes, moves);
    for (int i = 0; i < count; i++)
        by_size[i] = &moves[i];
    qsort(by_size, (size_t)count, sizeof(Move *), largest_first);
    for (; flips.count < MIN(most, count); flips.count++)
        by_size[flips.count]->direction = flips.count;

    const Move *first = moves, *end = moves;
    for (int slot = 0; slot < layer->top_k; slot++, first = end) {
        while (end < moves + count && end->slot == slot)
            end++;
        for (int row = 0; routes[slot].values && row < layer->hidden; row += LANES) {
            product_load_tile(&scratch, layer, layer_rows(layer, routes[slot].route.expert, MATRIX_DOWN, row, LANES));
            summarize_rows(&scratch.tile, false, scratch.summaries);
            dequantize_slice(&scratch.tile, (TileSlice){0, scratch.tile.rows, 0, layer->intermediate}, weights,
                             scratch.summaries);
            for (int i = 0; i < scratch.tile.rows; i++)
                add_column(layer, &routes[slot], first, end, weights + i * length, row + i, &flips);
        }
    }
    return flips;
}
