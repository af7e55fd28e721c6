#include "harness/trial/workbench.h"

#include "harness/subject/requests.h"
#include "harness/trial/result.h"

#include <stdlib.h>

/* Room for tensors that a later version of the protocol may add to `ready`. */
enum { READY_BYTES = 1 << 20 };

Workbench *workbench_create(Error *error) {
    Workbench *workbench = calloc(1, sizeof *workbench);
    if (!workbench)
        (void)FAIL_NO_MEMORY(error);
    return workbench;
}

static void forget_layer(Workbench *workbench) {
    workload_close(&workbench->workload);
    reference_cache_clear(&workbench->cache);
    arena_free(&workbench->spec_strings);
    memset(workbench->loadings, 0, sizeof workbench->loadings);
}

void workbench_destroy(Workbench *workbench) {
    if (workbench) {
        forget_layer(workbench);
        arena_free(&workbench->partials_arena);
    }
    free(workbench);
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

bool workbench_select(Workbench *workbench, const Spec *spec, Error *error) {
    Spec *current = &workbench->workload.spec;
    if (workbench->workload.generator && workload_same_layer(current, spec)) {
        Spec next = *spec;
        next.options = current->options;
        next.checkpoint = current->checkpoint;
        *current = next;
        return true;
    }
    forget_layer(workbench);
    Spec own = with_own_strings(*spec, &workbench->spec_strings);
    return (!workbench->spec_strings.failed || FAIL_NO_MEMORY(error)) &&
           workload_open(&workbench->workload, &own, error);
}

static void read_ready(const Message *ready, Loading *loading) {
    const char *recipe = message_get(ready, "recipe"), *wants = message_get(ready, "wants");
    loading->wants_logits = wants && strcmp(wants, "logits") == 0;
    if (!subject_recipe_parse(&loading->recipe, recipe ? recipe : "", &loading->why)) {
        loading->kind = REPLY_FAILED;
        loading->cause = CAUSE_PROTOCOL;
    }
}

Loading *workbench_load(Workbench *workbench, Subject *subject) {
    uint64_t process = subject_process_number(subject);
    for (int i = 0; process && i < REMEMBERED_LOADINGS; i++)
        if (workbench->loadings[i].process == process)
            return &workbench->loadings[i];
    Message request = {0};
    Reply reply = {0};
    request_load(&request, &workbench->workload.layer, &workbench->workload.spec);
    subject_exchange(subject, &request, "ready", READY_BYTES, &reply);
    Loading *loading = &workbench->loadings[workbench->next_loading++ % REMEMBERED_LOADINGS];
    *loading = (Loading){.kind = reply.kind, .cause = reply.cause, .why = reply.why};
    if (reply.kind == REPLY_OK)
        read_ready(&reply.message, loading);
    if (loading->kind == REPLY_OK || loading->kind == REPLY_UNSUPPORTED)
        loading->process = subject_process_number(subject);
    message_free(&reply.message);
    message_free(&request);
    return loading;
}
