/* One decoded instruction, and the table row that says what it does. */
#pragma once

#include "base/arena.h"

#include <stdint.h>

/* A wave of 32 leaves the upper lanes inactive. */
enum { LANES = 64 };
/* One vector register. A wider value lies in consecutive rows, lowest first. */
typedef uint32_t Row[LANES];

enum { VCC = 106, TTMP = 108, M0 = 124, EXEC = 126, SCALAR_REGISTERS = 128 };
/* gfx1250 has no accumulators, but four banks of registers. */
enum { FIRST_ACCUMULATOR = 256, BANK_REGISTERS = 256, VECTOR_REGISTERS = 1024 };

/* Flat addresses with these upper halves are in LDS, and in a lane's scratch memory. */
#define LDS_APERTURE (UINT64_C(1) << 48)
#define SCRATCH_APERTURE (UINT64_C(2) << 48)
/* Where the hidden arguments for printf, malloc and the like point. */
#define SERVICE_APERTURE (UINT64_C(3) << 48)

typedef enum {
    OPERAND_OFF,
    OPERAND_SCALAR,
    OPERAND_VECTOR,
    OPERAND_INTEGER, /* `bits` is the value */
    OPERAND_LITERAL, /* 32 bits, whose place in a 64-bit value depends on the type */
    OPERAND_REAL,    /* `bits` is a double */
} OperandKind;

typedef enum { PART_WHOLE, PART_BYTE_0, PART_BYTE_1, PART_BYTE_2, PART_BYTE_3, PART_WORD_0, PART_WORD_1 } Part;
typedef enum { UNUSED_ZERO, UNUSED_SIGN, UNUSED_KEPT } UnusedBits;

typedef struct {
    uint64_t bits;
    uint16_t index;
    uint8_t kind, width; /* an OperandKind, and how many registers */
    uint8_t part;        /* a Part */
    uint8_t bank_of;     /* if not 0, it takes the bank of the operand at this place less 1, and not its own */
    bool negate, absolute, sign_extend, from_half, from_bf16;
} Operand;

/* Each modifier's spelling in LLVM's assembly, and the syntax of its value. */
#define MODIFIERS(X)                                                                                                   \
    X(OFFSET, "offset", NUMBER)                                                                                        \
    X(OFFSET0, "offset0", NUMBER)                                                                                      \
    X(OFFSET1, "offset1", NUMBER)                                                                                      \
    X(OFFEN, "offen", FLAG)                                                                                            \
    X(IDXEN, "idxen", FLAG)                                                                                            \
    X(LDS, "lds", FLAG)                                                                                                \
    X(SC0, "sc0", FLAG)                                                                                                \
    X(SC1, "sc1", FLAG)                                                                                                \
    X(NT, "nt", FLAG)                                                                                                  \
    X(TH, "th", IGNORED)                                                                                               \
    X(SCALE_OFFSET, "scale_offset", FLAG)                                                                              \
    X(VMCNT, "vmcnt", NUMBER)                                                                                          \
    X(LGKMCNT, "lgkmcnt", NUMBER)                                                                                      \
    X(EXPCNT, "expcnt", NUMBER)                                                                                        \
    X(HWREG, "hwreg", ENCODED)                                                                                         \
    X(GPR_IDX, "gpr_idx", ENCODED)                                                                                     \
    X(CLAMP, "clamp", FLAG)                                                                                            \
    X(OP_SEL, "op_sel", BITS)                                                                                          \
    X(OP_SEL_HI, "op_sel_hi", BITS)                                                                                    \
    X(NEG_LO, "neg_lo", BITS)                                                                                          \
    X(NEG_HI, "neg_hi", BITS)                                                                                          \
    X(BITOP3, "bitop3", NUMBER)                                                                                        \
    X(BYTE_SEL, "byte_sel", NUMBER)                                                                                    \
    X(CBSZ, "cbsz", NUMBER)                                                                                            \
    X(BLGP, "blgp", NUMBER)                                                                                            \
    X(A_SCALE_ROW, "matrix_a_scale", NUMBER)                                                                           \
    X(B_SCALE_ROW, "matrix_b_scale", NUMBER)                                                                           \
    X(DST_SEL, "dst_sel", PART)                                                                                        \
    X(DST_UNUSED, "dst_unused", UNUSED)                                                                                \
    X(SRC0_SEL, "src0_sel", PART)                                                                                      \
    X(SRC1_SEL, "src1_sel", PART)                                                                                      \
    X(ROW_MASK, "row_mask", NUMBER)                                                                                    \
    X(BANK_MASK, "bank_mask", NUMBER)                                                                                  \
    X(BOUND_CTRL, "bound_ctrl", NUMBER)                                                                                \
    X(FI, "fi", NUMBER)                                                                                                \
    X(QUAD_PERM, "quad_perm", PAIRS)                                                                                   \
    X(ROW_SHL, "row_shl", NUMBER)                                                                                      \
    X(ROW_SHR, "row_shr", NUMBER)                                                                                      \
    X(ROW_ROR, "row_ror", NUMBER)                                                                                      \
    X(WAVE_SHL, "wave_shl", NUMBER)                                                                                    \
    X(WAVE_SHR, "wave_shr", NUMBER)                                                                                    \
    X(WAVE_ROL, "wave_rol", NUMBER)                                                                                    \
    X(WAVE_ROR, "wave_ror", NUMBER)                                                                                    \
    X(ROW_MIRROR, "row_mirror", FLAG)                                                                                  \
    X(ROW_HALF_MIRROR, "row_half_mirror", FLAG)                                                                        \
    X(ROW_BCAST, "row_bcast", NUMBER)                                                                                  \
    X(ROW_XMASK, "row_xmask", NUMBER)                                                                                  \
    X(ROW_NEWBCAST, "row_newbcast", NUMBER)

