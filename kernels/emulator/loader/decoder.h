/* Machine code to instructions, through LLVM's disassembler. Not thread-safe. */
#pragma once

#include "kernels/emulator/machine/dispatch.h"

/* Decodes `words` from the address `first` on. `base`, `first` and `words` are set. */
bool decoder_read(Code *code, const Target *target, Arena *arena, Error *error);
