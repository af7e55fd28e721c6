/* Conversions between number formats. */
#include "kernels/emulator/isa/bits.h"
#include "kernels/emulator/isa/vector.h"

/* Toward zero, saturating, and 0 for NaN. */
static inline int64_t integer_within(double value, double least, double most) {
    return (int64_t)(value >= most ? most : value > least ? value : isnan(value) ? 0 : least);
}

static inline SmallFloat fp8(Settings is) {
    return is.fnuz ? E4M3_FNUZ : E4M3;
}

static inline SmallFloat bf8(Settings is) {
    return is.fnuz ? E5M2_FNUZ : E5M2;
}

static inline uint32_t encode_pair(SmallFloat format, double low, double high, Rounding rounding) {
    return small_encode(format, low, rounding) | small_encode(format, high, rounding) << format.bits;
}

/* Only the exponent of a scale counts, as an E8M0 number. */
static inline double scale_of(uint32_t bits) {
    int exponent = (int)(bits >> 23 & 0xFF);
    return exponent == 0xFF ? NAN : two_to_the(exponent - 127);
}

static inline double element(SmallFloat format, uint32_t codes, int index) {
    return small_decode(format, codes >> index * format.bits);
}

static inline uint64_t pair_as_floats(SmallFloat from, uint32_t codes, double scale) {
    return bits_of_float((float)(element(from, codes, 0) * scale)) |
           (uint64_t)bits_of_float((float)(element(from, codes, 1) * scale)) << 32;
}

static inline uint32_t convert_pair(SmallFloat from, SmallFloat to, uint32_t codes, double scale, Rounding rounding) {
    return encode_pair(to, element(from, codes, 0) * scale, element(from, codes, 1) * scale, rounding);
}

static inline uint32_t halves(int64_t low, int64_t high) {
    return (uint16_t)low | (uint32_t)high << 16;
}

