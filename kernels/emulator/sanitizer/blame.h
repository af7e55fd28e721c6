/* Finds the instruction through which another schedule changes a launch's result. */
#pragma once

#include "kernels/emulator/sanitizer/attempt.h"

/* Each appends a clause about the instruction that it returns. */
const Instruction *blame_late_load(const Dispatch *dispatch, Text *clause);
const Instruction *blame_order(const Dispatch *dispatch, Schedule schedule, uint64_t differing_address, Text *clause);
