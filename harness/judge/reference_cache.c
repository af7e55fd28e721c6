#include "harness/judge/reference_cache.h"

#include "cases/workload.h"

#include <stdlib.h>

/* For entries other than the one in use. */
enum { IDLE_BYTES = 96 << 20, IDLE_ENTRIES = 8 };

struct CacheEntry {
    struct CacheEntry *older;
    Recipe recipe;
    const Format *activations;
    int pool;
    int row_of_index[POOL_CAPACITY], used_rows;
    Envelope envelope; /* has room for the whole pool, but only the pages of used rows are ever touched */
    Arena arena;
};
typedef struct CacheEntry CacheEntry;

static void drop_from(CacheEntry **link) {
    while (*link) {
        CacheEntry *entry = *link;
        *link = entry->older;
        arena_free(&entry->arena);
        free(entry);
    }
}

void reference_cache_clear(ReferenceCache *cache) {
    drop_from(&cache->newest);
}

static void trim_idle(CacheEntry **link) {
    size_t bytes = 0;
    for (int count = 0; *link && count < IDLE_ENTRIES; link = &(*link)->older, count++) {
        bytes += (size_t)(*link)->used_rows * (*link)->envelope.hidden * (sizeof(double) + 2 * sizeof(float));
        if (bytes > IDLE_BYTES)
            break;
    }
    drop_from(link);
}

static CacheEntry *new_entry(const Call *call, const Recipe *recipe, Error *error) {
    CacheEntry *entry = calloc(1, sizeof *entry);
    if (!entry) {
        (void)FAIL_NO_MEMORY(error);
        return NULL;
    }
    entry->recipe = *recipe;
    entry->activations = call->layer->activations;
    entry->pool = call->pool;
    memset(entry->row_of_index, -1, sizeof entry->row_of_index);
    if (!envelope_allocate(&entry->envelope, POOL_CAPACITY, call->layer, &entry->arena, error))
        drop_from(&entry);
    return entry;
}

/* Finds or makes the entry, and moves it to the front. */
static CacheEntry *take_entry(const Call *call, Recipe recipe, Error *error) {
    recipe.repeatable = false;
    CacheEntry **link = &call->cache->newest;
    while (*link && !((*link)->pool == call->pool && (*link)->activations == call->layer->activations &&
                      recipe_equal(&(*link)->recipe, &recipe)))
        link = &(*link)->older;
    CacheEntry *entry = *link;
    if (entry)
        *link = entry->older;
    else if (!(entry = new_entry(call, &recipe, error)))
        return NULL;
    entry->older = call->cache->newest;
    call->cache->newest = entry;
    trim_idle(&entry->older);
    return entry;
}

static bool view_pool(const Call *call, const Recipe *recipe, Selection wanted, EnvelopeView *view, Error *error) {
    CacheEntry *entry = take_entry(call, *recipe, error);
    if (!entry)
        return false;
    int missing[POOL_CAPACITY], count = 0;
    for (int place = 0; place < wanted.count; place++) {
        int token = selection_token(wanted, place), index = call->pool_index[token];
        if (index >= 0 && entry->row_of_index[index] < 0) {
            entry->row_of_index[index] = entry->used_rows + count;
            missing[count++] = token;
        }
        view->rows[place] = index < 0 ? -1 : entry->row_of_index[index];
    }
    view->envelope = entry->envelope;
    Envelope fresh = envelope_rows(&entry->envelope, entry->used_rows, count);
    entry->used_rows += count;
    if (!count ||
        reference_evaluate_many(call->layer, (Selection){call->batch, missing, count}, recipe, 1, &fresh, error))
        return true;
    reference_cache_clear(call->cache);
    return false;
}

bool reference_for_tokens(const Call *call, const Recipe *recipe, const int *tokens, int count, EnvelopeView *view,
                          Arena *arena, Error *error) {
    Selection wanted = {call->batch, tokens, count};
    view->rows = ARENA_NEW(arena, int, count);
    if (!view->rows)
        return FAIL_NO_MEMORY(error);
    if (call->cache && call->pool_index && (recipe->exact || !format_ties_tokens(call->layer->activations)))
        return view_pool(call, recipe, wanted, view, error);
    for (int place = 0; place < count; place++)
        view->rows[place] = batch_is_padding(call->batch, call->layer, selection_token(wanted, place)) ? -1 : place;
    return envelope_allocate(&view->envelope, count, call->layer, arena, error) &&
           reference_evaluate_many(call->layer, wanted, recipe, 1, &view->envelope, error);
}

bool reference_for_call(const Call *call, const Recipe *recipe, EnvelopeView *view, Arena *arena, Error *error) {
    return reference_for_tokens(call, recipe, NULL, call->batch->tokens, view, arena, error);
}
