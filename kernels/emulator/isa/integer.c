/* The vector unit's moves, and its arithmetic on integers and bits. */
#include "base/numeric.h"
#include "kernels/emulator/isa/bits.h"
#include "kernels/emulator/isa/vector.h"

static inline uint64_t carrying(uint64_t sum, uint32_t *flag) {
    *flag = sum >> 32 != 0;
    return sum;
}

static inline uint64_t add_unsigned(uint64_t a, uint64_t b, uint32_t *flag) {
    *flag = a + b < a;
    return a + b;
}

/* The flag is bit 64 of the sum. */
static inline uint64_t add_signed(int64_t a, int64_t b, uint32_t *flag) {
    uint64_t sum = add_unsigned(a, b, flag);
    *flag ^= (a < 0) ^ (b < 0);
    return sum;
}

static inline int64_t saturated(int64_t value, Settings is, int64_t least, int64_t most) {
    return is.clamp ? clamped(value, least, most) : value;
}

static inline int64_t median(int64_t a, int64_t b, int64_t c) {
    return clamped(c, MIN(a, b), MAX(a, b));
}

static inline int64_t signed_product24(uint32_t a, uint32_t b) {
    return sign_extended(a, 24) * sign_extended(b, 24);
}

static inline uint64_t product24(uint32_t a, uint32_t b) {
    return (uint64_t)(a & 0xFFFFFF) * (b & 0xFFFFFF);
}

static inline uint64_t joined(uint32_t high, uint32_t low) {
    return (uint64_t)high << 32 | low;
}

static inline uint32_t picked_byte(uint32_t high, uint32_t low, uint32_t selector) {
    uint32_t byte = (selector & 4 ? high : low) >> 8 * (selector & 3) & 0xFF;
    uint32_t sign = (selector & 2 ? high : low) >> (selector & 1 ? 31 : 15) & 1;
    return selector < 8 ? byte : selector < 12 ? 0xFF * sign : selector == 12 ? 0 : 0xFF;
}

static inline uint32_t permuted(uint32_t a, uint32_t b, uint32_t c) {
    return picked_byte(a, b, c & 0xFF) | picked_byte(a, b, c >> 8 & 0xFF) << 8 |
           picked_byte(a, b, c >> 16 & 0xFF) << 16 | picked_byte(a, b, c >> 24) << 24;
}

