#include "kernels/emulator/isa/vector.h"

#include "kernels/emulator/isa/dpp.h"

static bool takes_sign_modifiers(Type type) {
    return type == F16 || type == F32 || type == F64 || type == BF16 || type == B16 || type == B32;
}

/* Returns how many sources the operation has. */
static int arrange_operands(Instruction *instruction, const VectorOperation *operation) {
    Operand written[MAX_OPERANDS], *operands = instruction->operands;
    memcpy(written, operands, sizeof written);
    memset(operands + 1, 0, sizeof written - sizeof *written);
    int next = 1, count = 0;
    if (operation->traits & FLAG_OUT)
        operands[FLAG_RESULT] = written[next++];
    Operand left_out =
        has_modifier(instruction, MODIFIER_BITOP3) ? (Operand){.kind = OPERAND_INTEGER} : written[RESULT];
    left_out.bank_of = 1 + RESULT;
    for (; count < 3 && operation->sources[count] != NO; count++)
        operands[SOURCE_0 + count] = next < instruction->operand_count ? written[next++] : left_out;
    Operand vcc = {.kind = OPERAND_SCALAR, .index = VCC, .width = 2};
    if (operation->traits & FLAG_IN)
        operands[FLAG_SOURCE] = next < instruction->operand_count ? written[next] : vcc;
    return count;
}

/* Turns op_sel into the parts that SDWA would name. False if it has a bit with no meaning here. */
static bool select_parts(Instruction *instruction, const VectorOperation *operation, int source_count) {
    Operand *operands = instruction->operands;
    int left = instruction->modifiers[MODIFIER_OP_SEL];
    for (int i = 0; i < source_count; i++) {
        Operand *source = &operands[SOURCE_0 + i];
        source->from_half = instruction->modifiers[MODIFIER_OP_SEL_HI] >> i & 1;
        source->from_bf16 = source->from_half && operation->traits & MIXES_BF16;
        if (operation->sources[i] == U8 && left & 3) {
            source->part = PART_BYTE_0 + (left & 3);
            left &= ~3;
        } else if ((source->from_half || TYPE_BITS[operation->sources[i]] == 16) && left >> i & 1) {
            source->part = PART_WORD_1;
            left &= ~(1 << i);
        }
    }
    if (has_modifier(instruction, MODIFIER_BYTE_SEL))
        operands[SOURCE_0].part = PART_BYTE_0 + instruction->modifiers[MODIFIER_BYTE_SEL];
    if (operands[RESULT].part && !(instruction->present & SDWA_MODIFIERS)) { /* named as a half, such as v1.h */
        left &= (1 << source_count) - 1;
        instruction->modifiers[MODIFIER_DST_UNUSED] = UNUSED_KEPT;
    } else if (operation->traits & KEEPS_REST && operands[RESULT].kind == OPERAND_VECTOR) {
        bool high = left >> source_count & 1 || operation->traits & WRITES_HIGH;
        operands[RESULT].part = operation->result == U8 ? PART_BYTE_0 + (left >> 2) : PART_WORD_0 + high;
        left &= operation->result == U8 ? 3 : ~(1 << source_count);
        instruction->modifiers[MODIFIER_DST_UNUSED] = UNUSED_KEPT;
    }
    return !left && (operation->traits & MIXED || !has_modifier(instruction, MODIFIER_OP_SEL_HI));
}

bool vector_prepare(Instruction *instruction, const VectorOperation *operation, Arena *arena) {
    int source_count = arrange_operands(instruction, operation);
    Operand *operands = instruction->operands;
    if (instruction->present & SDWA_MODIFIERS) {
        operands[RESULT].part = instruction->modifiers[MODIFIER_DST_SEL];
        operands[SOURCE_0].part = instruction->modifiers[MODIFIER_SRC0_SEL];
        operands[SOURCE_0 + 1].part = instruction->modifiers[MODIFIER_SRC1_SEL];
    }
    if (!select_parts(instruction, operation, source_count))
        return false;
    for (int i = 0; i < source_count; i++) {
        Operand *source = &operands[SOURCE_0 + i];
        if (source->from_bf16 && source->kind == OPERAND_REAL && source->part != PART_WORD_1)
            return false; /* compilers disagree on what the lower half of a constant holds */
        operand_resolve(source, source->from_bf16 ? BF16 : source->from_half ? F16 : operation->sources[i]);
        if ((source->negate || source->absolute) && !takes_sign_modifiers(operation->sources[i]))
            return false;
    }
    if (has_modifier(instruction, MODIFIER_CLAMP) && operation->result != F32 && !(operation->traits & SATURATES))
        return false;
    return !(instruction->present & DPP_MODIFIERS) ||
           (instruction->source_lanes = dpp_source_lanes(instruction, arena));
}

