#include "harness/selection/row_groups.h"

#include "cases/workload.h"
#include "reports/store/key_index.h"

#include <inttypes.h>

static Spec as_grouped(Spec spec, bool whole_cases) {
    if (whole_cases) {
        spec.data = DATA_NORMAL;
        spec.rank = 0;
    }
    return spec;
}

/* Rows that differ in these cannot share a layer, which leaves few pairs to compare. */
static size_t first_alike(KeyIndex *index, const Spec *spec, size_t row) {
    char key[128];
    snprintf(key, sizeof key, "%d %d %d %s %d %d %d %" PRIu64, spec->hidden, spec->intermediate, spec->experts,
             spec->weights->name, spec->tp, spec->ep, spec->rank, spec->seed);
    return key_index_add(index, key, row);
}

bool group_rows(const SpecList *rows, bool whole_cases, size_t *groups, size_t *group_count, Error *error) {
    Arena arena = {0};
    KeyIndex index = {0};
    size_t *next_alike = ARENA_NEW(&arena, size_t, rows->count); /* chains the first rows of groups; 0 ends it */
    *group_count = 0;
    for (size_t row = 0; next_alike && row < rows->count; row++) {
        Spec spec = as_grouped(rows->specs[row], whole_cases);
        size_t leader = first_alike(&index, &spec, row);
        while (leader < row) {
            Spec other = as_grouped(rows->specs[leader], whole_cases);
            if (workload_same_layer(&spec, &other))
                break;
            if (!next_alike[leader])
                next_alike[leader] = row;
            leader = next_alike[leader];
        }
        groups[row] = leader < row ? groups[leader] : (*group_count)++;
    }
    bool ok = !arena.failed && !index.failed;
    key_index_free(&index);
    arena_free(&arena);
    return ok || FAIL_NO_MEMORY(error);
}

bool order_rows_by_layer(SpecList *rows, Error *error) {
    Arena arena = {0};
    size_t *groups = ARENA_NEW(&arena, size_t, rows->count), *starts = ARENA_NEW(&arena, size_t, rows->count + 1);
    const Spec *unordered = arena_copy(&arena, rows->specs, rows->count * sizeof(Spec));
    size_t group_count = 0;
    bool ok = (!arena.failed || FAIL_NO_MEMORY(error)) && group_rows(rows, false, groups, &group_count, error);
    for (size_t row = 0; ok && row < rows->count; row++)
        starts[groups[row] + 1]++;
    for (size_t group = 1; ok && group < group_count; group++)
        starts[group] += starts[group - 1];
    for (size_t row = 0; ok && row < rows->count; row++)
        rows->specs[starts[groups[row]]++] = unordered[row];
    arena_free(&arena);
    return ok;
}