static inline uint32_t by_truth_table(uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
    uint32_t result = 0;
    for (int row = 0; row < 8; row++)
        result |= (0U - (table >> row & 1)) & (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
}

static inline int64_t dot(uint32_t a, uint32_t b, int bits, bool is_signed) {
    int64_t sum = 0;
    for (int shift = 0; shift < 32; shift += bits)
        sum += is_signed ? sign_extended(a >> shift, bits) * sign_extended(b >> shift, bits)
                         : (int64_t)((a >> shift & low_bits(bits)) * (b >> shift & low_bits(bits)));
    return sum;
}

#define EXTREMES(X, type, T) X(v_min_##type, T, T, T, NO, 0, MIN(a, b)) X(v_max_##type, T, T, T, NO, 0, MAX(a, b))
#define WITH_A_THIRD(X, type, T)                                                                                       \
    X(v_minmax_##type, T, T, T, T, 0, MAX(MIN(a, b), c))                                                               \
    X(v_maxmin_##type, T, T, T, T, 0, MIN(MAX(a, b), c))                                                               \
    X(v_add_min_##type, T, T, T, T, 0, MIN((Value##T)((uint32_t)a + b), c))                                            \
    X(v_add_max_##type, T, T, T, T, 0, MAX((Value##T)((uint32_t)a + b), c))
#define ORDERING(X, type, T, traits)                                                                                   \
    EXTREMES(X, type, T)                                                                                               \
    X(v_min3_##type, T, T, T, T, traits, MIN(MIN(a, b), c))                                                            \
    X(v_max3_##type, T, T, T, T, traits, MAX(MAX(a, b), c))                                                            \
    X(v_med3_##type, T, T, T, T, traits, median(a, b, c))

// clang-format off
#define OPERATIONS(X) \
    X(v_mov_b32,           U32, U32, NO,  NO,  0, a) \
    X(v_mov_b64,           U64, U64, NO,  NO,  0, a) \
    X(v_accvgpr_read_b32,  U32, U32, NO,  NO,  0, a) \
    X(v_accvgpr_write_b32, U32, U32, NO,  NO,  0, a) \
    X(v_accvgpr_mov_b32,   U32, U32, NO,  NO,  0, a) \
    X(v_cndmask_b32,       U32, B32, B32, NO,  FLAG_IN, flag ? b : a) \
    X(v_mov_b16,           U16, U16, NO,  NO,  0, a) \
    X(v_cndmask_b16,       U16, B16, B16, NO,  FLAG_IN, flag ? b : a) \
    X(v_add_u64,           U64, U64, U64, NO,  0, a + b) \
    X(v_sub_u64,           U64, U64, U64, NO,  0, a - b) \
    X(v_mul_u64,           U64, U64, U64, NO,  0, (a * b)) \
    X(v_add_u32,           U32, U32, U32, NO,  SATURATES, is.clamp && a + b < a ? UINT32_MAX : a + b) \
    X(v_sub_u32,           U32, U32, U32, NO,  SATURATES, is.clamp && a < b ? 0 : a - b) \
    X(v_subrev_u32,        U32, U32, U32, NO,  SATURATES, is.clamp && b < a ? 0 : b - a) \
    X(v_add_i32,           I32, I32, I32, NO,  SATURATES, saturated((int64_t)a + b, is, INT32_MIN, INT32_MAX)) \
    X(v_sub_i32,           I32, I32, I32, NO,  SATURATES, saturated((int64_t)a - b, is, INT32_MIN, INT32_MAX)) \
    X(v_add_co_u32,        U32, U32, U32, NO,  FLAG_OUT, carrying((uint64_t)a + b, &flag)) \
    X(v_sub_co_u32,        U32, U32, U32, NO,  FLAG_OUT, carrying((uint64_t)a - b, &flag)) \
    X(v_subrev_co_u32,     U32, U32, U32, NO,  FLAG_OUT, carrying((uint64_t)b - a, &flag)) \
    X(v_addc_co_u32,       U32, U32, U32, NO,  FLAG_IN | FLAG_OUT, carrying((uint64_t)a + b + flag, &flag)) \
    X(v_subb_co_u32,       U32, U32, U32, NO,  FLAG_IN | FLAG_OUT, carrying((uint64_t)a - b - flag, &flag)) \
    X(v_subbrev_co_u32,    U32, U32, U32, NO,  FLAG_IN | FLAG_OUT, carrying((uint64_t)b - a - flag, &flag)) \
    X(v_add3_u32,          U32, U32, U32, U32, 0, a + b + c) \
    X(v_xad_u32,           U32, U32, U32, U32, 0, (a ^ b) + c) \
    X(v_sad_u32,           U32, U32, U32, U32, 0, MAX(a, b) - MIN(a, b) + c) \
    X(v_add_lshl_u32,      U32, U32, U32, U32, 0, (a + b) << (c & 31)) \
    X(v_lshl_add_u32,      U32, U32, U32, U32, 0, (a << (b & 31)) + c) \
    X(v_lshl_add_u64,      U64, U64, U32, U64, 0, (a << (b & 7)) + c) \
    X(v_mul_lo_u32,        U32, U32, U32, NO,  0, (a * b)) \
    X(v_mul_hi_u32,        U32, U32, U32, NO,  0, (uint64_t)a * b >> 32) \
    X(v_mul_hi_i32,        I32, I32, I32, NO,  0, (int64_t)a * b >> 32) \
    X(v_mul_u32_u24,       U32, U32, U32, NO,  0, product24(a, b)) \
    X(v_mul_i32_i24,       U32, U32, U32, NO,  0, signed_product24(a, b)) \
    X(v_mul_hi_u32_u24,    U32, U32, U32, NO,  0, product24(a, b) >> 32) \
    X(v_mul_hi_i32_i24,    U32, U32, U32, NO,  0, signed_product24(a, b) >> 32) \
    X(v_mad_u32_u24,       U32, U32, U32, U32, 0, product24(a, b) + c) \
    X(v_mad_i32_i24,       U32, U32, U32, U32, 0, signed_product24(a, b) + c) \
    X(v_mad_u32_u16,       U32, U16, U16, U32, 0, (uint32_t)a * b + c) \
    X(v_mad_i32_i16,       U32, I16, I16, U32, 0, (uint32_t)(a * b) + c) \
    X(v_mad_u64_u32,       U64, U32, U32, U64, FLAG_OUT, add_unsigned((uint64_t)a * b, c, &flag)) \
    X(v_mad_i64_i32,       U64, I32, I32, I64, FLAG_OUT, add_signed((int64_t)a * b, c, &flag)) \
    X(v_mad_u32,           U32, U32, U32, U32, 0, a * b + c) \
    X(v_mad_nc_u64_u32,    U64, U32, U32, U64, 0, (uint64_t)a * b + c) \
    X(v_mad_nc_i64_i32,    U64, I32, I32, I64, 0, (uint64_t)((int64_t)a * b) + c) \
    X(v_dot4_i32_i8,       I32, U32, U32, I32, SATURATES, saturated(dot(a, b, 8, true) + c, is, INT32_MIN, INT32_MAX)) \
    X(v_dot4_u32_u8,       U32, U32, U32, U32, SATURATES, saturated(dot(a, b, 8, false) + c, is, 0, UINT32_MAX)) \
    X(v_dot4c_i32_i8,      I32, U32, U32, I32, 0, dot(a, b, 8, true) + c) \
    X(v_not_b32,           U32, U32, NO,  NO,  0, ~a) \
    X(v_and_b32,           U32, U32, U32, NO,  0, (a & b)) \
    X(v_or_b32,            U32, U32, U32, NO,  0, a | b) \
    X(v_xor_b32,           U32, U32, U32, NO,  0, a ^ b) \
    X(v_xnor_b32,          U32, U32, U32, NO,  0, ~(a ^ b)) \
    X(v_not_b16,           U16, U16, NO,  NO,  0, ~a) \
    X(v_and_b16,           U16, U16, U16, NO,  0, (a & b)) \
    X(v_or_b16,            U16, U16, U16, NO,  0, a | b) \
    X(v_xor_b16,           U16, U16, U16, NO,  0, a ^ b) \
    X(v_xor3_b32,          U32, U32, U32, U32, 0, a ^ b ^ c) \
    X(v_or3_b32,           U32, U32, U32, U32, 0, a | b | c) \
    X(v_and_or_b32,        U32, U32, U32, U32, 0, (a & b) | c) \
    X(v_lshl_or_b32,       U32, U32, U32, U32, 0, a << (b & 31) | c) \
    X(v_bitop3_b32,        U32, U32, U32, U32, 0, by_truth_table(a, b, c, is.truth_table)) \
    X(v_bitop3_b16,        U16, U16, U16, U16, KEEPS_REST, by_truth_table(a, b, c, is.truth_table)) \
    X(v_lshlrev_b32,       U32, U32, U32, NO,  0, b << (a & 31)) \
    X(v_lshrrev_b32,       U32, U32, U32, NO,  0, b >> (a & 31)) \
    X(v_ashrrev_i32,       I32, U32, I32, NO,  0, b >> (a & 31)) \
    X(v_lshlrev_b64,       U64, U32, U64, NO,  0, b << (a & 63)) \
    X(v_lshrrev_b64,       U64, U32, U64, NO,  0, b >> (a & 63)) \
    X(v_ashrrev_i64,       I64, U32, I64, NO,  0, b >> (a & 63)) \
    X(v_alignbit_b32,      U32, U32, U32, U32, 0, joined(a, b) >> (c & 31)) \
    X(v_alignbyte_b32,     U32, U32, U32, U32, 0, joined(a, b) >> 8 * (c & 3)) \
    X(v_perm_b32,          U32, U32, U32, U32, 0, permuted(a, b, c)) \
    X(v_bfe_u32,           U32, U32, U32, U32, 0, a >> (b & 31) & ((1U << (c & 31)) - 1)) \
    X(v_bfe_i32,           I32, I32, U32, U32, 0, sign_extended(a >> (b & 31), c & 31)) \
    X(v_bfi_b32,           U32, U32, U32, U32, 0, (a & b) | (~a & c)) \
    X(v_bfm_b32,           U32, U32, U32, NO,  0, low_bits(a & 31) << (b & 31)) \
    X(v_bfrev_b32,         U32, U32, NO,  NO,  0, reversed(a, 32)) \
    X(v_ffbh_u32,          I32, U32, NO,  NO,  0, leading_zeros(a, 32)) \
    X(v_ffbh_i32,          I32, I32, NO,  NO,  0, leading_zeros(a < 0 ? ~a : a, 32)) \
    X(v_ffbl_b32,          I32, U32, NO,  NO,  0, trailing_zeros(a)) \
    X(v_bcnt_u32_b32,      U32, U32, U32, NO,  0, __builtin_popcount(a) + b) \
    X(v_mbcnt_lo_u32_b32,  U32, U32, U32, NO,  0, __builtin_popcountll(a & low_bits(lane)) + b) \
    X(v_mbcnt_hi_u32_b32,  U32, U32, U32, NO,  0, __builtin_popcountll(a & low_bits(lane) >> 32) + b) \
    X(v_add_u16,           U16, U16, U16, NO,  SATURATES, saturated(a + b, is, 0, UINT16_MAX)) \
    X(v_sub_u16,           U16, U16, U16, NO,  SATURATES, saturated(a - b, is, 0, UINT16_MAX)) \
    X(v_subrev_u16,        U16, U16, U16, NO,  SATURATES, saturated(b - a, is, 0, UINT16_MAX)) \
    X(v_add_i16,           I16, I16, I16, NO,  SATURATES | KEEPS_REST, saturated(a + b, is, INT16_MIN, INT16_MAX)) \
    X(v_sub_i16,           I16, I16, I16, NO,  SATURATES | KEEPS_REST, saturated(a - b, is, INT16_MIN, INT16_MAX)) \
    X(v_mul_lo_u16,        U16, U16, U16, NO,  0, (uint32_t)a * b) \
    X(v_mad_u16,           U16, U16, U16, U16, KEEPS_REST, (uint32_t)a * b + c) \
    X(v_mad_legacy_u16,    U16, U16, U16, U16, 0, (uint32_t)a * b + c) \
    X(v_lshlrev_b16,       U16, U16, U16, NO,  0, b << (a & 15)) \
    X(v_lshrrev_b16,       U16, U16, U16, NO,  0, b >> (a & 15)) \
    X(v_ashrrev_i16,       I16, U16, I16, NO,  0, b >> (a & 15)) \
    ORDERING(X, u32, U32, 0) ORDERING(X, u16, U16, KEEPS_REST) WITH_A_THIRD(X, u32, U32) EXTREMES(X, u64, U64) \
    ORDERING(X, i32, I32, 0) ORDERING(X, i16, I16, KEEPS_REST) WITH_A_THIRD(X, i32, I32) EXTREMES(X, i64, I64)
// clang-format on

OPERATIONS(VECTOR_DEFINE)
const Opcode INTEGER_OPCODES[] = {OPERATIONS(VECTOR_ROW){0}};
