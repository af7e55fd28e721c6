/* The vector unit. An operation is an expression for one lane; this applies operands and modifiers around it. */
#pragma once

#include "kernels/emulator/isa/opcodes.h"
#include "kernels/emulator/isa/types.h"

enum {
    FLAG_IN = 1,      /* `flag` comes from the lane's bit of the last operand, or of VCC if that is left out */
    FLAG_OUT = 2,     /* `flag` goes to the lane's bit of the second operand */
    SATURATES = 4,    /* the expression obeys `is.clamp` */
    KEEPS_REST = 8,   /* op_sel picks the part of the destination to write, and the rest stays */
    MIXED = 16,       /* op_sel_hi marks the sources that are fp16 */
    WRITES_HIGH = 32, /* with MIXED */
    MIXES_BF16 = 64   /* likewise: they are bf16 */
};

typedef struct {
    bool clamp, fnuz;
    Rounding narrowing;
    uint32_t truth_table;
} Settings;

typedef struct {
    _Alignas(64) Row result[2];
    Row flags;
    Row *sources[3];
    Settings settings;
} Lanes;

typedef struct {
    void (*compute)(Lanes *restrict lanes);
    uint8_t result, sources[3]; /* each a Type */
    uint8_t traits;
} VectorOperation;

/* The expression sees the sources `a`, `b` and `c`, `lane`, `flag`, and the Settings `is`. A source that the
 * instruction leaves out is its destination. */
#define VECTOR_DEFINE(name, D, A, B, C, traits, expression)                                                            \
    LANE_LOOPS static void compute_##name(Lanes *restrict lanes) {                                                     \
        Settings is = lanes->settings;                                                                                 \
        Row *first = lanes->sources[0], *second = lanes->sources[1], *third = lanes->sources[2];                       \
        for (int lane = 0; lane < LANES; lane++) {                                                                     \
            Value##A a = read_##A(first, lane);                                                                        \
            Value##B b = read_##B(second, lane);                                                                       \
            Value##C c = read_##C(third, lane);                                                                        \
            uint32_t flag = (traits)&FLAG_IN ? lanes->flags[lane] : 0;                                                 \
            (void)is, (void)b, (void)c;                                                                                \
            write_##D(lanes->result, lane, (Value##D)(expression));                                                    \
            if ((traits)&FLAG_OUT)                                                                                     \
                lanes->flags[lane] = flag;                                                                             \
        }                                                                                                              \
    }                                                                                                                  \
    static const VectorOperation name = {compute_##name, D, {A, B, C}, traits};

#define VECTOR_ROW(name, D, A, B, C, traits, expression) {#name, &VECTOR_FORM, &(name)},

/* After vector_prepare, the operands lie so. */
enum { RESULT, SOURCE_0, FLAG_SOURCE = SOURCE_0 + 3, FLAG_RESULT };

#define SDWA_MODIFIERS WITH_RANGE(DST_SEL, SRC1_SEL)
#define DPP_MODIFIERS WITH_RANGE(ROW_MASK, ROW_NEWBCAST)
/* The second runs an instruction of the first together with its partner. */
extern const Form VECTOR_FORM, PAIR_FORM;

bool vector_prepare(Instruction *instruction, const VectorOperation *operation, Arena *arena);
/* Takes the sources from `sources`, and leaves the result in `lanes`. Returns the lanes that may be written. */
uint64_t vector_compute(Wave *wave, const Instruction *instruction, const VectorOperation *operation,
                        const Operand sources[3], Lanes *lanes);
/* A bit for each lane whose value has any of the bits in `mask`. */
uint64_t lanes_having(const Row values, uint32_t mask);
