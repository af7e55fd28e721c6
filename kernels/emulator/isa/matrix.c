/* Matrix instructions with one block: where their elements lie in the lanes. MFMA has 64 of those and WMMA 32, whose
 * layouts are those of Triton's LinearLayoutConversions.cpp. */
#include "base/numeric.h"
#include "kernels/emulator/isa/matrix_sums.h"
#include "kernels/emulator/isa/opcodes.h"
#include "kernels/emulator/isa/types.h"

/* CHOSEN is what cbsz says for A, and blgp for B. */
typedef enum { FP8, BF8, FP6, BF6, FP4, FP16, BFLOAT16, FP32, INT8, CHOSEN } Element;

typedef struct {
    int lanes, size, depth;
    Element elements[2];
    bool scaled;
} Shape;

enum { D, A, B, C, A_SCALE };

static Element element_of(const Instruction *instruction, int side) {
    Element element = ((const Shape *)instruction->detail)->elements[side];
    return element == CHOSEN ? (Element)instruction->modifiers[MODIFIER_CBSZ + side] : element;
}

static const SmallFloat *format_of(Element element, bool fnuz) {
    static const SmallFloat WORD = {.bits = 32}, BYTE = {.bits = 8};
    static const SmallFloat *const FORMATS[] = {&E4M3, &E5M2, &E2M3, &E3M2, &E2M1, &HALF, &BRAIN, &WORD, &BYTE};
    return fnuz && element == FP8 ? &E4M3_FNUZ : fnuz && element == BF8 ? &E5M2_FNUZ : FORMATS[MIN(element, INT8)];
}

static bool prepare(Instruction *instruction, Arena *arena) {
    (void)arena;
    Operand *operands = instruction->operands;
    for (int i = C; i < instruction->operand_count; i++)
        operand_resolve(&operands[i], F32);
    const Shape *shape = instruction->detail;
    for (Operand *scale = &operands[A_SCALE]; shape->scaled && shape->lanes == 32 && scale < operands + MAX_OPERANDS;
         scale++)
        if (scale->kind == OPERAND_INTEGER && !scale->bits)
            scale->bits = 0x7F7F7F7F; /* this constant stands for scales of 1 */
        else if (scale->kind != OPERAND_VECTOR)
            return false;
    int most_format = shape->elements[0] == CHOSEN ? FP4 : 0; /* elsewhere they broadcast */
    return operands[A].kind == OPERAND_VECTOR && operands[B].kind == OPERAND_VECTOR &&
           MAX(instruction->modifiers[MODIFIER_CBSZ], instruction->modifiers[MODIFIER_BLGP]) <= most_format;
}

static inline const uint32_t *row_of(const Wave *wave, const Operand *operand, int row, Row spare) {
    if (operand->kind == OPERAND_VECTOR)
        return wave->vector[operand->index + row];
    uint32_t value = (uint32_t)wave_uniform(wave, operand);
    for (int lane = 0; lane < LANES; lane++)
        spare[lane] = value;
    return spare;
}

/* Lane l holds row l % size, and the (l / size)th run of the depth. A run has at most 16 bytes, or 32 elements of 6
 * bits, and then the lanes take turns again. */
LANE_LOOPS static void unpack(const Wave *wave, const Instruction *instruction, int side, double *restrict values) {
    const Shape *shape = instruction->detail;
    Element element = element_of(instruction, side);
    SmallFloat format = *format_of(element, wave->dispatch->target->fnuz);
    int size = shape->size, runs = shape->lanes / size, count = shape->depth / runs;
    int run_length = MIN(count, format.bits == 6 ? 32 : 128 / format.bits);
    for (int i = 0; i < count; i++) {
        int shift = i * format.bits % 32;
        const uint32_t *codes = wave->vector[instruction->operands[A + side].index + i * format.bits / 32];
        Row straddling;
        if (shift + format.bits > 32) {
            for (int lane = 0; lane < LANES; lane++)
                straddling[lane] = codes[lane] >> shift | codes[LANES + lane] << (32 - shift);
            codes = straddling;
            shift = 0;
        }
        float decoded[LANES];
        if (element == FP32 || element == BFLOAT16)
            for (int lane = 0; lane < LANES; lane++)
                decoded[lane] = float_of_bits(codes[lane] >> shift << (32 - format.bits));
        else if (element == INT8)
            for (int lane = 0; lane < LANES; lane++)
                decoded[lane] = (int8_t)(codes[lane] >> shift);
        else
            for (int lane = 0; lane < LANES; lane++)
                decoded[lane] = small_decode(format, codes[lane] >> shift);
        double *first = values + (i + i / run_length * (runs - 1) * run_length) * size;
        for (int lane = 0; lane < shape->lanes; lane += 16) {
            double *run = first + (lane & -size) * run_length + (lane & (size - 1));
#pragma omp simd
            for (int j = 0; j < 16; j++)
                run[j] = decoded[lane + j];
        }
    }
}

