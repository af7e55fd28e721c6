/* The instruction set: a table for each family, ending with {0}. */
#pragma once

#include "kernels/emulator/machine/wave.h"

extern const Opcode SCALAR_OPCODES[], CONTROL_OPCODES[], INTEGER_OPCODES[], REAL_OPCODES[], DIVISION_OPCODES[],
    CONVERSION_OPCODES[], COMPARISON_OPCODES[], PACKED_OPCODES[], LANE_OPCODES[], MEMORY_OPCODES[], COPY_OPCODES[],
    MATRIX_OPCODES[];

/* NULL if the emulator lacks it. */
const Opcode *opcode_find(const char *name);

/* Stops the run with no verdict. `what` completes "the emulator lacks". */
void wave_lacks(Wave *wave, const Instruction *instruction, const char *what);

static inline uint64_t all_lanes(const Wave *wave) {
    return UINT64_MAX >> (LANES - wave->dispatch->target->lanes);
}

static inline bool has_modifier(const Instruction *instruction, Modifier modifier) {
    return instruction->present >> modifier & 1;
}