#define MODIFIER_NAME(name, spelling, syntax) MODIFIER_##name,
typedef enum { MODIFIERS(MODIFIER_NAME) MODIFIER_COUNT } Modifier;
#undef MODIFIER_NAME

/* Sets of modifiers. */
#define WITH(name) (UINT64_C(1) << MODIFIER_##name)
#define WITH_RANGE(first, last) (2 * WITH(last) - WITH(first))

typedef struct Wave Wave;
typedef struct Instruction Instruction;

/* What a group of opcodes has in common. */
typedef struct {
    void (*run)(Wave *wave, const Instruction *instruction);
    /* Optional: puts the operands as `run` wants them. False if they are of a kind that it cannot take. */
    bool (*prepare)(Instruction *instruction, Arena *arena);
    uint64_t modifiers; /* those that it understands, or IGNORES_OPERANDS */
} Form;
#define IGNORES_OPERANDS UINT64_MAX

typedef struct {
    const char *name; /* without the encoding's suffix */
    const Form *form;
    const void *detail; /* for the form to read */
} Opcode;

enum { MAX_OPERANDS = 6 };

struct Instruction {
    void (*run)(Wave *wave, const Instruction *instruction);
    const void *detail;
    bool is_vector;             /* s_setvskip skips it */
    uint8_t banks;              /* what s_set_vgpr_msb last set, in the order of the code */
    const Instruction *partner; /* the second half of a dual instruction */
    int operand_count;
    Operand operands[MAX_OPERANDS];
    uint64_t present;            /* the set of modifiers that were written */
    const uint8_t *source_lanes; /* for DPP, the lane that each lane reads */
    const char *text;
    uint32_t address, bytes; /* within the code object, as llvm-objdump shows it */
    int32_t modifiers[MODIFIER_COUNT];
};

/* A code object's instructions in order of address, followed by one that stops the wave. */
typedef struct {
    const Instruction *instructions;
    const Instruction **at_word; /* NULL within an instruction */
    uint64_t base;               /* the device address of the object's address 0 */
    uint32_t first, words;
    int vector_registers, accumulators; /* how many the code names */
} Code;

/* NULL if no instruction starts at that address within the object. */
static inline const Instruction *code_at(const Code *code, uint64_t address) {
    uint64_t offset = address - code->first;
    return offset % 4 == 0 && offset / 4 < code->words ? code->at_word[offset / 4] : NULL;
}