static int part_shift(Part part) {
    return part >= PART_WORD_0 ? 16 * (part - PART_WORD_0) : 8 * (part - PART_BYTE_0);
}

static int part_bits(Part part) {
    return part >= PART_WORD_0 ? 16 : 8;
}

LANE_LOOPS static void modify_source(Row *rows, const Operand *operand, Type type, bool flushes) {
    if (operand->part != PART_WHOLE) {
        int above = 32 - part_bits(operand->part), up = above - part_shift(operand->part);
        bool extends = operand->sign_extend;
        for (int lane = 0; lane < LANES; lane++) {
            uint32_t top = rows[0][lane] << up;
            rows[0][lane] = extends ? (uint32_t)((int32_t)top >> above) : top >> above;
        }
    }
    for (int lane = 0; lane < LANES && operand->from_half; lane++)
        rows[0][lane] = operand->from_bf16 ? rows[0][lane] << 16 : bits_of_float(small_decode(HALF, rows[0][lane]));
    if (operand->absolute || operand->negate) {
        uint32_t sign = 1U << (TYPE_BITS[type] - 1) % 32, *top = rows[TYPE_BITS[type] > 32];
        uint32_t cleared = operand->absolute ? sign : 0, flipped = operand->negate ? sign : 0;
        for (int lane = 0; lane < LANES; lane++)
            top[lane] = (top[lane] & ~cleared) ^ flipped;
    }
    if (flushes)
        for (int lane = 0; lane < LANES; lane++)
            rows[0][lane] = flushed_bits(rows[0][lane]);
}

/* Returns the registers themselves if it can, and otherwise `spare`. */
static inline __attribute__((always_inline)) Row *fetch(Wave *wave, const Operand *operand, Type type, Row spare[2]) {
    bool flushes = type == F32 && !(wave->mode & MODE_F32_DENORMALS_IN);
    bool modified = flushes || operand->part || operand->negate || operand->absolute || operand->from_half;
    if (operand->kind == OPERAND_VECTOR && !modified)
        return &wave->vector[operand->index];
    for (int row = 0; row < (TYPE_BITS[type] > 32 ? 2 : 1); row++)
        if (operand->kind == OPERAND_VECTOR) {
            memcpy(spare[row], wave->vector[operand->index + row], sizeof(Row));
        } else {
            uint32_t value = (uint32_t)(wave_uniform(wave, operand) >> 32 * row);
            for (int lane = 0; lane < LANES; lane++)
                spare[row][lane] = value;
        }
    if (modified)
        modify_source(spare, operand, type, flushes);
    return spare;
}

LANE_LOOPS static void finish_floats(Row result, uint32_t mode, bool clamps) {
    if (!(mode & MODE_F32_DENORMALS_OUT))
        for (int lane = 0; lane < LANES; lane++)
            result[lane] = flushed_bits(result[lane]);
    for (int lane = 0; lane < LANES && clamps; lane++) {
        float value = float_of_bits(result[lane]);
        if (!isnan(value) || mode & MODE_CLAMP_NAN)
            result[lane] = bits_of_float(value > 1 ? 1 : value > 0 ? value : 0);
    }
}

static bool mode_is_known(uint32_t mode, const VectorOperation *operation) {
    Type from = operation->sources[0], to = operation->result;
    bool other = from == F16 || to == F16 || from == F64 || to == F64;
    if (other && ((mode & MODE_OTHER_DENORMALS) != MODE_OTHER_DENORMALS || (to == F16 && mode & MODE_SATURATE)))
        return false;
    return !(mode & MODE_ROUNDING) || !(other || from == F32 || to == F32);
}

