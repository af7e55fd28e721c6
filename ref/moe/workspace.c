#include "ref/moe/workspace.h"

#include "base/numeric.h"
#include "ref/machine/dense_array.h"

Intervals intervals_allocate(size_t count, Arena *arena) {
    return (Intervals){dense_array(arena, count, sizeof(double)), dense_array(arena, count, sizeof(float)),
                       dense_array(arena, count, sizeof(float))};
}

void intervals_hint(Intervals values, size_t count, void (*hint)(void *start, size_t bytes)) {
    hint(values.nominal, count * sizeof *values.nominal);
    hint(values.lo, count * sizeof *values.lo);
    hint(values.hi, count * sizeof *values.hi);
}

size_t workspace_route_bytes(const Layer *layer) {
    return layer->hidden * sizeof(double) + (size_t)layer->intermediate * INTERVAL_BYTES +
           layer_longest_row(layer) * (sizeof(Straddle) + sizeof(Multiple) + SPLIT_BYTES_PER_VALUE);
}

Workspace workspace_allocate(const Layer *layer, size_t routes, Arena *arena) {
    size_t longest = (size_t)layer_longest_row(layer);
    return (Workspace){ARENA_NEW(arena, Operand, routes),
                       ARENA_SCRATCH(arena, Straddle, routes * longest),
                       ARENA_SCRATCH(arena, Multiple, routes * straddles_room(longest)),
                       ARENA_NEW(arena, float, CEIL_DIV(longest, MX_BLOCK) * routes),
                       split_allocate(routes, (int)longest, arena),
                       dense_array(arena, routes * layer->hidden, sizeof(double)),
                       intervals_allocate(routes * layer->intermediate, arena)};
}

Workspace workspace_from(const Workspace *space, const Layer *layer, size_t route) {
    size_t longest = (size_t)layer_longest_row(layer);
    return (Workspace){space->operands + route,
                       space->straddles + route * longest,
                       space->multiples + route * straddles_room(longest),
                       space->scale_errors + route * CEIL_DIV(longest, MX_BLOCK),
                       split_at(space->splits, route),
                       space->x_values + route * layer->hidden,
                       intervals_at(space->mid, route * layer->intermediate)};
}
