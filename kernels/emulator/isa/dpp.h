/* Data-parallel primitives: modifiers that make each lane read its first source from another lane. */
#pragma once

#include "kernels/emulator/machine/instruction.h"

/* A table for Instruction.source_lanes, or NULL if memory ran out. */
const uint8_t *dpp_source_lanes(const Instruction *instruction, Arena *arena);
/* Returns those of the active lanes that may be written. */
uint64_t dpp_move(const Instruction *instruction, uint64_t active, Row *from, int rows, Row *to);