LANE_LOOPS uint64_t vector_compute(Wave *wave, const Instruction *instruction, const VectorOperation *operation,
                                   const Operand sources[3], Lanes *lanes) {
    uint64_t active = wave_pair(wave, EXEC);
    if (!mode_is_known(wave->mode, operation))
        wave_lacks(wave, instruction, "this setting of rounding or denormals in MODE");
    _Alignas(64) Row spare[4][2];
    for (int i = 0; i < 3; i++)
        lanes->sources[i] = operation->sources[i] ? fetch(wave, &sources[i], operation->sources[i], spare[i]) : NULL;
    if (instruction->source_lanes) {
        active =
            dpp_move(instruction, active, lanes->sources[0], 1 + (TYPE_BITS[operation->sources[0]] > 32), spare[3]);
        lanes->sources[0] = spare[3];
    }
    if (operation->traits & FLAG_IN) {
        uint64_t flags = wave_uniform(wave, &instruction->operands[FLAG_SOURCE]);
        for (int lane = 0; lane < LANES; lane++)
            lanes->flags[lane] = lane_is_in(flags, lane) & 1;
    }
    lanes->settings = (Settings){has_modifier(instruction, MODIFIER_CLAMP), wave->dispatch->target->fnuz,
                                 wave->mode & MODE_SATURATE ? NEAREST_SATURATING : NEAREST,
                                 (uint32_t)instruction->modifiers[MODIFIER_BITOP3]};
    operation->compute(lanes);
    if (operation->result == F32)
        finish_floats(lanes->result[0], wave->mode, lanes->settings.clamp);
    return active;
}

LANE_LOOPS uint64_t lanes_having(const Row values, uint32_t mask) {
    uint64_t lanes = 0;
    for (uint64_t lane = 0; lane < LANES; lane++)
        lanes |= (uint64_t)((values[lane] & mask) != 0) << lane;
    return lanes;
}

static void place_part(Row result, const Row old, Part part, UnusedBits unused) {
    int shift = part_shift(part), above = 32 - part_bits(part);
    uint32_t field = UINT32_MAX >> above << shift;
    for (int lane = 0; lane < LANES; lane++) {
        uint32_t extended = (uint32_t)((int32_t)(result[lane] << above) >> above) << shift;
        result[lane] =
            unused == UNUSED_SIGN ? extended : (extended & field) | (unused == UNUSED_KEPT ? old[lane] & ~field : 0);
    }
}

static inline __attribute__((always_inline)) void write_result(Wave *wave, const Instruction *instruction, Lanes *lanes,
                                                               uint64_t active) {
    const VectorOperation *operation = instruction->detail;
    const Operand *result = &instruction->operands[RESULT];
    if (result->kind != OPERAND_VECTOR) {
        wave_set_uniform(wave, result, lanes->result[0][0]);
        return;
    }
    if (result->part != PART_WHOLE)
        place_part(lanes->result[0], wave->vector[result->index], result->part,
                   instruction->modifiers[MODIFIER_DST_UNUSED]);
    row_write(wave->vector[result->index], lanes->result[0], active);
    if (TYPE_BITS[operation->result] > 32)
        row_write(wave->vector[result->index + 1], lanes->result[1], active);
    if (operation->traits & FLAG_OUT)
        wave_set_uniform(wave, &instruction->operands[FLAG_RESULT], lanes_having(lanes->flags, UINT32_MAX) & active);
}

LANE_LOOPS static void run(Wave *wave, const Instruction *instruction) {
    Lanes lanes;
    uint64_t active = vector_compute(wave, instruction, instruction->detail, &instruction->operands[SOURCE_0], &lanes);
    write_result(wave, instruction, &lanes, active);
}

/* Both halves read before either writes. */
LANE_LOOPS static void run_pair(Wave *wave, const Instruction *instruction) {
    Lanes lanes;
    uint64_t active = vector_compute(wave, instruction, instruction->detail, &instruction->operands[SOURCE_0], &lanes);
    run(wave, instruction->partner);
    write_result(wave, instruction, &lanes, active);
}

const Form PAIR_FORM = {run_pair, NULL, 0};

static bool prepare(Instruction *instruction, Arena *arena) {
    return vector_prepare(instruction, instruction->detail, arena);
}

const Form VECTOR_FORM = {run, prepare,
                          WITH_RANGE(CLAMP, OP_SEL_HI) | WITH_RANGE(BITOP3, BYTE_SEL) | SDWA_MODIFIERS | DPP_MODIFIERS};
