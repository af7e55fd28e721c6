#include "kernels/emulator/machine/group.h"

#include "base/numeric.h"
#include "kernels/emulator/machine/landing.h"

#include <stdlib.h>
#include <string.h>

Group *group_new(Run *run) {
    const Dispatch *dispatch = run->dispatch;
    Group *group = calloc(1, sizeof *group);
    if (!group)
        return NULL;
    int waves = (int)dispatch_group_waves(dispatch);
    group->run = run;
    group->lds = malloc(dispatch->lds_bytes + 1);
    group->waves = aligned_alloc(_Alignof(Wave), waves * sizeof(Wave));
    bool whole = group->lds && group->waves;
    while (whole && group->wave_count < waves) {
        Wave *wave = &group->waves[group->wave_count];
        wave->group = group;
        wave->dispatch = dispatch;
        wave->index = group->wave_count++;
        wave->recent = NULL;
        wave->scratch = malloc((size_t)LANES * dispatch->descriptor.scratch_bytes + 1);
        wave->in_flight = run->schedule.late_below ? malloc(sizeof(InFlight)) : NULL;
        whole = wave->scratch && (wave->in_flight || !run->schedule.late_below);
    }
    if (whole)
        return group;
    group_free(group);
    return NULL;
}

void group_free(Group *group) {
    if (!group)
        return;
    for (int i = 0; i < group->wave_count; i++) {
        free(group->waves[i].scratch);
        free(group->waves[i].in_flight);
    }
    free(group->waves);
    free(group->lds);
    free(group->backlog.updates);
    free(group);
}

/* The order and the bits are those of "Initial Kernel Execution State" in LLVM's AMDGPUUsage. */
static void set_scalars(Wave *wave) {
    const Dispatch *dispatch = wave->dispatch;
    const Descriptor *descriptor = &dispatch->descriptor;
    const struct {
        int words;
        uint64_t value;
    } user[] = {{4, SCRATCH_DESCRIPTOR},
                {2, (uintptr_t)dispatch->packet},
                {2, 0}, /* queue */
                {2, (uintptr_t)dispatch->arguments},
                {2, dispatch->id},
                {2, 0}, /* flat scratch */
                {1, descriptor->scratch_bytes}};
    int next = 0;
    for (size_t bit = 0; bit < COUNT_OF(user); bit++)
        if (descriptor->properties >> bit & 1) {
            wave_set_pair(wave, next, user[bit].value);
            next += user[bit].words;
        }
    size_t preloaded = descriptor->preload & 0x7F, first_preloaded = descriptor->preload >> 7;
    memcpy(&wave->scalar[next], dispatch->arguments + 4 * first_preloaded, 4 * MIN(preloaded, 32));

    uint32_t ids[3];
    uint64_t rest = wave->group->index;
    for (int axis = 0; axis < 3; rest /= dispatch->groups[axis++])
        ids[axis] = rest % dispatch->groups[axis];
    if (is_gfx12(dispatch->target)) {
        wave->scalar[TTMP + 7] = ids[1] | ids[2] << 16;
        wave->scalar[TTMP + 8] = wave->index << 25;
        wave->scalar[TTMP + 9] = ids[0];
        return;
    }
    next = (int)(descriptor->resources2 >> 1 & 0x1F);
    for (int axis = 0; axis < 3; axis++)
        if (descriptor->resources2 >> (7 + axis) & 1)
            wave->scalar[next++] = ids[axis];
    if (descriptor->resources2 >> 10 & 1)
        wave->scalar[next] = (uint32_t)!wave->index << 31 | wave->index << 6 | wave->group->wave_count;
}

static void start_wave(Wave *wave) {
    const Dispatch *dispatch = wave->dispatch;
    memset(wave->vector, 0, dispatch->code->vector_registers * sizeof(Row));
    memset(wave->vector[FIRST_ACCUMULATOR], 0, dispatch->code->accumulators * sizeof(Row));
    memset(wave->scalar, 0, sizeof wave->scalar);
    memset(wave->scratch, 0, (size_t)LANES * dispatch->descriptor.scratch_bytes);
    for (int queue = 0; queue < QUEUE_COUNT && wave->in_flight; queue++)
        wave->in_flight->queues[queue].issued = wave->in_flight->queues[queue].landed = 0;
    set_scalars(wave);

    uint32_t most = dispatch->target->lanes, first = wave->index * most;
    uint32_t lanes = MIN(dispatch_group_threads(dispatch) - first, most);
    uint32_t width = dispatch->threads[0], height = dispatch->threads[1];
    uint32_t axes = MIN(dispatch->descriptor.resources2 >> 11 & 3, 2) + 1;
    for (uint32_t thread = first; thread < first + lanes; thread++) {
        uint32_t row = thread < width ? 0 : thread / width;
        uint32_t id = (thread - row * width) | (row ? row % height << 10 | row / height << 20 : 0);
        wave->vector[0][thread - first] = id & ((1U << 10 * axes) - 1);
    }
    wave_set_pair(wave, EXEC, UINT64_MAX >> (LANES - lanes) % LANES);

    uint32_t resources = dispatch->descriptor.resources1;
    wave->mode = (resources >> 12 & 0xFF) | (resources >> 21 & 1 || is_gfx12(dispatch->target) ? MODE_CLAMP_NAN : 0) |
                 (resources >> 23 & 1 ? MODE_IEEE : 0) | (resources >> 26 & 1 ? MODE_SATURATE : 0);
    wave->scc = wave->skips_vector = false;
    wave->barrier_signals = 0;
    wave->state = WAVE_READY;
    wave->next = dispatch->entry;
}

void group_start(Group *group, uint64_t index) {
    group->index = index;
    memset(group->polled, 0, sizeof group->polled);
    memset(group->lds, 0, group->run->dispatch->lds_bytes);
    for (int i = 0; i < group->wave_count; i++)
        start_wave(&group->waves[i]);
}

static void step(Wave *wave, int most) {
    for (int i = 0; i < most && wave->state == WAVE_READY; i++) {
        const Instruction *instruction = wave->next++;
        if (!(wave->skips_vector && instruction->is_vector))
            instruction->run(wave, instruction);
    }
}

bool group_run(Group *group) {
    /* Even a wave that runs ahead lets the others move at last, since it may be polling for them. */
    enum { LONGEST_LEAD = 1 << 17 };
    WaveOrder order = group->run->schedule.waves;
    group->has_turn = group->gives_way = false;
    group->repeated_polls = 0;
    while (!group->run->stopped) {
        int moving = 0, waiting = 0;
        for (int i = 0; i < group->wave_count; i++) {
            Wave *wave = &group->waves[order == WAVES_LAST_AHEAD ? group->wave_count - 1 - i : i];
            step(wave, order == WAVES_IN_STEP ? 1 : LONGEST_LEAD);
            if (wave->state == WAVE_SLEEPING)
                wave->state = WAVE_READY;
            moving += wave->state == WAVE_READY;
            waiting += wave->state == WAVE_AT_BARRIER;
        }
        if (!moving && !waiting)
            break;
        for (int i = 0; i < group->wave_count && !moving; i++)
            if (group->waves[i].state == WAVE_AT_BARRIER)
                group->waves[i].state = WAVE_READY;
        if (group->gives_way)
            return false;
    }
    return true;
}
