#include "kernels/emulator/isa/spaces.h"

#include "base/numeric.h"
#include "kernels/emulator/isa/bits.h"
#include "kernels/emulator/machine/access.h"

#include <string.h>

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
    operands[SECOND_STORED].bank_of = operands[STORED].bank_of ? operands[STORED].bank_of : 1 + STORED;
    operands[SECOND_STORED].index += operands[STORED].width / 2;
}

bool flat_prepare(Instruction *instruction, Arena *arena) {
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
    Operand *operands = instruction->operands;
    operands[STORED].bank_of = 1 + LOADED;
    split_compared(instruction);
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
    int64_t scale = has_modifier(instruction, MODIFIER_SCALE_OFFSET) ? bytes : 1;
    if (address->width == 1 && is_gfx12(wave->dispatch->target))
        for (int lane = 0; lane < LANES; lane++)
            access->address[lane] = base + (int32_t)low[lane] * scale;
    else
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

void flat_addresses(const Wave *wave, const Instruction *instruction, Access *access) {
    spread(wave, instruction, base_and_offset(wave, instruction), access);
}

static void run_flat(Wave *wave, const Instruction *instruction) {
    Access access;
    flat_addresses(wave, instruction, &access);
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
    Landing landing = {LANDS_IN_VECTORS, instruction->operands[LOADED].index, 2 * words,
                       .lanes = wave_pair(wave, EXEC)};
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

/* Spreads the bits of `value` over the places that are set in `mask`. */
static int deposited(int value, int mask) {
    int result = 0;
    for (; value; value >>= 1, mask &= mask - 1)
        result |= value & 1 ? mask & -mask : 0;
    return result;
}

/* Each lane loads a row of a square, and is given a column. `transposed` says which lanes make up a square. */
static void run_lds_transposed(Wave *wave, const Instruction *instruction) {
    const Transfer *transfer = instruction->detail;
    if (wave_pair(wave, EXEC) && wave_pair(wave, EXEC) != all_lanes(wave)) {
        wave_lacks(wave, instruction, "a transposing load in which some lanes are inactive");
        return;
    }
    Access access;
    Row loaded[4];
    spread_within(wave, instruction, LDS_APERTURE, instruction->modifiers[MODIFIER_OFFSET], &access);
    if (!transfer_load(wave, instruction, &access, loaded))
        return;
    Landing landing = {LANDS_IN_VECTORS, instruction->operands[LOADED].index, transfer->bytes / 4,
                       .lanes = wave_pair(wave, EXEC)};
    int count = 1 << __builtin_popcount(transfer->transposed), bits = 8 * transfer->bytes / count;
    for (int first = 0; first < wave->dispatch->target->lanes; first += count)
        for (int row = 0; row < count; row++) {
            int from = deposited(first / count, ~transfer->transposed) | deposited(row, transfer->transposed);
            for (int column = 0; column < count; column++) {
                uint32_t element = loaded[column * bits / 32][from] >> column * bits % 32 & ((1U << bits) - 1);
                landing.data[row * bits / 32][first + column] |= element << row * bits % 32;
            }
        }
    landing_issue(wave, instruction, QUEUE_LDS, &landing);
}

typedef struct {
    uint64_t base;
    uint32_t stride, limit;
    bool is_plain;
} Buffer;

/* Only gfx1250 counts the scalar offset against the limit. */
static Buffer read_descriptor(const Wave *wave, const Instruction *instruction, int first, uint32_t offset) {
    uint64_t low = wave_pair(wave, first), high = wave_pair(wave, first + 2);
    if (low >> 48 == SCRATCH_DESCRIPTOR >> 48 && !high) /* its offsets count the bytes of the whole wave */
        return (Buffer){SCRATCH_APERTURE + ((uint32_t)low + offset) / LANES, 0, UINT32_MAX, true};
    if (!is_gfx12(wave->dispatch->target))
        return (Buffer){(low & low_bits(48)) + offset, low >> 48 & 0x3FFF, (uint32_t)high,
                        !(low >> 63 || high >> 55 & 1)};
    uint64_t limit = low >> 57 | (high & low_bits(38)) << 7;
    return (Buffer){(low & low_bits(57)) + offset, 0, MIN(limit - MIN(limit, offset), UINT32_MAX),
                    !(high >> 60) && !has_modifier(instruction, MODIFIER_IDXEN)};
}

/* Each dword is checked against the descriptor's limit: in records with an index, and otherwise in bytes. */
LANE_LOOPS static void run_buffer(Wave *wave, const Instruction *instruction) {
    static const Row zeros;
    Buffer buffer = read_descriptor(wave, instruction, instruction->operands[BASE].index,
                                    (uint32_t)wave_uniform(wave, &instruction->operands[SCALAR_OFFSET]));
    if (!buffer.is_plain) {
        wave_lacks(wave, instruction, "swizzled buffers, and on gfx1250 indexed ones");
        return;
    }
    uint64_t base = buffer.base;
    uint32_t stride = buffer.stride, limit = buffer.limit, fixed = instruction->modifiers[MODIFIER_OFFSET];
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
    uint64_t scale = has_modifier(instruction, MODIFIER_SCALE_OFFSET) ? bytes : 1;
    uint64_t offset = wave_uniform(wave, operands + 2) * scale + instruction->modifiers[MODIFIER_OFFSET];
    Access access;
    memset(access.bytes, 0, sizeof access.bytes);
    access.bytes[0] = bytes;
    uint64_t base = wave_uniform(wave, operands + 1);
    if (operands[1].width == 4) {
        Buffer buffer = read_descriptor(wave, instruction, operands[1].index, 0);
        uint64_t limit = (uint64_t)buffer.limit * MAX(buffer.stride, 1);
        base = buffer.base;
        access.bytes[0] = MIN((uint64_t)bytes, limit - MIN(limit, offset)) & -MIN(bytes, 4);
    }
    access.address[0] = (base + offset) & -(uint64_t)MIN(bytes, 4);
    if (!access_locate_scalar(wave, instruction, &access))
        return;
    if (has_modifier(instruction, MODIFIER_SC1))
        access_read_coherently(wave, &access);
    else
        access_observe(wave, instruction, &access, false);
    Landing landing; /* to clear it all would take longer than the rest */
    landing.destination = LANDS_IN_SCALARS;
    landing.place = operands[0].index;
    landing.words = CEIL_DIV(bytes, 4);
    memset(landing.data[0], 0, 4 * (size_t)landing.words);
    if (access.bytes[0])
        memcpy(landing.data[0], access.host[0], access.bytes[0]);
    if (((const Transfer *)instruction->detail)->is_signed)
        landing.data[0][0] = (uint32_t)sign_extended(landing.data[0][0], 8 * bytes);
    landing_issue(wave, instruction, QUEUE_SCALAR, &landing);
}

const Form FLAT_FORM = {run_flat, flat_prepare, FLAT_MODIFIERS};
const Form SCRATCH_FORM = {run_scratch, flat_prepare, FLAT_MODIFIERS};
const Form BUFFER_FORM = {run_buffer, prepare_buffer, WITH(OFFSET) | WITH_RANGE(OFFEN, LDS) | CACHE_MODIFIERS};
const Form LDS_FORM = {run_lds, prepare_lds, WITH(OFFSET)};
const Form LDS_PAIR_FORM = {run_lds_pair, prepare_lds, WITH_RANGE(OFFSET0, OFFSET1)};
const Form LDS_TRANSPOSE_FORM = {run_lds_transposed, prepare_lds, WITH(OFFSET)};
const Form SCALAR_LOAD_FORM = {run_scalar_load, NULL, FLAT_MODIFIERS};
