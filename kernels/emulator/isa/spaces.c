#include "kernels/emulator/isa/spaces.h"

#include "base/numeric.h"
#include "kernels/emulator/machine/access.h"

#include <string.h>

#define CACHE_MODIFIERS (WITH(SC0) | WITH(SC1) | WITH(NT))

/* Moves the operands to the places listed, which end with -1. */
static bool arrange(Instruction *instruction, const int *places) {
    Operand written[MAX_OPERANDS];
    memcpy(written, instruction->operands, sizeof written);
    memset(instruction->operands, 0, sizeof written);
    for (int i = 0; i < instruction->operand_count; i++) {
        if (places[i] < 0)
            return false;
        instruction->operands[places[i]] = written[i];
    }
    return true;
}

/* Outside LDS, the value to compare with follows the new one in the same operand. */
static void split_compared(Instruction *instruction) {
    Operand *operands = instruction->operands;
    operands[SECOND_STORED] = operands[STORED];
    operands[SECOND_STORED].index += operands[STORED].width / 2;
}

static bool prepare_flat(Instruction *instruction, Arena *arena) {
    (void)arena;
    Direction direction = ((const Transfer *)instruction->detail)->direction;
    bool returns = direction == LOAD || (direction == ATOMIC && has_modifier(instruction, MODIFIER_SC0));
    const int loading[] = {LOADED, ADDRESS, BASE, -1}, storing[] = {LOADED, ADDRESS, STORED, BASE, -1};
    bool known = arrange(instruction, (direction >= STORE ? storing : loading) + !returns);
    split_compared(instruction);
    return known;
}

static bool prepare_buffer(Instruction *instruction, Arena *arena) {
    (void)arena;
    Direction direction = ((const Transfer *)instruction->detail)->direction;
    const int places[] = {direction == LOAD ? LOADED : STORED, ADDRESS, BASE, SCALAR_OFFSET, -1};
    bool known = arrange(instruction, places + has_modifier(instruction, MODIFIER_LDS));
    split_compared(instruction);
    Operand *operands = instruction->operands;
    if (direction == ATOMIC && has_modifier(instruction, MODIFIER_SC0))
        operands[LOADED] = operands[STORED];
    return known && operands[SCALAR_OFFSET].kind <= OPERAND_INTEGER;
}

static bool prepare_lds(Instruction *instruction, Arena *arena) {
    (void)arena;
    const Transfer *transfer = instruction->detail;
    bool compares = transfer->direction == ATOMIC && !transfer->combine;
    bool returns =
        transfer->direction == LOAD || (transfer->direction == ATOMIC && instruction->operand_count > 2 + compares);
    const int places[] = {LOADED, ADDRESS, compares ? SECOND_STORED : STORED, compares ? STORED : SECOND_STORED, -1};
    return arrange(instruction, places + !returns);
}

/* Sets each address to `base` plus the lane's part, which is 32 or 64 bits wide or left out. */
LANE_LOOPS static void spread(const Wave *wave, const Instruction *instruction, uint64_t base, Access *access) {
    static const Row zeros;
    const Operand *address = &instruction->operands[ADDRESS];
    const uint32_t *low = address->kind == OPERAND_VECTOR ? wave->vector[address->index] : zeros;
    const uint32_t *high = address->width > 1 ? wave->vector[address->index + 1] : zeros;
    uint64_t active = wave_pair(wave, EXEC);
    uint32_t bytes = ((const Transfer *)instruction->detail)->bytes;
    for (int lane = 0; lane < LANES; lane++)
        access->address[lane] = base + (low[lane] | (uint64_t)high[lane] << 32);
    for (int lane = 0; lane < LANES; lane++)
        access->bytes[lane] = bytes & lane_is_in(active, lane);
}

/* Addresses in LDS and scratch wrap at 32 bits. */
LANE_LOOPS static void spread_within(const Wave *wave, const Instruction *instruction, uint64_t aperture, uint64_t base,
                                     Access *access) {
    spread(wave, instruction, base, access);
    for (int lane = 0; lane < LANES; lane++)
        access->address[lane] = aperture | (uint32_t)access->address[lane];
}

static uint64_t base_and_offset(const Wave *wave, const Instruction *instruction) {
    return wave_uniform(wave, &instruction->operands[BASE]) + instruction->modifiers[MODIFIER_OFFSET];
}

static void run_flat(Wave *wave, const Instruction *instruction) {
    Access access;
    spread(wave, instruction, base_and_offset(wave, instruction), &access);
    transfer_run(wave, instruction, &access, QUEUE_VECTOR);
}

static void run_scratch(Wave *wave, const Instruction *instruction) {
    Access access;
    spread_within(wave, instruction, SCRATCH_APERTURE, base_and_offset(wave, instruction), &access);
    transfer_run(wave, instruction, &access, QUEUE_VECTOR);
}

