/* Instructions that work on the two halves of each operand: of a register, or of a pair of them. */
#include "base/numeric.h"
#include "kernels/emulator/isa/bits.h"
#include "kernels/emulator/isa/extremes.h"
#include "kernels/emulator/isa/vector.h"

static bool is_wide(const VectorOperation *operation) {
    return TYPE_BITS[operation->result] == 32;
}

static bool prepare(Instruction *instruction, Arena *arena) {
    (void)arena;
    const VectorOperation *operation = instruction->detail;
    int32_t *modifiers = instruction->modifiers;
    if (!has_modifier(instruction, MODIFIER_OP_SEL_HI))
        modifiers[MODIFIER_OP_SEL_HI] = 7;
    for (int i = 0; i < instruction->operand_count - 1; i++) {
        Operand *source = &instruction->operands[SOURCE_0 + i];
        bool reads_low = !((modifiers[MODIFIER_OP_SEL] & modifiers[MODIFIER_OP_SEL_HI]) >> i & 1);
        if (operation->result == BF16 && source->kind == OPERAND_REAL && reads_low)
            return false;
        operand_resolve(source, operation->sources[i]);
        bool reads_high = (modifiers[MODIFIER_OP_SEL] | modifiers[MODIFIER_OP_SEL_HI]) >> i & 1;
        if (is_wide(operation) && source->kind == OPERAND_INTEGER && source->bits && reads_high)
            return false; /* AMD does not say what the upper half of a constant holds */
    }
    bool is_float = operation->result == F16 || operation->result == BF16 || operation->result == F32;
    return (is_float || !(modifiers[MODIFIER_NEG_LO] | modifiers[MODIFIER_NEG_HI])) &&
           (!has_modifier(instruction, MODIFIER_CLAMP) || operation->result == F32 || operation->traits & SATURATES);
}

static Operand half_of(Operand operand, bool high, bool wide) {
    if (!wide)
        operand.part = high ? PART_WORD_1 : PART_WHOLE;
    else if (operand.kind != OPERAND_INTEGER)
        operand.index += high;
    operand.width = 1;
    return operand;
}

LANE_LOOPS static void run(Wave *wave, const Instruction *instruction) {
    const VectorOperation *operation = instruction->detail;
    Lanes halves[2];
    for (int half = 0; half < 2; half++) {
        Operand sources[3];
        for (int i = 0; i < 3; i++) {
            bool high = instruction->modifiers[MODIFIER_OP_SEL + half] >> i & 1;
            if (is_wide(operation) && instruction->operands[SOURCE_0 + i].kind == OPERAND_SCALAR)
                high &= !is_gfx12(wave->dispatch->target); /* which reads only the first register of a pair */
            sources[i] = half_of(instruction->operands[SOURCE_0 + i], high, is_wide(operation));
            sources[i].negate = instruction->modifiers[MODIFIER_NEG_LO + half] >> i & 1;
        }
        vector_compute(wave, instruction, operation, sources, &halves[half]);
    }
    Row *result = &wave->vector[instruction->operands[RESULT].index];
    if (is_wide(operation))
        row_write(result[1], halves[1].result[0], wave_pair(wave, EXEC));
    else
        for (int lane = 0; lane < LANES; lane++)
            halves[0].result[0][lane] |= halves[1].result[0][lane] << 16;
    row_write(result[0], halves[0].result[0], wave_pair(wave, EXEC));
}

/* The low half comes from the first source and the high half from the second, each as op_sel says. */
static void move_pair(Wave *wave, const Instruction *instruction) {
    Row moved[2];
    for (int i = 0; i < 2; i++) {
        Operand from =
            half_of(instruction->operands[SOURCE_0 + i], instruction->modifiers[MODIFIER_OP_SEL] >> i & 1, true);
        operand_resolve(&from, U32);
        for (int lane = 0; lane < LANES; lane++)
            moved[i][lane] = from.kind == OPERAND_VECTOR ? wave->vector[from.index][lane] : wave_uniform(wave, &from);
    }
    for (int i = 0; i < 2; i++)
        row_write(wave->vector[instruction->operands[RESULT].index + i], moved[i], wave_pair(wave, EXEC));
}