/* Each scale covers 32 of the depth. An MFMA has the next in the next lanes, and a WMMA in the next byte. */
LANE_LOOPS static void scale(const Wave *wave, const Instruction *instruction, int side, double *restrict values) {
    const Shape *shape = instruction->detail;
    int byte = (instruction->modifiers[MODIFIER_OP_SEL] >> side & 1) +
               2 * (instruction->modifiers[MODIFIER_OP_SEL_HI] >> side & 1);
    Row spare;
    const uint32_t *codes = row_of(wave, &instruction->operands[A_SCALE + side], 0, spare);
    double scales[LANES];
    int first_lane = 16 * instruction->modifiers[MODIFIER_A_SCALE_ROW + side];
    for (int i = 0; i < LANES; i++) {
        int code = (int)((shape->lanes == 32 ? codes[first_lane + i % 16] >> i / 16 * 8 : codes[i] >> 8 * byte) & 0xFF);
        scales[i] = code == 0xFF ? NAN : two_to_the(code - 127);
    }
    for (int k = 0; k < shape->depth; k++)
        for (int first = 0; first < shape->size; first += 16)
            for (int j = 0; j < 16; j++)
                values[k * shape->size + first + j] *= scales[k / 32 * shape->size + first + j];
}

/* Where 16 lanes of an accumulator register, from `lane` on, lie in the sums. */
static int place_of(int lanes, int size, int row, int lane) {
    int run = lanes == 32 ? 8 : 4;
    return (row & -run) * lanes + (lane & -size) * run + (row & (run - 1)) * size + (lane & (size - 1));
}

LANE_LOOPS static void read_sums(const Wave *wave, const Operand *from, bool integer, Product *product) {
    int lanes = wave->dispatch->target->lanes;
    for (int row = 0; row < product->size * product->size / lanes; row++) {
        Row spare;
        const uint32_t *words = row_of(wave, from, row, spare);
        for (int lane = 0; lane < lanes; lane += 16) {
            double *sums = product->sums + place_of(lanes, product->size, row, lane);
#pragma omp simd
            for (int j = 0; j < 16; j++)
                sums[j] = integer ? (double)(int32_t)words[lane + j] : float_of_bits(words[lane + j]);
        }
    }
}

/* Matrix instructions ignore EXEC. */
LANE_LOOPS static void write_sums(Wave *wave, const Operand *to, bool integer, const Product *product) {
    int lanes = wave->dispatch->target->lanes;
    for (int row = 0; row < product->size * product->size / lanes; row++)
        for (int lane = 0; lane < lanes; lane += 16) {
            const double *sums = product->sums + place_of(lanes, product->size, row, lane);
            uint32_t *words = wave->vector[to->index + row] + lane;
#pragma omp simd
            for (int j = 0; j < 16; j++)
                words[j] = integer ? (uint32_t)bits_of_double(sums[j] + 0x1.8p52) : bits_of_float((float)sums[j]);
        }
}