static void run_lds(Wave *wave, const Instruction *instruction) {
    Access access;
    spread_within(wave, instruction, LDS_APERTURE, instruction->modifiers[MODIFIER_OFFSET], &access);
    transfer_run(wave, instruction, &access, QUEUE_LDS);
}

static void run_lds_pair(Wave *wave, const Instruction *instruction) {
    const Transfer *transfer = instruction->detail;
    int words = transfer->bytes / 4;
    Landing landing = {LANDS_IN_VECTORS, instruction->operands[LOADED].index, 2 * words, wave_pair(wave, EXEC), {{0}}};
    for (int i = 0; i < 2; i++) {
        Access access;
        spread_within(wave, instruction, LDS_APERTURE,
                      instruction->modifiers[MODIFIER_OFFSET0 + i] * transfer->pair_stride, &access);
        if (transfer->direction == LOAD)
            transfer_load(wave, instruction, &access, landing.data + i * words);
        else
            transfer_store(wave, instruction, &access, &instruction->operands[STORED + i]);
    }
    landing_issue(wave, instruction, QUEUE_LDS, transfer->direction == LOAD ? &landing : NULL);
}

/* Each dword is checked against the descriptor's limit: in records with an index, and otherwise in bytes, without the
 * scalar offset. */
LANE_LOOPS static void run_buffer(Wave *wave, const Instruction *instruction) {
    static const Row zeros;
    const uint32_t *descriptor = &wave->scalar[instruction->operands[BASE].index];
    if (descriptor[1] >> 31 || descriptor[3] >> 23 & 1) {
        wave_lacks(wave, instruction, "swizzled buffers");
        return;
    }
    uint64_t base = (descriptor[0] | (uint64_t)(descriptor[1] & 0xFFFF) << 32) +
                    (uint32_t)wave_uniform(wave, &instruction->operands[SCALAR_OFFSET]);
    uint32_t stride = descriptor[1] >> 16 & 0x3FFF, limit = descriptor[2],
             fixed = instruction->modifiers[MODIFIER_OFFSET];
    bool indexed = has_modifier(instruction, MODIFIER_IDXEN), by_record = indexed && stride;
    int first = instruction->operands[ADDRESS].index;
    const uint32_t *indices = indexed ? wave->vector[first] : zeros;
    const uint32_t *offsets = has_modifier(instruction, MODIFIER_OFFEN) ? wave->vector[first + indexed] : zeros;
    uint32_t bytes = ((const Transfer *)instruction->detail)->bytes, whole_units = ~(MIN(bytes, 4) - 1);
    uint64_t active = wave_pair(wave, EXEC);
    Access access;
    for (int lane = 0; lane < LANES; lane++) {
        uint32_t offset = offsets[lane] + fixed;
        uint32_t room = by_record ? (indices[lane] < limit ? bytes : 0) : offset < limit ? limit - offset : 0;
        access.address[lane] = base + (uint64_t)indices[lane] * stride + offset;
        access.bytes[lane] = MIN(room, bytes) & whole_units & lane_is_in(active, lane);
    }
    transfer_run(wave, instruction, &access, QUEUE_VECTOR);
}

static void run_scalar_load(Wave *wave, const Instruction *instruction) {
    const Operand *operands = instruction->operands;
    int bytes = ((const Transfer *)instruction->detail)->bytes;
    uint64_t address =
        wave_uniform(wave, operands + 1) + wave_uniform(wave, operands + 2) + instruction->modifiers[MODIFIER_OFFSET];
    Access access;
    memset(access.bytes, 0, sizeof access.bytes);
    access.address[0] = address & ~UINT64_C(3);
    access.bytes[0] = bytes;
    if (!access_locate(wave, instruction, &access, false))
        return;
    if (has_modifier(instruction, MODIFIER_GLC))
        access_read_coherently(wave, &access);
    else
        access_observe(wave, instruction, &access, false);
    Landing landing = {LANDS_IN_SCALARS, operands[0].index, bytes / 4, 0, {{0}}};
    memcpy(landing.data[0], access.host[0], access.bytes[0]);
    landing_issue(wave, instruction, QUEUE_SCALAR, &landing);
}

const Form FLAT_FORM = {run_flat, prepare_flat, WITH(OFFSET) | CACHE_MODIFIERS};
const Form SCRATCH_FORM = {run_scratch, prepare_flat, WITH(OFFSET) | CACHE_MODIFIERS};
const Form BUFFER_FORM = {run_buffer, prepare_buffer, WITH(OFFSET) | WITH_RANGE(OFFEN, LDS) | CACHE_MODIFIERS};
const Form LDS_FORM = {run_lds, prepare_lds, WITH(OFFSET)};
const Form LDS_PAIR_FORM = {run_lds_pair, prepare_lds, WITH_RANGE(OFFSET0, OFFSET1)};
const Form SCALAR_LOAD_FORM = {run_scalar_load, NULL, WITH(OFFSET) | WITH(GLC)};
