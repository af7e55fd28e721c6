/* Loads, stores and atomics. */
#include "base/numeric.h"
#include "kernels/emulator/isa/extremes.h"
#include "kernels/emulator/isa/small_floats.h"
#include "kernels/emulator/isa/spaces.h"

static uint64_t add_halves(SmallFloat format, uint32_t a, uint32_t b) {
    return small_encode(format, (double)small_decode(format, a) + small_decode(format, b), NEAREST) |
           small_encode(format, (double)small_decode(format, a >> 16) + small_decode(format, b >> 16), NEAREST) << 16;
}

#define COMBINE(name, Value, expression)                                                                               \
    static uint64_t name(uint64_t old, uint64_t operand) {                                                             \
        Value a = (Value)old, b = (Value)operand;                                                                      \
        (void)a;                                                                                                       \
        return (uint64_t)(expression);                                                                                 \
    }
// clang-format off
COMBINE(swap,     uint64_t, b)
COMBINE(add,      uint64_t, a + b)
COMBINE(subtract, uint64_t, a - b)
COMBINE(bit_and,  uint64_t, (a & b))
COMBINE(bit_or,   uint64_t, a | b)
COMBINE(bit_xor,  uint64_t, a ^ b)
COMBINE(min_u,    uint64_t, MIN(a, b))
COMBINE(max_u,    uint64_t, MAX(a, b))
COMBINE(min_i32,  int32_t,  MIN(a, b))
COMBINE(max_i32,  int32_t,  MAX(a, b))
COMBINE(min_i64,  int64_t,  MIN(a, b))
COMBINE(max_i64,  int64_t,  MAX(a, b))
COMBINE(increment, uint64_t, a >= b ? 0 : a + 1)
COMBINE(decrement, uint64_t, a == 0 || a > b ? b : a - 1)
COMBINE(add_f32,  uint32_t, bits_of_float(float_of_bits(a) + float_of_bits(b)))
COMBINE(add_f64,  uint64_t, bits_of_double(double_of_bits(a) + double_of_bits(b)))
COMBINE(min_f32,  uint32_t, bits_of_float(least_float(float_of_bits(a), float_of_bits(b))))
COMBINE(max_f32,  uint32_t, bits_of_float(greatest_float(float_of_bits(a), float_of_bits(b))))
COMBINE(add_f16s, uint32_t, add_halves(HALF, a, b))
COMBINE(add_bf16s, uint32_t, add_halves(BRAIN, a, b))

#define ROW(name, form, ...) {name, &(form), &(const Transfer){.direction = __VA_ARGS__}},
#define IN_MEMORY(name, ...) \
    ROW("global_" name, FLAT_FORM, __VA_ARGS__) ROW("flat_" name, FLAT_FORM, __VA_ARGS__) \
    ROW("buffer_" name, BUFFER_FORM, __VA_ARGS__)
/* Each has one name in memory and another in LDS. */
#define MOVE(name, lds_name, ...) \
    IN_MEMORY(name, __VA_ARGS__) ROW("scratch_" name, SCRATCH_FORM, __VA_ARGS__) ROW("ds_" lds_name, LDS_FORM, __VA_ARGS__)
#define IN_LDS(name, type, ...) \
    ROW("ds_" name "_" type, LDS_FORM, __VA_ARGS__) ROW("ds_" name "_rtn_" type, LDS_FORM, __VA_ARGS__)
#define UPDATE(name, lds_name, type, ...) \
    IN_MEMORY("atomic_" name, ATOMIC, __VA_ARGS__) IN_MEMORY("atomic_" lds_name "_" type, ATOMIC, __VA_ARGS__) \
    IN_LDS(lds_name, type, ATOMIC, __VA_ARGS__)
#define UPDATES(name, lds_name, letter, narrow, wide) \
    UPDATE(name, lds_name, letter "32", .bytes = 4, .combine = (narrow)) \
    UPDATE(name "_x2", lds_name, letter "64", .bytes = 8, .combine = (wide))
#define SCALAR(name, ...) \
    ROW("s_" name, SCALAR_LOAD_FORM, LOAD, __VA_ARGS__) ROW("s_buffer_" name, SCALAR_LOAD_FORM, LOAD, __VA_ARGS__)
#define PAIRS(name, direction) \
    ROW("ds_" name "2_b32", LDS_PAIR_FORM, direction, .bytes = 4, .pair_stride = 4) \
    ROW("ds_" name "2_b64", LDS_PAIR_FORM, direction, .bytes = 8, .pair_stride = 8) \
    ROW("ds_" name "2st64_b32", LDS_PAIR_FORM, direction, .bytes = 4, .pair_stride = 64 * 4) \
    ROW("ds_" name "2st64_b64", LDS_PAIR_FORM, direction, .bytes = 8, .pair_stride = 64 * 8)

