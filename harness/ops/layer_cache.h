/* What is kept between trials: the current layer, its references, and which subjects have it loaded. Rows for which
 * workload_same_layer holds should follow each other, with every subject tried on a row before the next row. */
#pragma once

#include "cases/workload.h"
#include "harness/judge/reference_cache.h"
#include "harness/protocol/respondent.h"

/* What a subject answered to `load`. */
typedef struct {
    uint64_t process; /* its process number; 0 once the answer no longer holds */
    ReplyKind kind;
    Cause cause;
    Error why;
    Recipe recipe;
    bool wants_logits;
} Loading;

enum { REMEMBERED_LOADINGS = 32 };

typedef struct {
    Workload workload;
    Arena spec_strings;
    ReferenceCache references;
    Loading loadings[REMEMBERED_LOADINGS];
    unsigned next_loading;
    struct RankOutputs *rank_outputs; /* the last all-reduce's inputs, which outlast each rank's layer */
    Arena rank_outputs_arena;
} LayerCache;

LayerCache *layer_cache_create(Error *error);
/* Accepts NULL. */
void layer_cache_destroy(LayerCache *cache);
/* Makes `spec` the workload's, keeping what is known if the layer stays the same. */
bool layer_cache_select(LayerCache *cache, const Spec *spec, Error *error);
/* Sends the layer, unless the subject's process has had it already. */
Loading *layer_cache_load(LayerCache *cache, Respondent respondent);
