#include "kernels/emulator/sanitizer/attempt.h"

#include "kernels/emulator/machine/grid.h"

#include <stdlib.h>
#include <string.h>

/* Those that the launch has written. */
static Region *next_written(const Heap *heap, size_t *index) {
    while (*index < heap->count && !heap->regions[*index]->before)
        ++*index;
    return *index < heap->count ? heap->regions[(*index)++] : NULL;
}

static void restore(const Heap *heap, bool result) {
    Region *region;
    for (size_t index = 0; (region = next_written(heap, &index));)
        memcpy(host_pointer(region->start), result && region->after ? region->after : region->before,
               region->end - region->start);
}

static uint64_t first_difference(const Heap *heap) {
    Region *region;
    for (size_t index = 0; (region = next_written(heap, &index));) {
        const uint8_t *kept = region->after ? region->after : region->before, *now = host_pointer(region->start);
        if (memcmp(kept, now, region->end - region->start) == 0)
            continue;
        size_t offset = 0;
        while (kept[offset] == now[offset])
            offset++;
        return region->start + offset;
    }
    return 0;
}

static Outcome attempt(Run *run) {
    run->exact_bounds = run->adds_commute = true;
    Outcome outcome = {.stopped = !grid_run(run)};
    outcome.added_floats = run->added_floats;
    outcome.atomics_returned = run->atomics_returned;
    outcome.was_lacking = run->findings->counts[FOUND_LACKING];
    if (outcome.stopped)
        outcome.why_stopped = run->findings->found[outcome.was_lacking ? FOUND_LACKING : FOUND_CRASH][0];
    return outcome;
}

Outcome attempt_first(const Dispatch *dispatch, Findings *findings) {
    Outcome outcome = attempt(
        &(Run){.dispatch = dispatch, .schedule.one_thread = true, .findings = findings, .reports_bounds = true});
    Region *region;
    for (size_t index = 0; !outcome.stopped && (region = next_written(dispatch->heap, &index));) {
        region->after = malloc(region->end - region->start);
        if (region->after)
            memcpy(region->after, host_pointer(region->start), region->end - region->start);
        else
            findings_add(findings, FOUND_LACKING, dispatch, dispatch->entry,
                         "there is no memory for a copy of the result");
        outcome.stopped = !region->after;
    }
    return outcome;
}

Outcome attempt_again(const Dispatch *dispatch, Schedule schedule, Observer *observer, void *context) {
    Findings findings = {0};
    restore(dispatch->heap, false);
    Outcome outcome = attempt(&(Run){.dispatch = dispatch,
                                     .schedule = schedule,
                                     .findings = &findings,
                                     .observer = observer,
                                     .observer_context = context});
    outcome.first_difference = outcome.stopped ? 0 : first_difference(dispatch->heap);
    return outcome;
}

void attempts_end(const Dispatch *dispatch, bool keep_result) {
    restore(dispatch->heap, keep_result);
    Region *region;
    for (size_t index = 0; (region = next_written(dispatch->heap, &index));) {
        free(region->before);
        free(region->after);
        region->before = region->after = NULL;
    }
}
