/* A load reads memory when it is issued. Its result lands at once, or as late as s_waitcnt allows. */
#pragma once

#include "kernels/emulator/machine/wave.h"

typedef enum { LANDS_NOWHERE, LANDS_IN_VECTORS, LANDS_IN_SCALARS, LANDS_IN_LDS, LANDS_BY_CALL } Destination;

typedef struct Landing {
    Destination destination;
    uint32_t place; /* the first register, or the LDS address of lane 0 */
    int words;      /* for each lane; scalars take theirs from the first row */
    uint64_t lanes;
    Row data[4];
    void (*finish)(Wave *wave, const struct Landing *landing); /* does all the work, with what `data` holds */
    const Instruction *instruction;
} Landing;

/* Counters have 6 bits, but lgkmcnt has 4. A wave stalls rather than let one overflow. */
enum { MOST_LOADS = 63, MOST_LGKM_LOADS = 15 };

typedef struct {
    unsigned issued, landed;
    Landing ring[MOST_LOADS + 1];
} Loads;

typedef struct InFlight {
    Loads queues[QUEUE_COUNT];
} InFlight;

/* Stores count too, with `landing` NULL, unless they have a counter of their own. */
void landing_issue(Wave *wave, const Instruction *instruction, Queue queue, const Landing *landing);
/* Lands the oldest until no more than `outstanding` are left. */
void landing_wait(Wave *wave, Queue queue, unsigned outstanding);

static inline uint32_t landing_lds_stride(const Landing *landing) {
    return landing->words == 1 ? 4 : 16;
}
