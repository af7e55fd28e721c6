/* gfx1250's copies between memory and LDS, which run beside the wave. One that lands late reads and writes then. */
#include "base/numeric.h"
#include "kernels/emulator/isa/bits.h"
#include "kernels/emulator/isa/spaces.h"
#include "kernels/emulator/machine/access.h"

#include <string.h>

/* A lane that reaches nothing on the side that is read gives zeros. False if the wave has stopped. */
static bool copy_lanes(Wave *wave, const Instruction *instruction, Access *memory, Access *lds) {
    bool stores = ((const Transfer *)instruction->detail)->direction == STORE;
    Access *from = stores ? lds : memory, *to = stores ? memory : lds;
    if (!access_locate(wave, instruction, from, false) || !access_locate(wave, instruction, to, true))
        return false;
    access_follow_backlog(wave, memory);
    access_observe(wave, instruction, from, false);
    for (int lane = 0; lane < LANES; lane++) {
        size_t copied = MIN(from->bytes[lane], to->bytes[lane]);
        if (copied)
            memcpy(to->host[lane], from->host[lane], copied);
        if (copied < to->bytes[lane])
            memset(to->host[lane] + copied, 0, to->bytes[lane] - copied);
    }
    access_observe(wave, instruction, to, true);
    return true;
}

enum { LOW_ADDRESSES, HIGH_ADDRESSES, LDS_ADDRESSES };

static void finish_lanes(Wave *wave, const Landing *landing) {
    Access memory, lds;
    for (int lane = 0; lane < LANES; lane++) {
        memory.address[lane] = landing->data[LOW_ADDRESSES][lane] | (uint64_t)landing->data[HIGH_ADDRESSES][lane] << 32;
        lds.address[lane] = LDS_APERTURE | landing->data[LDS_ADDRESSES][lane];
        bool wanted = landing->lanes >> lane & 1 && !is_masked_in_lds(landing->data[LDS_ADDRESSES][lane]);
        memory.bytes[lane] = lds.bytes[lane] = wanted ? ((const Transfer *)landing->instruction->detail)->bytes : 0;
    }
    copy_lanes(wave, landing->instruction, &memory, &lds);
}

static void run_lanes(Wave *wave, const Instruction *instruction) {
    bool stores = ((const Transfer *)instruction->detail)->direction == STORE;
    const uint32_t *places = wave->vector[instruction->operands[stores ? STORED : LOADED].index];
    Access memory;
    flat_addresses(wave, instruction, &memory);
    Landing landing = {LANDS_BY_CALL, .lanes = wave_pair(wave, EXEC), .finish = finish_lanes,
                       .instruction = instruction};
    for (int lane = 0; lane < LANES; lane++) {
        landing.data[LOW_ADDRESSES][lane] = (uint32_t)memory.address[lane];
        landing.data[HIGH_ADDRESSES][lane] = (uint32_t)(memory.address[lane] >> 32);
        landing.data[LDS_ADDRESSES][lane] = places[lane] + instruction->modifiers[MODIFIER_OFFSET];
    }
    landing_issue(wave, instruction, QUEUE_ASYNC, &landing);
}

enum { RANK = 5, GROUP_1 = 128, GROUP_2 = 384, GROUP_3 = 512 };

/* A tensor descriptor, from the four groups of registers that Triton's TDMUtility.cpp documents. Dimension 0 is the
 * contiguous one, and its sizes are in bytes here. */
typedef struct {
    uint64_t base, sizes[RANK], tile[RANK], strides[RANK];
    uint32_t lds, pad_interval, pad_bytes;
    int index_bits; /* if dimension 1 is a list of rows */
} Tile;

static uint64_t field(const uint32_t *words, int first, int bits) {
    uint64_t value = 0;
    memcpy(&value, (const uint8_t *)words + first / 8, sizeof value);
    return value >> first % 8 & low_bits(bits);
}

static Tile read_tile(const uint32_t *words, bool stores) {
    static const int SIZES[RANK] = {GROUP_1 + 48, GROUP_1 + 80, GROUP_2, GROUP_2 + 32, GROUP_3 + 48},
                     TILE[RANK] = {GROUP_1 + 112, GROUP_1 + 128, GROUP_1 + 144, GROUP_2 + 112, GROUP_3 + 80},
                     STRIDES[RANK] = {0, GROUP_1 + 160, GROUP_1 + 208, GROUP_2 + 64, GROUP_3};
    Tile tile = {.base = field(words, 64, 57), .lds = words[1], .pad_interval = UINT32_MAX};
    tile.index_bits = field(words, 31, 1) ? 16 << field(words, 30, 1) : 0;
    int shift = (int)field(words, GROUP_1 + 16, 2), rank = tile.index_bits ? 2 : RANK;
    while (!tile.index_bits && rank > 1 && !field(words, TILE[rank - 1], 16))
        rank--;
    for (int i = 0; i < RANK; i++) {
        tile.sizes[i] = i < rank ? field(words, SIZES[i], 32) << (i ? 0 : shift) : 1;
        tile.tile[i] = i < rank ? field(words, TILE[i], 16) << (i ? 0 : shift) : 1;
        tile.strides[i] = i ? field(words, STRIDES[i], 48) << shift : 1;
    }
    if (field(words, GROUP_1 + 20, 1) && !stores) {
        tile.pad_interval = 8U << field(words, GROUP_1 + 22, 3);
        tile.pad_bytes = 4 * (field(words, GROUP_1 + 25, 7) + 1);
    }
    return tile;
}

