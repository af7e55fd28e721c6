/* Workgroups run side by side, but whatever shows their order happens one workgroup at a time, in order of their
 * tickets. So atomics round alike in every run. A workgroup that waits for a later one gives way, and gets a new
 * ticket. */
#pragma once

#include "kernels/emulator/machine/wave.h"

/* False if memory ran out. */
bool turns_begin(Run *run, int threads);
/* Returns the workgroups that were still parked, as a list. */
Group *turns_end(Run *run);

/* Waits for work. False when there is none left. `parked` is NULL if the ticket is that of a workgroup yet to start. */
bool turns_next(Run *run, uint64_t *ticket, Group **parked);
/* Waits until all earlier tickets are done, and applies the backlog. */
void turn_take(Group *group);
/* Leaves the backlog to be applied in its turn. */
void turn_finish(Group *group);
/* The workgroup has the turn, and passes it on. Another thread may resume it. */
void turn_park(Group *group);

void update_apply(const Update *update);
/* Applies the update in the workgroup's turn. */
void turn_defer(Group *group, const Update *update);

/* Ends the run early, with no finding. */
void run_stop(Run *run);
/* Ends the run with a finding: that of the earliest ticket, if several workgroups have one. */
void wave_stop(Wave *wave, const Instruction *instruction, FindingKind kind, const char *what);
