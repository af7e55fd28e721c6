#include "harness/selection/shard.h"

#include "base/numeric.h"
#include "base/parse.h"
#include "cases/workload.h"
#include "harness/selection/row_groups.h"
#include "reports/store/run_folder.h"

#include <stdlib.h>
#include <string.h>

/* Making or dequantising a weight takes about as long as multiplying it by this many tokens. */
enum { TOKENS_PER_WEIGHT = 32 };

bool shard_parse(Shard *shard, const char *text, Error *error) {
    char number[32];
    size_t length = strcspn(text, "/");
    snprintf(number, sizeof number, "%.*s", (int)length, text);
    bool ok = text[length] && length < sizeof number &&
              parse_int(text + length + 1, NUMBERS_POINT, 1, RUN_MAX_SHARDS, &shard->count, error) &&
              parse_int(number, NUMBERS_POINT, 1, shard->count, &shard->number, error);
    return ok || FAIL(error, "--shard is '%.100s'; expected I/N with I from 1 to N, such as 1/4", text);
}

static double row_cost(const Spec *spec, bool loads_layer) {
    double tokens = (double)spec->tokens * spec->repeats;
    for (int call = 0; call < spec->call_count; call++)
        tokens += spec->calls[call];
    Layer layer;
    if (spec->reduce != REDUCE_NONE || *spec->unsupported || !spec_layer_shape(spec, &layer))
        return tokens * spec->hidden * spec->tp;
    double products = tokens * spec->top_k / spec->ep;
    double experts_read = MIN(products, layer.experts) + (loads_layer ? layer.experts : 0);
    return 3.0 * layer.hidden * layer.intermediate * (products + TOKENS_PER_WEIGHT * experts_read);
}

typedef struct {
    size_t group;
    double cost;
} Piece;

static int dearest_first(const void *left, const void *right) {
    const Piece *a = left, *b = right;
    if (a->cost != b->cost)
        return a->cost > b->cost ? -1 : 1;
    return (a->group > b->group) - (a->group < b->group);
}

/* Each piece in turn, the dearest first, goes to the shard that has least so far. `loads` starts as zeros. */
static void assign(Piece *pieces, size_t count, double *loads, size_t shards, size_t *owners) {
    qsort(pieces, count, sizeof *pieces, dearest_first);
    for (size_t i = 0; i < count; i++) {
        size_t lightest = 0;
        for (size_t other = 1; other < MIN(shards, count); other++)
            lightest = loads[other] < loads[lightest] ? other : lightest;
        loads[lightest] += pieces[i].cost;
        owners[pieces[i].group] = lightest;
    }
}

bool shard_keep(Shard shard, SpecList *rows, Error *error) {
    if (!shard.count)
        return true;
    Arena arena = {0};
    size_t *groups = ARENA_NEW(&arena, size_t, rows->count), *owners = ARENA_NEW(&arena, size_t, rows->count);
    Piece *pieces = ARENA_NEW(&arena, Piece, rows->count);
    double *loads = ARENA_NEW(&arena, double, rows->count);
    size_t group_count = 0, kept = 0;
    bool ok = (!arena.failed || FAIL_NO_MEMORY(error)) && group_rows(rows, true, groups, &group_count, error);
    if (ok) {
        for (size_t row = 0; row < rows->count; row++) {
            const Spec *spec = &rows->specs[row];
            pieces[groups[row]].group = groups[row];
            pieces[groups[row]].cost += row_cost(spec, !row || !workload_same_layer(spec - 1, spec));
        }
        assign(pieces, group_count, loads, (size_t)shard.count, owners);
        for (size_t row = 0; row < rows->count; row++)
            if (owners[groups[row]] == (size_t)shard.number - 1)
                rows->specs[kept++] = rows->specs[row];
        rows->count = kept;
    }
    arena_free(&arena);
    return ok;
}
