/* The address spaces: how each kind of memory instruction lists its operands and forms its addresses. The detail of
 * each opcode is a Transfer. */
#pragma once

#include "kernels/emulator/isa/transfer.h"

extern const Form FLAT_FORM, SCRATCH_FORM, BUFFER_FORM, LDS_FORM, LDS_PAIR_FORM, SCALAR_LOAD_FORM;
