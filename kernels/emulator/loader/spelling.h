/* Many instructions have another name on gfx90a or gfx1250 than on gfx942, whose names the tables use. */
#pragma once

#include "kernels/emulator/machine/instruction.h"

enum { LONGEST_LINE = 320 };

/* Rewrites an instruction's modifiers. */
void respell_line(char line[LONGEST_LINE]);
/* NULL if the emulator lacks it under any of its names. */
const Opcode *find_mnemonic(const char *mnemonic);
