#include "harness/ops/layer_cache.h"

#include "harness/protocol/requests.h"
#include "harness/protocol/result.h"

#include <stdlib.h>

/* For tensors that a later version of the protocol may add to `ready`. */
enum { READY_BYTES = 1 << 20 };

LayerCache *layer_cache_create(Error *error) {
    LayerCache *cache = calloc(1, sizeof *cache);
    if (!cache)
        (void)FAIL_NO_MEMORY(error);
    return cache;
}

static void forget_layer(LayerCache *cache) {
    workload_close(&cache->workload);
    reference_cache_clear(&cache->references);
    arena_free(&cache->spec_strings);
    memset(cache->loadings, 0, sizeof cache->loadings);
}

void layer_cache_destroy(LayerCache *cache) {
    if (cache) {
        forget_layer(cache);
        arena_free(&cache->rank_outputs_arena);
    }
    free(cache);
}

/* The strings that say which layer it is must outlast the caller's spec. */
static Spec with_own_strings(Spec spec, Arena *arena) {
    KeyValue *options = ARENA_NEW(arena, KeyValue, spec.option_count);
    for (int i = 0; options && i < spec.option_count; i++)
        options[i] = (KeyValue){arena_strdup(arena, spec.options[i].key), arena_strdup(arena, spec.options[i].value)};
    spec.options = options;
    spec.checkpoint = arena_strdup(arena, spec.checkpoint);
    return spec;
}

bool layer_cache_select(LayerCache *cache, const Spec *spec, Error *error) {
    Spec *current = &cache->workload.spec;
    if (cache->workload.generator && workload_same_layer(current, spec)) {
        Spec next = *spec;
        next.options = current->options;
        next.checkpoint = current->checkpoint;
        *current = next;
        return true;
    }
    forget_layer(cache);
    Spec own = with_own_strings(*spec, &cache->spec_strings);
    return (!cache->spec_strings.failed || FAIL_NO_MEMORY(error)) && workload_open(&cache->workload, &own, error);
}

static void read_ready(const Message *ready, Loading *loading) {
    const char *recipe = message_get(ready, "recipe"), *wants = message_get(ready, "wants");
    loading->wants_logits = wants && strcmp(wants, "logits") == 0;
    if (!subject_recipe_parse(&loading->recipe, recipe ? recipe : "", &loading->why)) {
        loading->kind = REPLY_FAILED;
        loading->cause = CAUSE_PROTOCOL;
    }
}

Loading *layer_cache_load(LayerCache *cache, Respondent respondent) {
    uint64_t process = respondent.process_number(respondent.context);
    for (int i = 0; process && i < REMEMBERED_LOADINGS; i++)
        if (cache->loadings[i].process == process)
            return &cache->loadings[i];
    Message request = {0};
    Reply reply = {0};
    request_load(&request, &cache->workload.layer, &cache->workload.spec);
    respondent.exchange(respondent.context, &request, "ready", READY_BYTES, &reply);
    Loading *loading = &cache->loadings[cache->next_loading++ % REMEMBERED_LOADINGS];
    *loading = (Loading){.kind = reply.kind, .cause = reply.cause, .why = reply.why};
    if (reply.kind == REPLY_OK)
        read_ready(&reply.message, loading);
    if (loading->kind == REPLY_OK || loading->kind == REPLY_UNSUPPORTED)
        loading->process = respondent.process_number(respondent.context);
    message_free(&reply.message);
    message_free(&request);
    return loading;
}
