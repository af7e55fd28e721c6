/* The inside of a Workbench: the current layer, its cached references, and which subjects have it loaded. */
#pragma once

#include "harness/judge/reference_cache.h"
#include "harness/trial/trial.h"

/* What a subject answered to `load`. */
typedef struct {
    uint64_t process; /* subject_process_number; 0 once the answer no longer holds */
    ReplyKind kind;
    Cause cause;
    Error why;
    Recipe recipe;
    bool wants_logits;
} Loading;

enum { REMEMBERED_LOADINGS = 32 };

struct Workbench {
    Workload workload;
    Arena spec_strings;
    ReferenceCache cache;
    Loading loadings[REMEMBERED_LOADINGS];
    unsigned next_loading;
    struct Partials *partials; /* the last all-reduce's inputs, in the arena below; they outlast each rank's layer */
    Arena partials_arena;
};

/* Makes `spec` the workload's, keeping what is known if the layer stays the same. */
bool workbench_select(Workbench *workbench, const Spec *spec, Error *error);
/* Sends the layer, unless the subject's process has had it already. */
Loading *workbench_load(Workbench *workbench, Subject *subject);
