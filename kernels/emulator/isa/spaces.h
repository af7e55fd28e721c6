/* The address spaces: how each kind of memory instruction lists its operands and forms its addresses. The detail of
 * each opcode is a Transfer. */
#pragma once

#include "kernels/emulator/isa/transfer.h"

extern const Form FLAT_FORM, SCRATCH_FORM, BUFFER_FORM, LDS_FORM, LDS_PAIR_FORM, LDS_TRANSPOSE_FORM, SCALAR_LOAD_FORM;

#define CACHE_MODIFIERS WITH_RANGE(SC0, TH)
#define FLAT_MODIFIERS (WITH(OFFSET) | WITH(SCALE_OFFSET) | CACHE_MODIFIERS)
bool flat_prepare(Instruction *instruction, Arena *arena);
void flat_addresses(const Wave *wave, const Instruction *instruction, Access *access);
