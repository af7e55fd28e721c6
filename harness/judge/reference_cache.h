/* Keeps the envelopes of a layer's pool of tokens, under each recipe asked for, so that no token is computed twice. */
#pragma once

#include "ref/moe/reference.h"

/* Start from {0}. Clear it when the layer changes. */
typedef struct {
    struct CacheEntry *newest;
} ReferenceCache;
void reference_cache_clear(ReferenceCache *cache);

/* A batch on a layer. */
typedef struct {
    const Layer *layer;
    const Batch *batch;
    ReferenceCache *cache; /* may be NULL */
    const int *pool_index; /* [tokens], each below POOL_CAPACITY or -1 for padding; NULL if not drawn from a pool */
    int pool;              /* tells apart the pools of one layer */
} Call;

/* Token t's envelope is row rows[t], or none if that is -1: the token is padding. */
typedef struct {
    Envelope envelope;
    int *rows;
} EnvelopeView;

/* The view lasts until the arena is freed or the cache is used again. */
bool reference_for_call(const Call *call, const Recipe *recipe, EnvelopeView *view, Arena *arena, Error *error);
/* The same for some tokens only, none of them padding. Then rows[i] is that of tokens[i]. */
bool reference_for_tokens(const Call *call, const Recipe *recipe, const int *tokens, int count, EnvelopeView *view,
                          Arena *arena, Error *error);
