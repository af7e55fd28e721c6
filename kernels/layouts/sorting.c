#include "kernels/layouts/sorting.h"

#include "base/numeric.h"

size_t sorting_entry_count(SortingShape shape) {
    return shape.tokens * shape.top_k + shape.experts * shape.block - shape.top_k;
}

size_t sorting_block_count(SortingShape shape) {
    return CEIL_DIV(sorting_entry_count(shape), shape.block);
}

static bool check_shape(SortingShape shape, Error *error) {
    if (shape.tokens >> SORTING_SLOT_SHIFT || shape.top_k > SORTING_MAX_TOP_K || sorting_entry_count(shape) > INT32_MAX)
        return FAIL(error, "%zu tokens with %zu of %zu experts each, in blocks of %zu, do not fit 32-bit entries",
                    shape.tokens, shape.top_k, shape.experts, shape.block);
    return true;
}

static int32_t pack_entry(size_t slot, size_t token) {
    return (int32_t)(slot << SORTING_SLOT_SHIFT | token);
}

bool sorting_apply(SortingShape shape, const int32_t *ids, Sorting *sorting, Error *error) {
    if (!check_shape(shape, error))
        return false;
    size_t capacity = sorting_entry_count(shape), used = 0;
    for (size_t i = 0; i < capacity; i++)
        sorting->entries[i] = pack_entry(shape.top_k, shape.tokens);
    for (size_t i = 0; i < sorting_block_count(shape); i++)
        sorting->block_experts[i] = -1;

    int32_t local = 0;
    for (size_t expert = 0; expert < shape.experts; expert++) {
        if (shape.present && !shape.present[expert])
            continue;
        for (size_t i = 0; i < shape.tokens * shape.top_k; i++) {
            if (ids[i] != (int32_t)expert)
                continue;
            if (ROUND_UP(used + 1, shape.block) > capacity)
                return FAIL(error, "the sorted ids outgrow upstream's %zu entries: top_k exceeds the experts",
                            capacity);
            sorting->block_experts[used / shape.block] = local;
            sorting->entries[used++] = pack_entry(i % shape.top_k, i / shape.top_k);
        }
        used = ROUND_UP(used, shape.block);
        local++;
    }
    sorting->used = (int32_t)used;
    return true;
}

/* The id of the present expert with this number, or -1. */
static int32_t global_expert(SortingShape shape, int32_t local) {
    for (size_t expert = 0; local >= 0 && expert < shape.experts; expert++)
        if ((!shape.present || shape.present[expert]) && local-- == 0)
            return (int32_t)expert;
    return -1;
}

bool sorting_invert(SortingShape shape, const Sorting *sorting, int32_t *ids, Error *error) {
    if (!check_shape(shape, error))
        return false;
    if (sorting->used < 0 || (size_t)sorting->used > sorting_entry_count(shape))
        return FAIL(error, "%d entries are said to be in use, of %zu", sorting->used, sorting_entry_count(shape));
    for (size_t i = 0; i < shape.tokens * shape.top_k; i++)
        ids[i] = -1;
    for (size_t i = 0; i < (size_t)sorting->used; i++) {
        if (sorting->entries[i] == pack_entry(shape.top_k, shape.tokens))
            continue;
        uint32_t entry = (uint32_t)sorting->entries[i];
        size_t slot = entry >> SORTING_SLOT_SHIFT, token = entry % (1U << SORTING_SLOT_SHIFT);
        int32_t local = sorting->block_experts[i / shape.block], expert = global_expert(shape, local);
        if (slot >= shape.top_k || token >= shape.tokens || expert < 0)
            return FAIL(error, "entry %zu is out of range: token %zu, slot %zu, expert %d", i, token, slot, local);
        ids[token * shape.top_k + slot] = expert;
    }
    return true;
}