/* Returns how many bytes of a row of the tile lie within the tensor. */
static uint64_t find_row(const Tile *tile, const uint32_t *words, uint64_t row, uint64_t *address) {
    *address = tile->base;
    for (int i = 1; i < RANK; row /= tile->tile[i++]) {
        uint64_t index = row % tile->tile[i];
        if (i == 1 && tile->index_bits)
            index = field(words, GROUP_2 + (int)index * tile->index_bits, tile->index_bits);
        if (index >= tile->sizes[i])
            return 0;
        *address += index * tile->strides[i];
    }
    return tile->sizes[0];
}

/* The tile is cut into pieces, which are copied as if each were a lane's. */
static void finish_tile(Wave *wave, const Landing *landing) {
    enum { LONGEST_PIECE = 128 };
    const uint32_t *words = landing->data[0];
    bool stores = ((const Transfer *)landing->instruction->detail)->direction == STORE;
    Tile tile = read_tile(words, stores);
    uint64_t rows = tile.tile[1] * tile.tile[2] * tile.tile[3] * tile.tile[4], done = 0;
    if (rows > (uint64_t)wave->dispatch->target->lds_bytes || (tile.index_bits && rows * tile.index_bits > 256)) {
        wave_lacks(wave, landing->instruction, "a tensor descriptor with so many rows");
        return;
    }
    Access memory = {0}, lds = {0};
    int lane = 0;
    for (uint64_t row = 0; row < rows; row++) {
        uint64_t address, inside = find_row(&tile, words, row, &address);
        for (uint64_t at = 0, bytes; at < tile.tile[0]; at += bytes, done += bytes) {
            bytes = MIN(MIN(tile.tile[0] - at, LONGEST_PIECE), tile.pad_interval - done % tile.pad_interval);
            memory.address[lane] = address + at;
            memory.bytes[lane] = at < inside ? MIN(bytes, inside - at) : 0;
            lds.address[lane] = LDS_APERTURE | (uint32_t)(tile.lds + done + done / tile.pad_interval * tile.pad_bytes);
            lds.bytes[lane] = stores ? memory.bytes[lane] : bytes;
            if (++lane == LANES || done + bytes == rows * tile.tile[0]) {
                if (!copy_lanes(wave, landing->instruction, &memory, &lds))
                    return;
                memset(memory.bytes, lane = 0, sizeof memory.bytes);
                memset(lds.bytes, 0, sizeof lds.bytes);
            }
        }
    }
}

static void run_tile(Wave *wave, const Instruction *instruction) {
    static const int STARTS[] = {0, GROUP_1 / 32, GROUP_2 / 32, GROUP_3 / 32};
    Landing landing = {LANDS_BY_CALL, .finish = finish_tile, .instruction = instruction};
    uint32_t *words = landing.data[0];
    for (size_t i = 0; i < COUNT_OF(STARTS); i++) {
        const Operand *group = &instruction->operands[i];
        memcpy(words + STARTS[i], &wave->scalar[group->index], sizeof *words * group->width);
    }
    uint64_t count = field(words, 0, 2);
    if (count > 1 || (count && (field(words, GROUP_1, 16) || field(words, GROUP_1 + 18, 2))))
        wave_lacks(wave, instruction, "tensor descriptors that multicast, iterate or signal a barrier");
    else
        landing_issue(wave, instruction, QUEUE_TENSOR, count ? &landing : NULL);
}

static const Form BY_LANE = {run_lanes, flat_prepare, FLAT_MODIFIERS}, BY_TILE = {run_tile, NULL, CACHE_MODIFIERS};

#define BOTH_WAYS(load, store, form, count)                                                                            \
    {load, &(form), &(const Transfer){.direction = LOAD, .bytes = (count)}},                                           \
        {store, &(form), &(const Transfer){.direction = STORE, .bytes = (count)}},
#define ASYNC(bits)                                                                                                    \
    BOTH_WAYS("global_load_async_to_lds_b" #bits, "global_store_async_from_lds_b" #bits, BY_LANE, (bits) / 8)

// clang-format off
const Opcode COPY_OPCODES[] = {
    ASYNC(8) ASYNC(32) ASYNC(64) ASYNC(128)
    BOTH_WAYS("tensor_load_to_lds", "tensor_store_from_lds", BY_TILE, 0)
    {0},
};
// clang-format on
