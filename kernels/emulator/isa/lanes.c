/* Moves between the lanes of a wave. */
#include "kernels/emulator/isa/bits.h"
#include "kernels/emulator/isa/opcodes.h"
#include "kernels/emulator/isa/types.h"
#include "kernels/emulator/machine/landing.h"

static uint32_t *row_of(Wave *wave, const Instruction *instruction, int operand) {
    return wave->vector[instruction->operands[operand].index];
}

static bool resolve_constants(Instruction *instruction, Arena *arena) {
    (void)arena;
    for (int i = 0; i < instruction->operand_count; i++)
        operand_resolve(&instruction->operands[i], U32);
    return true;
}

static void read_lane(Wave *wave, const Instruction *instruction) {
    uint64_t lane = wave_uniform(wave, &instruction->operands[2]) % wave->dispatch->target->lanes;
    wave_set_uniform(wave, instruction->operands, row_of(wave, instruction, 1)[lane]);
}

static void read_first_lane(Wave *wave, const Instruction *instruction) {
    uint64_t active = wave_pair(wave, EXEC);
    wave_set_uniform(wave, instruction->operands, row_of(wave, instruction, 1)[active ? trailing_zeros(active) : 0]);
}

static void write_lane(Wave *wave, const Instruction *instruction) {
    uint64_t lane = wave_uniform(wave, &instruction->operands[2]) % wave->dispatch->target->lanes;
    row_of(wave, instruction, 0)[lane] = (uint32_t)wave_uniform(wave, &instruction->operands[1]);
}

/* Swaps the second operand's lanes in which the bit `distance` is clear with the first's in which it is set. */
static void swap_lanes(Wave *wave, const Instruction *instruction) {
    int distance = *(const int *)instruction->detail;
    uint32_t *first = row_of(wave, instruction, 0), *second = row_of(wave, instruction, 1);
    uint64_t active = wave_pair(wave, EXEC);
    if (distance && active != all_lanes(wave) && active) {
        wave_lacks(wave, instruction, "a swap between lanes of which some are inactive");
        return;
    }
    for (int lane = 0; lane < LANES; lane++)
        if (!(lane & distance) && active >> lane & 1) {
            uint32_t held = second[lane];
            second[lane] = first[lane + distance];
            first[lane + distance] = held;
        }
}

/* Two scalars hold, for each lane of a row of 16, the lane to read in that row or in the one `distance` away. */
static void permute_rows(Wave *wave, const Instruction *instruction) {
    enum { READS_INACTIVE = 1, ZEROES_OTHERS = 2 };
    int distance = *(const int *)instruction->detail, flags = instruction->modifiers[MODIFIER_OP_SEL];
    uint64_t active = wave_pair(wave, EXEC), written = active;
    Row moved;
    for (int lane = 0; lane < LANES; lane++) {
        uint64_t choices = wave_uniform(wave, &instruction->operands[2 + lane / 8 % 2]);
        int from = ((lane & ~15) ^ distance) + (int)(choices >> 4 * (lane % 8) & 15);
        bool readable = flags & READS_INACTIVE || active >> from & 1;
        moved[lane] = readable ? row_of(wave, instruction, 1)[from] : 0;
        written &= ~((uint64_t)(!readable && !(flags & ZEROES_OTHERS)) << lane);
    }
    row_write(row_of(wave, instruction, 0), moved, written);
}

/* These go through the LDS unit, though not through its memory, and so count as its loads do. */
static void permute(Wave *wave, const Instruction *instruction) {
    bool backward = *(const bool *)instruction->detail;
    Landing landing = {LANDS_IN_VECTORS, instruction->operands[0].index, 1, .lanes = wave_pair(wave, EXEC)};
    const uint32_t *addresses = row_of(wave, instruction, 1), *data = row_of(wave, instruction, 2);
    for (int lane = 0; lane < LANES; lane++) {
        int other =
            (int)((addresses[lane] + instruction->modifiers[MODIFIER_OFFSET]) / 4 % wave->dispatch->target->lanes);
        int from = backward ? other : lane, to = backward ? lane : other;
        if (landing.lanes >> from & 1)
            landing.data[0][to] = data[from];
    }
    landing_issue(wave, instruction, QUEUE_LDS, &landing);
}

static bool is_plain_swizzle(Instruction *instruction, Arena *arena) {
    (void)arena;
    return instruction->modifiers[MODIFIER_OFFSET] < 0xC000; /* not a rotation or an FFT */
}

static void swizzle(Wave *wave, const Instruction *instruction) {
    int pattern = instruction->modifiers[MODIFIER_OFFSET];
    Landing landing = {LANDS_IN_VECTORS, instruction->operands[0].index, 1, .lanes = wave_pair(wave, EXEC)};
    for (int lane = 0; lane < LANES; lane++) {
        int masked = (lane & 32) | ((((lane & pattern) | pattern >> 5) ^ pattern >> 10) & 31);
        int from = pattern & 0x8000 ? lane - lane % 4 + (pattern >> 2 * (lane % 4) & 3) : masked;
        landing.data[0][lane] = landing.lanes >> from & 1 ? row_of(wave, instruction, 1)[from] : 0;
    }
    landing_issue(wave, instruction, QUEUE_LDS, &landing);
}

static const Form SWAP = {swap_lanes, NULL, 0}, PERMUTE = {permute, NULL, WITH(OFFSET)},
                  PERMUTE_ROWS = {permute_rows, resolve_constants, WITH(OP_SEL)};

const Opcode LANE_OPCODES[] = {
    {"v_readlane_b32", &(const Form){read_lane, resolve_constants, 0}, NULL},
    {"v_readfirstlane_b32", &(const Form){read_first_lane, NULL, 0}, NULL},
    {"v_writelane_b32", &(const Form){write_lane, resolve_constants, 0}, NULL},
    {"v_swap_b32", &SWAP, &(const int){0}},
    {"v_permlane16_swap_b32", &SWAP, &(const int){16}},
    {"v_permlane32_swap_b32", &SWAP, &(const int){32}},
    {"v_permlane16_b32", &PERMUTE_ROWS, &(const int){0}},
    {"v_permlanex16_b32", &PERMUTE_ROWS, &(const int){16}},
    {"ds_permute_b32", &PERMUTE, &(const bool){false}},
    {"ds_bpermute_b32", &PERMUTE, &(const bool){true}},
    {"ds_swizzle_b32", &(const Form){swizzle, is_plain_swizzle, WITH(OFFSET)}, NULL},
    {0},
};
