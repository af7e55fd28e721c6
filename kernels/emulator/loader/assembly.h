/* Reads a line of LLVM's AMDGPU assembly into an Instruction. */
#pragma once

#include "kernels/emulator/machine/instruction.h"

/* `text`, `address` and `bytes` are set, and `word` is the start of the encoding. An instruction that the emulator
 * lacks, wholly or in part, says so when it is run. */
void assembly_read(Instruction *instruction, uint32_t word, Arena *arena);
/* The `banks` of the instruction that follows this one. */
uint8_t assembly_banks_after(const Instruction *instruction);
