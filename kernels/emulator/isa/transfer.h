/* What a memory instruction does once its addresses are known: load, store or update atomically. */
#pragma once

#include "kernels/emulator/isa/opcodes.h"
#include "kernels/emulator/machine/landing.h"

typedef enum { LOAD, LOAD_TO_LDS, STORE, ATOMIC } Direction;

typedef struct {
    Direction direction;
    int bytes;
    bool is_signed, from_high_half;
    Combine *combine; /* NULL for compare-and-swap */
    bool adds_floats;
    int pair_stride; /* for ds_read2 and ds_write2, what their offsets count */
    int transposed;  /* for a transposing load, the bits of a lane's number that say which row it loads */
} Transfer;

/* Where the address spaces' `prepare` puts the operands. LOADED is off if nothing comes back. */
enum { LOADED, ADDRESS, STORED, SECOND_STORED, BASE, SCALAR_OFFSET };

/* Both are false if the wave has stopped. A lane that reaches nothing loads zeros. */
bool transfer_load(Wave *wave, const Instruction *instruction, Access *access, Row *rows);
bool transfer_store(Wave *wave, const Instruction *instruction, Access *access, const Operand *stored);

/* The whole instruction. */
void transfer_run(Wave *wave, const Instruction *instruction, Access *access, Queue queue);