static void run(Wave *wave, const Instruction *instruction) {
    const Shape *shape = instruction->detail;
    const Target *target = wave->dispatch->target;
    Product product;
    product.size = shape->size;
    product.depth = shape->depth;
    for (int side = 0; side < 2; side++) {
        unpack(wave, instruction, side, side ? product.b : product.a);
        if (shape->scaled)
            scale(wave, instruction, side, side ? product.b : product.a);
    }
    bool integer = shape->elements[0] == INT8;
    read_sums(wave, &instruction->operands[C], integer, &product);
    if (target->published_sums && shape->elements[0] <= BFLOAT16)
        sum_as_published(&product, *format_of(shape->elements[0], target->fnuz),
                         *format_of(shape->elements[1], target->fnuz));
    else
        sum_exactly(&product);
    write_sums(wave, &instruction->operands[D], integer, &product);
}

/* A WMMA of 32 rows is two of 16. The second has the next registers, and the upper lanes' scales. */
static void run_twice(Wave *wave, const Instruction *instruction) {
    run(wave, instruction);
    Instruction lower = *instruction;
    for (int i = D; i <= C; i++)
        if (i != B && lower.operands[i].kind == OPERAND_VECTOR)
            lower.operands[i].index += lower.operands[i].width / 2;
    lower.modifiers[MODIFIER_A_SCALE_ROW] = 1;
    run(wave, &lower);
}

static const Form FORM = {run, prepare, WITH_RANGE(OP_SEL, OP_SEL_HI) | WITH_RANGE(CBSZ, B_SCALE_ROW)},
                  TWICE = {run_twice, prepare, WITH(B_SCALE_ROW)};

/* Each comes as 16 × 16 × `deep` and as 32 × 32 × `shallow`. */
#define ROWS(result, deep, shallow, suffix, a, b, scaled)                                                              \
    {"v_mfma_" result "_16x16x" #deep "_" suffix, &FORM, &(const Shape){64, 16, deep, {a, b}, scaled}},                \
        {"v_mfma_" result "_32x32x" #shallow "_" suffix, &FORM, &(const Shape){64, 32, shallow, {a, b}, scaled}},
#define WMMA(result, depth, suffix, a, b, scaled)                                                                      \
    {"v_wmma_" result "_16x16x" #depth "_" suffix, &FORM, &(const Shape){32, 16, depth, {a, b}, scaled}},
#define EIGHT_BITS(suffix, a, b)                                                                                       \
    ROWS("f32", 32, 16, suffix, a, b, false) WMMA("f32", 64, suffix, a, b, false) WMMA("f32", 128, suffix, a, b, false)

// clang-format off
const Opcode MATRIX_OPCODES[] = {
    ROWS("f32",       4,   2,  "f32",     FP32,   FP32,   false)
    ROWS("f32",       16,  8,  "f16",     FP16,   FP16,   false)
    ROWS("f32",       32,  16, "f16",     FP16,   FP16,   false)
    ROWS("f32",       16,  8,  "bf16",    BFLOAT16, BFLOAT16, false)
    ROWS("f32",       32,  16, "bf16",    BFLOAT16, BFLOAT16, false)
    EIGHT_BITS("fp8_fp8", FP8, FP8)
    EIGHT_BITS("fp8_bf8", FP8, BF8)
    EIGHT_BITS("bf8_fp8", BF8, FP8)
    EIGHT_BITS("bf8_bf8", BF8, BF8)
    ROWS("i32",       32,  16, "i8",      INT8,   INT8,   false)
    ROWS("i32",       64,  32, "i8",      INT8,   INT8,   false)
    ROWS("f32",       128, 64, "f8f6f4",  CHOSEN, CHOSEN, false)
    ROWS("scale_f32", 128, 64, "f8f6f4",  CHOSEN, CHOSEN, true)
    WMMA("f32",       4,   "f32",    FP32,   FP32,   false)
    WMMA("f32",       32,  "f16",    FP16,   FP16,   false)
    WMMA("f32",       32,  "bf16",   BFLOAT16, BFLOAT16, false)
    WMMA("f32",       128, "f8f6f4", CHOSEN, CHOSEN, false)
    WMMA("scale_f32", 128, "f8f6f4", CHOSEN, CHOSEN, true)
    {"v_wmma_f32_32x16x128_f4",       &TWICE, &(const Shape){32, 16, 128, {FP4, FP4}, false}},
    {"v_wmma_scale_f32_32x16x128_f4", &TWICE, &(const Shape){32, 16, 128, {FP4, FP4}, true}},
    {0},
};
// clang-format on