const Opcode MEMORY_OPCODES[] = {
    MOVE("load_ubyte",         "read_u8",          LOAD,  .bytes = 1)
    MOVE("load_sbyte",         "read_i8",          LOAD,  .bytes = 1, .is_signed = true)
    MOVE("load_ushort",        "read_u16",         LOAD,  .bytes = 2)
    MOVE("load_sshort",        "read_i16",         LOAD,  .bytes = 2, .is_signed = true)
    MOVE("load_dword",         "read_b32",         LOAD,  .bytes = 4)
    MOVE("load_dwordx2",       "read_b64",         LOAD,  .bytes = 8)
    MOVE("load_dwordx3",       "read_b96",         LOAD,  .bytes = 12)
    MOVE("load_dwordx4",       "read_b128",        LOAD,  .bytes = 16)
    MOVE("store_byte",         "write_b8",         STORE, .bytes = 1)
    MOVE("store_byte_d16_hi",  "write_b8_d16_hi",  STORE, .bytes = 1, .from_high_half = true)
    MOVE("store_short",        "write_b16",        STORE, .bytes = 2)
    MOVE("store_short_d16_hi", "write_b16_d16_hi", STORE, .bytes = 2, .from_high_half = true)
    MOVE("store_dword",        "write_b32",        STORE, .bytes = 4)
    MOVE("store_dwordx2",      "write_b64",        STORE, .bytes = 8)
    MOVE("store_dwordx3",      "write_b96",        STORE, .bytes = 12)
    MOVE("store_dwordx4",      "write_b128",       STORE, .bytes = 16)
    PAIRS("read", LOAD)
    PAIRS("write", STORE)
    ROW("global_load_lds_dword",   FLAT_FORM, LOAD_TO_LDS, .bytes = 4)
    ROW("global_load_lds_dwordx3", FLAT_FORM, LOAD_TO_LDS, .bytes = 12)
    ROW("global_load_lds_dwordx4", FLAT_FORM, LOAD_TO_LDS, .bytes = 16)
    ROW("ds_read_b64_tr_b16", LDS_TRANSPOSE_FORM, LOAD, .bytes = 8,  .transposed = 0x0C)
    ROW("ds_read_b64_tr_b8", LDS_TRANSPOSE_FORM, LOAD, .bytes = 8,  .transposed = 0x0E)
    ROW("ds_read_b64_tr_b4", LDS_TRANSPOSE_FORM, LOAD, .bytes = 8,  .transposed = 0x0F)
    ROW("ds_read_tr16_b128", LDS_TRANSPOSE_FORM, LOAD, .bytes = 16, .transposed = 0x07)
    ROW("ds_read_tr8_b64",   LDS_TRANSPOSE_FORM, LOAD, .bytes = 8,  .transposed = 0x0B)
    ROW("ds_read_tr4_b64",   LDS_TRANSPOSE_FORM, LOAD, .bytes = 8,  .transposed = 0x17)
    SCALAR("load_ubyte",    .bytes = 1)
    SCALAR("load_sbyte",    .bytes = 1, .is_signed = true)
    SCALAR("load_ushort",   .bytes = 2)
    SCALAR("load_sshort",   .bytes = 2, .is_signed = true)
    SCALAR("load_dword",    .bytes = 4)
    SCALAR("load_dwordx2",  .bytes = 8)
    SCALAR("load_dwordx3",  .bytes = 12)
    SCALAR("load_dwordx4",  .bytes = 16)
    SCALAR("load_dwordx8",  .bytes = 32)
    SCALAR("load_dwordx16", .bytes = 64)
    UPDATES("swap",    "wrxchg", "b", swap, swap)
    UPDATES("cmpswap", "cmpst",  "b", NULL, NULL)
    UPDATES("add",     "add",    "u", add, add)
    UPDATES("sub",     "sub",    "u", subtract, subtract)
    UPDATES("and",     "and",    "b", bit_and, bit_and)
    UPDATES("or",      "or",     "b", bit_or, bit_or)
    UPDATES("xor",     "xor",    "b", bit_xor, bit_xor)
    UPDATES("umin",    "min",    "u", min_u, min_u)
    UPDATES("umax",    "max",    "u", max_u, max_u)
    UPDATES("smin",    "min",    "i", min_i32, min_i64)
    UPDATES("smax",    "max",    "i", max_i32, max_i64)
    UPDATES("inc",     "inc",    "u", increment, increment)
    UPDATES("dec",     "dec",    "u", decrement, decrement)
    UPDATE("add_f32",     "add",    "f32",  .bytes = 4, .combine = add_f32, .adds_floats = true)
    UPDATE("add_f64",     "add",    "f64",  .bytes = 8, .combine = add_f64, .adds_floats = true)
    UPDATE("pk_add_f16",  "pk_add", "f16",  .bytes = 4, .combine = add_f16s, .adds_floats = true)
    UPDATE("pk_add_bf16", "pk_add", "bf16", .bytes = 4, .combine = add_bf16s, .adds_floats = true)
    IN_LDS("min", "f32", ATOMIC, .bytes = 4, .combine = min_f32)
    IN_LDS("max", "f32", ATOMIC, .bytes = 4, .combine = max_f32)
    {0},
};
// clang-format on