static const Form PACKED = {run, prepare, WITH_RANGE(CLAMP, NEG_HI)},
                  MOVE = {move_pair, NULL, WITH_RANGE(OP_SEL, OP_SEL_HI)};

// clang-format off
#define OPERATIONS(X) \
    X(v_pk_add_f32,     F32, F32, F32, NO,  0, a + b) \
    X(v_pk_mul_f32,     F32, F32, F32, NO,  0, (a * b)) \
    X(v_pk_fma_f32,     F32, F32, F32, F32, 0, fmaf(a, b, c)) \
    X(v_pk_add_f16,     F16, F16, F16, NO,  0, a + b) \
    X(v_pk_mul_f16,     F16, F16, F16, NO,  0, (a * b)) \
    X(v_pk_fma_f16,     F16, F16, F16, F16, 0, fma(a, b, c)) \
    X(v_pk_min_f16,     F16, F16, F16, NO,  0, least_double(a, b)) \
    X(v_pk_max_f16,     F16, F16, F16, NO,  0, greatest_double(a, b)) \
    X(v_pk_add_bf16,    BF16, BF16, BF16, NO,   0, a + b) \
    X(v_pk_mul_bf16,    BF16, BF16, BF16, NO,   0, (a * b)) \
    X(v_pk_fma_bf16,    BF16, BF16, BF16, BF16, 0, fma(a, b, c)) \
    X(v_pk_min_bf16,    BF16, BF16, BF16, NO,   0, least_double(a, b)) \
    X(v_pk_max_bf16,    BF16, BF16, BF16, NO,   0, greatest_double(a, b)) \
    X(v_pk_add_u16,     U16, U16, U16, NO,  SATURATES, is.clamp ? clamped(a + b, 0, UINT16_MAX) : a + b) \
    X(v_pk_sub_u16,     U16, U16, U16, NO,  SATURATES, is.clamp ? clamped(a - b, 0, UINT16_MAX) : a - b) \
    X(v_pk_add_i16,     I16, I16, I16, NO,  SATURATES, is.clamp ? clamped(a + b, INT16_MIN, INT16_MAX) : a + b) \
    X(v_pk_sub_i16,     I16, I16, I16, NO,  SATURATES, is.clamp ? clamped(a - b, INT16_MIN, INT16_MAX) : a - b) \
    X(v_pk_mul_lo_u16,  U16, U16, U16, NO,  0, (uint32_t)a * b) \
    X(v_pk_mad_u16,     U16, U16, U16, U16, 0, (uint32_t)a * b + c) \
    X(v_pk_min_u16,     U16, U16, U16, NO,  0, MIN(a, b)) \
    X(v_pk_max_u16,     U16, U16, U16, NO,  0, MAX(a, b)) \
    X(v_pk_min_i16,     I16, I16, I16, NO,  0, MIN(a, b)) \
    X(v_pk_max_i16,     I16, I16, I16, NO,  0, MAX(a, b)) \
    X(v_pk_lshlrev_b16, U16, U16, U16, NO,  0, b << (a & 15)) \
    X(v_pk_lshrrev_b16, U16, U16, U16, NO,  0, b >> (a & 15)) \
    X(v_pk_ashrrev_i16, I16, U16, I16, NO,  0, b >> (a & 15))
// clang-format on

OPERATIONS(VECTOR_DEFINE)
#define ROW(name, D, A, B, C, traits, expression) {#name, &PACKED, &(name)},
const Opcode PACKED_OPCODES[] = {OPERATIONS(ROW){"v_pk_mov_b32", &MOVE, NULL}, {0}};
