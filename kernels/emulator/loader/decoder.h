/* Machine code to instructions, through LLVM's disassembler. Not thread-safe. */
#pragma once

#include "kernels/emulator/machine/instruction.h"

/* Decodes `words` from the address `first` on. `base`, `first` and `words` are set. */
bool decoder_read(Code *code, const char *arch, Arena *arena, Error *error);
