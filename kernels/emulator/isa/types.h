/* The types of operands. Each has a C type, and a way to read it from and write it to a lane of consecutive rows. */
#pragma once

#include "kernels/emulator/isa/small_floats.h"
#include "kernels/emulator/machine/instruction.h"

/* B16 and B32 are moved as they are, but take a float's sign modifiers. F16 and BF16 are computed in double, and so
 * rounded once. */
#define TYPES(X)                                                                                                       \
    X(NO, int, 0, 0, value)                                                                                            \
    X(U8, uint8_t, 8, low, value)                                                                                      \
    X(U16, uint16_t, 16, low, value)                                                                                   \
    X(B16, uint16_t, 16, low, value)                                                                                   \
    X(I16, int16_t, 16, low, (uint16_t)value)                                                                          \
    X(F16, double, 16, small_decode(HALF, low), small_encode(HALF, value, NEAREST))                                    \
    X(BF16, double, 16, small_decode(BRAIN, low), small_encode(BRAIN, value, NEAREST))                                 \
    X(U32, uint32_t, 32, low, value)                                                                                   \
    X(B32, uint32_t, 32, low, value)                                                                                   \
    X(I32, int32_t, 32, low, value)                                                                                    \
    X(F32, float, 32, float_of_bits(low), bits_of_float(value))                                                        \
    X(U64, uint64_t, 64, both, value)                                                                                  \
    X(I64, int64_t, 64, both, value)                                                                                   \
    X(F64, double, 64, double_of_bits(both), bits_of_double(value))

#define TYPE_NAME(name, c_type, bits, from_bits, to_bits) name,
typedef enum { TYPES(TYPE_NAME) } Type;
#undef TYPE_NAME

#define TYPE_WIDTH(name, c_type, bits, from_bits, to_bits) bits,
static const int TYPE_BITS[] = {TYPES(TYPE_WIDTH)};
#undef TYPE_WIDTH

#define TYPE_ACCESS(name, c_type, bits, from_bits, to_bits)                                                            \
    typedef c_type Value##name;                                                                                        \
    static inline c_type read_##name(Row *rows, int lane) {                                                            \
        uint32_t low = (bits) ? rows[0][lane] : 0;                                                                     \
        uint64_t both = low | ((bits) > 32 ? (uint64_t)rows[1][lane] << 32 : 0);                                       \
        (void)both;                                                                                                    \
        return (c_type)(from_bits);                                                                                    \
    }                                                                                                                  \
    static inline void write_##name(Row *rows, int lane, c_type value) {                                               \
        uint64_t both = (uint64_t)(to_bits);                                                                           \
        rows[0][lane] = (uint32_t)both;                                                                                \
        if ((bits) > 32)                                                                                               \
            rows[1][lane] = (uint32_t)(both >> 32);                                                                    \
    }
TYPES(TYPE_ACCESS)
#undef TYPE_ACCESS

/* Turns a constant into the bits that it has as an operand of that type. For BF16 they are those of a float. */
static inline void operand_resolve(Operand *operand, Type type) {
    double real = double_of_bits(operand->bits);
    if (operand->kind == OPERAND_REAL && TYPE_BITS[type] < 64)
        operand->bits = type == F16 || type == B16 ? small_encode(HALF, real, NEAREST) : bits_of_float((float)real);
    else if (operand->kind == OPERAND_LITERAL && operand->bits <= UINT32_MAX && (type == F64 || type == I64))
        operand->bits = type == F64 ? operand->bits << 32 : (uint64_t)(int32_t)operand->bits;
    if (operand->kind > OPERAND_INTEGER)
        operand->kind = OPERAND_INTEGER;
}
