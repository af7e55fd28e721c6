#include "kernels/emulator/machine/landing.h"

#include "base/numeric.h"

#include <string.h>

static void land_in_lds(Wave *wave, const Landing *landing) {
    for (int lane = 0; lane < LANES; lane++)
        for (int word = 0; word < landing->words && landing->lanes >> lane & 1; word++) {
            size_t address = landing->place + (size_t)lane * landing_lds_stride(landing) + 4 * (size_t)word;
            if (address + 4 <= wave->dispatch->lds_bytes)
                memcpy(wave->group->lds + address, &landing->data[word][lane], 4);
        }
}

LANE_LOOPS static void land(Wave *wave, const Landing *landing) {
    switch (landing->destination) {
    case LANDS_NOWHERE: break;
    case LANDS_IN_VECTORS:
        for (int word = 0; word < landing->words; word++)
            row_write(wave->vector[landing->place + word], landing->data[word], landing->lanes);
        break;
    case LANDS_IN_SCALARS: memcpy(&wave->scalar[landing->place], landing->data[0], 4 * (size_t)landing->words); break;
    case LANDS_IN_LDS: land_in_lds(wave, landing); break;
    case LANDS_BY_CALL: landing->finish(wave, landing); break;
    }
}

void landing_wait(Wave *wave, Queue queue, unsigned outstanding) {
    if (!wave->in_flight)
        return;
    Loads *loads = &wave->in_flight->queues[queue];
    while (loads->issued - loads->landed > outstanding)
        land(wave, &loads->ring[loads->landed++ % COUNT_OF(loads->ring)]);
}

/* One load that lands early must not overtake an older one of the same registers. */
static bool overtakes(const Landing *newer, const Landing *older) {
    return newer->destination == older->destination &&
           (newer->destination >= LANDS_IN_LDS ||
            (newer->place < older->place + older->words && older->place < newer->place + newer->words));
}

void landing_issue(Wave *wave, const Instruction *instruction, Queue queue, const Landing *landing) {
    if (!wave->in_flight) {
        if (landing)
            land(wave, landing);
        return;
    }
    bool has_more_counters = is_gfx12(wave->dispatch->target);
    if (!landing && queue == QUEUE_VECTOR && has_more_counters)
        return;
    Loads *loads = &wave->in_flight->queues[queue];
    if (landing && instruction->address >= wave->group->run->schedule.late_below) {
        for (unsigned older = loads->landed; older != loads->issued; older++) {
            Landing *waiting = &loads->ring[older % COUNT_OF(loads->ring)];
            if (overtakes(landing, waiting)) {
                land(wave, waiting);
                waiting->destination = LANDS_NOWHERE;
            }
        }
        land(wave, landing);
        landing = NULL;
    }
    Landing *slot = &loads->ring[loads->issued++ % COUNT_OF(loads->ring)];
    if (landing)
        *slot = *landing;
    else
        slot->destination = LANDS_NOWHERE;
    landing_wait(wave, queue, queue == QUEUE_VECTOR || has_more_counters ? MOST_LOADS : MOST_LGKM_LOADS);
}
