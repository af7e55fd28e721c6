/* Turns the addresses of a memory instruction into host memory, and checks them. */
#pragma once

#include "kernels/emulator/machine/wave.h"

/* Triton masks a lane by aiming it at 2^31 - 1 in LDS, to which the instruction's offset may be added. */
static inline bool is_masked_in_lds(uint32_t address) {
    return address - (uint32_t)INT32_MAX < 1U << 20;
}

/* Fills in `host`. A lane whose access has no effect gets 0 bytes. False if an address is wild: the wave has stopped.
 */
bool access_locate(Wave *wave, const Instruction *instruction, Access *access, bool writes);
/* The same for a read by lane 0 alone. Kernels poll with these, so they are worth a short cut. */
bool access_locate_scalar(Wave *wave, const Instruction *instruction, Access *access);
/* Before a plain access: the workgroup must see its own atomics. */
void access_follow_backlog(Wave *wave, const Access *access);
/* Before a read that other workgroups are meant to change: takes the turn, and notices a workgroup that is polling. */
void access_read_coherently(Wave *wave, const Access *access);

/* Whether no lane reaches memory that other workgroups can. */
bool access_is_local(const Access *access);

static inline void access_observe(const Wave *wave, const Instruction *instruction, const Access *access, bool writes) {
    const Run *run = wave->group->run;
    if (run->observer)
        run->observer(run->observer_context, wave, instruction, access, writes);
}
