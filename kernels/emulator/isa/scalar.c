/* The scalar unit's arithmetic. */
#include "base/numeric.h"
#include "kernels/emulator/isa/bits.h"
#include "kernels/emulator/isa/opcodes.h"
#include "kernels/emulator/isa/types.h"

typedef struct {
    uint64_t (*compute)(uint64_t a, uint64_t b, uint64_t d, bool *scc);
    Type type;
} ScalarOperation;

static bool prepare(Instruction *instruction, Arena *arena) {
    (void)arena;
    const ScalarOperation *operation = instruction->detail;
    for (int i = 0; i < instruction->operand_count; i++)
        operand_resolve(&instruction->operands[i], operation->type);
    return true;
}

static uint64_t compute(Wave *wave, const Instruction *instruction, uint64_t a, uint64_t b) {
    const ScalarOperation *operation = instruction->detail;
    return operation->compute(a, b, wave_uniform(wave, instruction->operands), &wave->scc);
}

static void run_plain(Wave *wave, const Instruction *instruction) {
    const Operand *operands = instruction->operands;
    wave_set_uniform(wave, operands,
                     compute(wave, instruction, wave_uniform(wave, operands + 1), wave_uniform(wave, operands + 2)));
}

static void run_tested(Wave *wave, const Instruction *instruction) {
    const Operand *operands = instruction->operands;
    uint64_t result = compute(wave, instruction, wave_uniform(wave, operands + 1), wave_uniform(wave, operands + 2));
    wave_set_uniform(wave, operands, result);
    wave->scc = (result & low_bits(TYPE_BITS[((const ScalarOperation *)instruction->detail)->type])) != 0;
}

static void run_comparison(Wave *wave, const Instruction *instruction) {
    const Operand *operands = instruction->operands;
    wave->scc = compute(wave, instruction, wave_uniform(wave, operands), wave_uniform(wave, operands + 1)) != 0;
}

static void run_saving_exec(Wave *wave, const Instruction *instruction) {
    uint64_t old = wave_pair(wave, EXEC);
    uint64_t exec = compute(wave, instruction, wave_uniform(wave, instruction->operands + 1), old) & all_lanes(wave);
    wave_set_uniform(wave, instruction->operands, old);
    wave_set_pair(wave, EXEC, exec);
    wave->scc = exec != 0;
}

/* TESTED sets SCC to whether the result is other than 0. */
static const Form PLAIN = {run_plain, prepare, 0}, TESTED = {run_tested, prepare, 0},
                  COMPARISON = {run_comparison, prepare, 0}, SAVING_EXEC = {run_saving_exec, prepare, 0};

static uint64_t carrying(uint64_t sum, bool *scc) {
    *scc = sum >> 32;
    return sum;
}

static int64_t overflowing(int64_t sum, bool *scc) {
    *scc = sum != (int32_t)sum;
    return sum;
}

static int64_t choosing(bool first, int64_t a, int64_t b, bool *scc) {
    *scc = first;
    return first ? a : b;
}

