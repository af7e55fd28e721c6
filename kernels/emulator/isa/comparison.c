/* Vector comparisons. Each lane finds how its operands relate, and the opcode says which relations count. */
#include "kernels/emulator/isa/vector.h"

enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

typedef struct {
    const VectorOperation *relate;
    uint32_t accepted;
    bool writes_exec;
} Comparison;

/* On gfx1250 no result is named if it goes to EXEC, or from the scalar unit to SCC. */
static bool prepare(Instruction *instruction, Arena *arena) {
    Operand *operands = instruction->operands;
    if (instruction->operand_count == 2) {
        memmove(operands + SOURCE_0, operands, sizeof *operands * instruction->operand_count++);
        operands[RESULT] = (Operand){0};
    }
    return vector_prepare(instruction, ((const Comparison *)instruction->detail)->relate, arena);
}

static void run(Wave *wave, const Instruction *instruction) {
    const Comparison *comparison = instruction->detail;
    Lanes lanes;
    uint64_t active = vector_compute(wave, instruction, comparison->relate, &instruction->operands[SOURCE_0], &lanes);
    uint64_t holds = lanes_having(lanes.result[0], comparison->accepted) & active;
    wave_set_uniform(wave, &instruction->operands[RESULT], holds);
    if (!instruction->is_vector)
        wave->scc = lanes.result[0][0] & comparison->accepted;
    if (comparison->writes_exec)
        wave_set_pair(wave, EXEC, holds);
}

static const Form FORM = {run, prepare, SDWA_MODIFIERS | DPP_MODIFIERS | WITH(OP_SEL)};

/* The bit of v_cmp_class: signalling and quiet NaN, then from negative to positive infinity. */
static inline uint32_t class_of(uint64_t bits, int width, int mantissa_bits) {
    uint64_t sign = UINT64_C(1) << (width - 1), magnitude = bits & (sign - 1);
    uint64_t least_normal = UINT64_C(1) << mantissa_bits, infinity = sign - least_normal;
    if (magnitude > infinity)
        return magnitude & least_normal / 2 ? 2 : 1;
    int size = (magnitude != 0) + (magnitude >= least_normal) + (magnitude == infinity);
    return 1U << (bits & sign ? 5 - size : 6 + size);
}

#define RELATE(T) VECTOR_DEFINE(relate_##T, U32, T, T, NO, 0, a<b ? LESS : a == b ? EQUAL : a> b ? GREATER : UNORDERED)
// clang-format off
RELATE(U16) RELATE(I16) RELATE(F16) RELATE(U32) RELATE(I32) RELATE(F32) RELATE(U64) RELATE(I64) RELATE(F64)
VECTOR_DEFINE(classify_F16, U32, U16, U32, NO, 0, class_of(a, 16, 10) & b)
VECTOR_DEFINE(classify_F32, U32, B32, U32, NO, 0, class_of(a, 32, 23) & b)
VECTOR_DEFINE(classify_F64, U32, F64, U32, NO, 0, class_of(bits_of_double(a), 64, 52) & b)

#define ROWS(name, operation, accepted) \
    {"v_cmp_" name, &FORM, &(const Comparison){&(operation), accepted, false}}, \
    {"v_cmpx_" name, &FORM, &(const Comparison){&(operation), accepted, true}},
#define ORDERED(type, T) \
    ROWS("lt_" type, relate_##T, LESS)    ROWS("le_" type, relate_##T, LESS | EQUAL) \
    ROWS("gt_" type, relate_##T, GREATER) ROWS("ge_" type, relate_##T, GREATER | EQUAL) \
    ROWS("eq_" type, relate_##T, EQUAL)
#define INTEGERS(type, T) ORDERED(type, T) ROWS("ne_" type, relate_##T, ~EQUAL)
#define FLOATS(type, T) \
    ORDERED(type, T) \
    ROWS("nlt_" type, relate_##T, ~LESS)    ROWS("nle_" type, relate_##T, ~(LESS | EQUAL)) \
    ROWS("ngt_" type, relate_##T, ~GREATER) ROWS("nge_" type, relate_##T, ~(GREATER | EQUAL)) \
    ROWS("neq_" type, relate_##T, ~EQUAL)   ROWS("nlg_" type, relate_##T, ~(LESS | GREATER)) \
    ROWS("u_" type, relate_##T, UNORDERED)  ROWS("lg_" type, relate_##T, LESS | GREATER) \
    ROWS("o_" type, relate_##T, ~UNORDERED) ROWS("class_" type, classify_##T, UINT32_MAX)

const Opcode COMPARISON_OPCODES[] = {
    INTEGERS("u16", U16) INTEGERS("u32", U32) INTEGERS("u64", U64)
    INTEGERS("i16", I16) INTEGERS("i32", I32) INTEGERS("i64", I64)
    FLOATS("f16", F16)   FLOATS("f32", F32)   FLOATS("f64", F64)
    {0},
};
// clang-format on