/* PAIR is the type that holds two codes. */
#define SCALED(X, name, format, PAIR)                                                                                  \
    X(v_cvt_scalef32_pk_##name##_f32, PAIR, F32, F32, B32, KEEPS_REST,                                                 \
      encode_pair(format, a / scale_of(c), b / scale_of(c), is.narrowing))                                             \
    X(v_cvt_scalef32_pk_##name##_f16, PAIR, U32, B32, NO, KEEPS_REST,                                                  \
      convert_pair(HALF, format, a, 1 / scale_of(b), is.narrowing))                                                    \
    X(v_cvt_scalef32_pk_##name##_bf16, PAIR, U32, B32, NO, KEEPS_REST,                                                 \
      convert_pair(BRAIN, format, a, 1 / scale_of(b), is.narrowing))                                                   \
    X(v_cvt_scalef32_pk_f32_##name, U64, PAIR, B32, NO, 0, pair_as_floats(format, a, scale_of(b)))                     \
    X(v_cvt_scalef32_pk_f16_##name, U32, PAIR, B32, NO, 0, convert_pair(format, HALF, a, scale_of(b), is.narrowing))   \
    X(v_cvt_scalef32_pk_bf16_##name, U32, PAIR, B32, NO, 0, convert_pair(format, BRAIN, a, scale_of(b), is.narrowing))

#define EIGHT_BITS(X, name)                                                                                            \
    X(v_cvt_pk_##name##_f32, U16, F32, F32, NO, KEEPS_REST, encode_pair(name(is), a, b, is.narrowing))                 \
    X(v_cvt_f32_##name, F32, U8, NO, NO, 0, small_decode(name(is), a))                                                 \
    X(v_cvt_pk_f32_##name, U64, U16, NO, NO, 0, pair_as_floats(name(is), a, 1))                                        \
    X(v_cvt_scalef32_f32_##name, F32, U8, B32, NO, 0, small_decode(name(is), a) * scale_of(b))                         \
    SCALED(X, name, name(is), U16)

// clang-format off
#define OPERATIONS(X) \
    X(v_cvt_f32_i32,       F32, I32, NO,  NO, 0, a) \
    X(v_cvt_f32_u32,       F32, U32, NO,  NO, 0, a) \
    X(v_cvt_f64_i32,       F64, I32, NO,  NO, 0, a) \
    X(v_cvt_f64_u32,       F64, U32, NO,  NO, 0, a) \
    X(v_cvt_f16_i16,       F16, I16, NO,  NO, 0, a) \
    X(v_cvt_f16_u16,       F16, U16, NO,  NO, 0, a) \
    X(v_cvt_f32_f64,       F32, F64, NO,  NO, 0, a) \
    X(v_cvt_f64_f32,       F64, F32, NO,  NO, 0, a) \
    X(v_cvt_f32_f16,       F32, F16, NO,  NO, 0, a) \
    X(v_cvt_f16_f32,       U16, F32, NO,  NO, 0, small_encode(HALF, a, is.narrowing)) \
    X(v_cvt_f32_bf16,      U32, U16, NO,  NO, 0, (uint32_t)a << 16) \
    X(v_cvt_i32_f32,       I32, F32, NO,  NO, 0, integer_within(a, INT32_MIN, INT32_MAX)) \
    X(v_cvt_i32_f64,       I32, F64, NO,  NO, 0, integer_within(a, INT32_MIN, INT32_MAX)) \
    X(v_cvt_u32_f32,       U32, F32, NO,  NO, 0, integer_within(a, 0, UINT32_MAX)) \
    X(v_cvt_u32_f64,       U32, F64, NO,  NO, 0, integer_within(a, 0, UINT32_MAX)) \
    X(v_cvt_i16_f16,       I16, F16, NO,  NO, 0, integer_within(a, INT16_MIN, INT16_MAX)) \
    X(v_cvt_u16_f16,       U16, F16, NO,  NO, 0, integer_within(a, 0, UINT16_MAX)) \
    X(v_cvt_u32_u16,       U32, U16, NO,  NO, 0, a) \
    X(v_cvt_i32_i16,       I32, I16, NO,  NO, 0, a) \
    X(v_cvt_hi_f32_f16,    F32, U32, NO,  NO, 0, element(HALF, a, 1)) \
    X(v_cvt_f32_ubyte0,    F32, U32, NO,  NO, 0, a & 0xFF) \
    X(v_cvt_f32_ubyte1,    F32, U32, NO,  NO, 0, a >> 8 & 0xFF) \
    X(v_cvt_f32_ubyte2,    F32, U32, NO,  NO, 0, a >> 16 & 0xFF) \
    X(v_cvt_f32_ubyte3,    F32, U32, NO,  NO, 0, a >> 24) \
    X(v_cvt_off_f32_i4,    F32, U32, NO,  NO, 0, (float)sign_extended(a, 4) / 16) \
    X(v_cvt_pk_bf16_f32,   U32, F32, F32, NO, 0, encode_pair(BRAIN, a, b, is.narrowing)) \
    X(v_cvt_pk_f16_f32,    U32, F32, F32, NO, 0, encode_pair(HALF, a, b, is.narrowing)) \
    X(v_cvt_pkrtz_f16_f32, U32, F32, F32, NO, 0, encode_pair(HALF, a, b, TOWARD_ZERO)) \
    X(v_pack_b32_f16,      U32, F16, F16, NO, 0, encode_pair(HALF, a, b, NEAREST)) \
    X(v_cvt_pk_u16_u32,    U32, U32, U32, NO, 0, halves(clamped(a, 0, UINT16_MAX), clamped(b, 0, UINT16_MAX))) \
    X(v_cvt_pk_i16_i32,    U32, I32, I32, NO, 0, halves(clamped(a, INT16_MIN, INT16_MAX), clamped(b, INT16_MIN, INT16_MAX))) \
    EIGHT_BITS(X, fp8) \
    EIGHT_BITS(X, bf8) \
    SCALED(X, fp4, E2M1, U8)
// clang-format on

OPERATIONS(VECTOR_DEFINE)

/* gfx1250 scales and narrows eight values at once. Their source is fp32 if it is NULL. */
typedef struct {
    const SmallFloat *from, *to;
} Narrowing;

static bool prepare_eight(Instruction *instruction, Arena *arena) {
    (void)arena;
    operand_resolve(&instruction->operands[2], F32);
    return instruction->operands[1].kind == OPERAND_VECTOR;
}

static void narrow_eight(Wave *wave, const Instruction *instruction) {
    const Narrowing *narrowing = instruction->detail;
    const Operand *operands = instruction->operands;
    Row codes[2] = {0}, *values = &wave->vector[operands[1].index];
    for (int lane = 0; lane < wave->dispatch->target->lanes; lane++) {
        double scale = scale_of(operands[2].kind == OPERAND_VECTOR ? wave->vector[operands[2].index][lane]
                                                                   : (uint32_t)wave_uniform(wave, &operands[2]));
        for (int i = 0, bit = 0; i < 8; i++, bit += narrowing->to->bits) {
            double value = narrowing->from ? element(*narrowing->from, values[i / 2][lane], i % 2)
                                           : float_of_bits(values[i][lane]);
            codes[bit / 32][lane] |=
                small_encode(*narrowing->to, value / scale, wave->mode & MODE_SATURATE ? NEAREST_SATURATING : NEAREST)
                << bit % 32;
        }
    }
    for (int row = 0; row < operands[0].width; row++)
        row_write(wave->vector[operands[0].index + row], codes[row], wave_pair(wave, EXEC));
}

static const Form EIGHT = {narrow_eight, prepare_eight, 0};
#define EIGHT_ROW(name, from, to) {"v_cvt_scalef32_pk8_" name, &EIGHT, &(const Narrowing){from, &(to)}},
#define EIGHT_ROWS(name, to)                                                                                           \
    EIGHT_ROW(name "_f32", NULL, to) EIGHT_ROW(name "_f16", &HALF, to) EIGHT_ROW(name "_bf16", &BRAIN, to)

const Opcode CONVERSION_OPCODES[] = {OPERATIONS(VECTOR_ROW) EIGHT_ROWS("fp8", E4M3) EIGHT_ROWS("bf8", E5M2)
                                         EIGHT_ROWS("fp4", E2M1){0}};