#define BITWISE(X, name, expression)                                                                                   \
    X(s_##name##_b32, TESTED, U32, expression)                                                                         \
    X(s_##name##_b64, TESTED, U64, expression)                                                                         \
    X(s_##name##_saveexec_b32, SAVING_EXEC, U32, expression)                                                           \
    X(s_##name##_saveexec_b64, SAVING_EXEC, U64, expression)

/* The forms with a `k` have a 16-bit constant. */
#define RELATION(X, name, is)                                                                                          \
    X(s_cmp_##name##_i32, COMPARISON, I32, a is b)                                                                     \
    X(s_cmp_##name##_u32, COMPARISON, U32, a is b)                                                                     \
    X(s_cmpk_##name##_i32, COMPARISON, I32, a is(int16_t) b)                                                           \
    X(s_cmpk_##name##_u32, COMPARISON, U32, a is(uint16_t) b)

/* `a` and `b` are the sources, and `d` is what the destination held. */
// clang-format off
#define OPERATIONS(X) \
    X(s_mov_b32,        PLAIN,  U32, a) \
    X(s_mov_b64,        PLAIN,  U64, a) \
    X(s_movk_i32,       PLAIN,  I32, (int16_t)a) \
    X(s_cmov_b32,       PLAIN,  U32, *scc ? a : d) \
    X(s_cmov_b64,       PLAIN,  U64, *scc ? a : d) \
    X(s_cselect_b32,    PLAIN,  U32, *scc ? a : b) \
    X(s_cselect_b64,    PLAIN,  U64, *scc ? a : b) \
    X(s_add_u32,        PLAIN,  U32, carrying((uint64_t)a + b, scc)) \
    X(s_addc_u32,       PLAIN,  U32, carrying((uint64_t)a + b + *scc, scc)) \
    X(s_sub_u32,        PLAIN,  U32, carrying((uint64_t)a - b, scc)) \
    X(s_subb_u32,       PLAIN,  U32, carrying((uint64_t)a - b - *scc, scc)) \
    X(s_lshl1_add_u32,  PLAIN,  U32, carrying(((uint64_t)a << 1) + b, scc)) \
    X(s_lshl2_add_u32,  PLAIN,  U32, carrying(((uint64_t)a << 2) + b, scc)) \
    X(s_lshl3_add_u32,  PLAIN,  U32, carrying(((uint64_t)a << 3) + b, scc)) \
    X(s_lshl4_add_u32,  PLAIN,  U32, carrying(((uint64_t)a << 4) + b, scc)) \
    X(s_add_i32,        PLAIN,  I32, overflowing((int64_t)a + b, scc)) \
    X(s_sub_i32,        PLAIN,  I32, overflowing((int64_t)a - b, scc)) \
    X(s_addk_i32,       PLAIN,  I32, overflowing((int64_t)d + (int16_t)a, scc)) \
    X(s_add_u64,        PLAIN,  U64, a + b) \
    X(s_sub_u64,        PLAIN,  U64, a - b) \
    X(s_mul_u64,        PLAIN,  U64, (a * b)) \
    X(s_mul_i32,        PLAIN,  U32, (a * b)) \
    X(s_mulk_i32,       PLAIN,  U32, (d * (uint32_t)(int16_t)a)) \
    X(s_mul_hi_u32,     PLAIN,  U32, (uint64_t)a * b >> 32) \
    X(s_mul_hi_i32,     PLAIN,  I32, (int64_t)a * b >> 32) \
    X(s_min_i32,        PLAIN,  I32, choosing(a < b, a, b, scc)) \
    X(s_min_u32,        PLAIN,  U32, choosing(a < b, a, b, scc)) \
    X(s_max_i32,        PLAIN,  I32, choosing(a >= b, a, b, scc)) \
    X(s_max_u32,        PLAIN,  U32, choosing(a >= b, a, b, scc)) \
    X(s_abs_i32,        TESTED, I32, a < 0 ? -(int64_t)a : a) \
    X(s_absdiff_i32,    TESTED, U32, (a - b) >> 31 ? b - a : a - b) \
    X(s_not_b32,        TESTED, U32, ~a) \
    X(s_not_b64,        TESTED, U64, ~a) \
    X(s_lshl_b32,       TESTED, U32, a << (b & 31)) \
    X(s_lshl_b64,       TESTED, U64, a << (b & 63)) \
    X(s_lshr_b32,       TESTED, U32, a >> (b & 31)) \
    X(s_lshr_b64,       TESTED, U64, a >> (b & 63)) \
    X(s_ashr_i32,       TESTED, I32, a >> (b & 31)) \
    X(s_ashr_i64,       TESTED, I64, a >> (b & 63)) \
    X(s_bfe_u32,        TESTED, U32, a >> (b & 31) & low_bits(b >> 16 & 127)) \
    X(s_bfe_u64,        TESTED, U64, a >> (b & 63) & low_bits(b >> 16 & 127)) \
    X(s_bfe_i32,        TESTED, I32, sign_extended(a >> (b & 31), b >> 16 & 127)) \
    X(s_bfe_i64,        TESTED, I64, sign_extended(a >> (b & 63), b >> 16 & 127)) \
    X(s_bfm_b32,        PLAIN,  U32, low_bits(a & 31) << (b & 31)) \
    X(s_bfm_b64,        PLAIN,  U32, low_bits(a & 63) << (b & 63)) \
    X(s_brev_b32,       PLAIN,  U32, reversed(a, 32)) \
    X(s_brev_b64,       PLAIN,  U64, reversed(a, 64)) \
    X(s_bcnt1_i32_b32,  TESTED, U32, __builtin_popcount(a)) \
    X(s_bcnt1_i32_b64,  TESTED, U64, __builtin_popcountll(a)) \
    X(s_bcnt0_i32_b32,  TESTED, U32, __builtin_popcount(~a)) \
    X(s_bcnt0_i32_b64,  TESTED, U64, __builtin_popcountll(~a)) \
    X(s_ff1_i32_b32,    PLAIN,  U32, trailing_zeros(a)) \
    X(s_ff1_i32_b64,    PLAIN,  U64, trailing_zeros(a)) \
    X(s_flbit_i32_b32,  PLAIN,  U32, leading_zeros(a, 32)) \
    X(s_flbit_i32_b64,  PLAIN,  U64, leading_zeros(a, 64)) \
    X(s_flbit_i32,      PLAIN,  I32, leading_zeros(a < 0 ? ~a : a, 32)) \
    X(s_sext_i32_i8,    PLAIN,  I32, sign_extended(a, 8)) \
    X(s_sext_i32_i16,   PLAIN,  I32, sign_extended(a, 16)) \
    X(s_bitset0_b32,    PLAIN,  U32, d & ~(1U << (a & 31))) \
    X(s_bitset1_b32,    PLAIN,  U32, d | 1U << (a & 31)) \
    X(s_bitset0_b64,    PLAIN,  U64, d & ~(UINT64_C(1) << (a & 63))) \
    X(s_bitset1_b64,    PLAIN,  U64, d | UINT64_C(1) << (a & 63)) \
    X(s_pack_ll_b32_b16, PLAIN, U32, (a & 0xFFFF) | b << 16) \
    X(s_pack_lh_b32_b16, PLAIN, U32, (a & 0xFFFF) | (b & 0xFFFF0000)) \
    X(s_pack_hl_b32_b16, PLAIN, U32, a >> 16 | b << 16) \
    X(s_pack_hh_b32_b16, PLAIN, U32, a >> 16 | (b & 0xFFFF0000)) \
    X(s_bitcmp0_b32,    COMPARISON, U32, ~a >> (b & 31) & 1) \
    X(s_bitcmp1_b32,    COMPARISON, U32, a >> (b & 31) & 1) \
    X(s_bitcmp0_b64,    COMPARISON, U64, ~a >> (b & 63) & 1) \
    X(s_bitcmp1_b64,    COMPARISON, U64, a >> (b & 63) & 1) \
    X(s_cmp_eq_u64,     COMPARISON, U64, a == b) \
    X(s_cmp_lg_u64,     COMPARISON, U64, a != b) \
    X(s_andn1_saveexec_b64, SAVING_EXEC, U64, ~a & b) \
    X(s_andn1_saveexec_b32, SAVING_EXEC, U32, ~a & b) \
    X(s_orn1_saveexec_b32,  SAVING_EXEC, U32, ~a | b) \
    X(s_orn1_saveexec_b64,  SAVING_EXEC, U64, ~a | b) \
    BITWISE(X, and, a & b)   BITWISE(X, nand, ~(a & b)) BITWISE(X, andn2, a & ~b) \
    BITWISE(X, or, a | b)    BITWISE(X, nor, ~(a | b))  BITWISE(X, orn2, a | ~b) \
    BITWISE(X, xor, a ^ b)   BITWISE(X, xnor, ~(a ^ b)) \
    RELATION(X, eq, ==) RELATION(X, lg, !=) RELATION(X, lt, <) \
    RELATION(X, le, <=) RELATION(X, gt, >)  RELATION(X, ge, >=)
// clang-format on

#define DEFINE(name, form, type, expression)                                                                           \
    static uint64_t name(uint64_t first, uint64_t second, uint64_t old, bool *scc) {                                   \
        Value##type a = (Value##type)first, b = (Value##type)second, d = (Value##type)old;                             \
        (void)b, (void)d, (void)scc;                                                                                   \
        return (uint64_t)(expression);                                                                                 \
    }
OPERATIONS(DEFINE)

#define ROW(name, form, type, expression) {#name, &(form), &(const ScalarOperation){name, type}},
const Opcode SCALAR_OPCODES[] = {OPERATIONS(ROW){0}};
