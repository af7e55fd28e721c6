#include "kernels/emulator/isa/dpp.h"

#include "kernels/emulator/isa/opcodes.h"

enum { NO_LANE = LANES };

static int source_lane(Modifier control, int amount, int lane) {
    int column = lane % 16, row = lane - column;
    switch (control) {
    case MODIFIER_QUAD_PERM: return lane - lane % 4 + (amount >> 2 * (lane % 4) & 3);
    case MODIFIER_ROW_SHL: return column + amount < 16 ? lane + amount : NO_LANE;
    case MODIFIER_ROW_SHR: return column >= amount ? lane - amount : NO_LANE;
    case MODIFIER_ROW_ROR: return row + (column + 16 - amount) % 16;
    case MODIFIER_WAVE_SHL: return lane + 1;
    case MODIFIER_WAVE_SHR: return lane ? lane - 1 : NO_LANE;
    case MODIFIER_WAVE_ROL: return (lane + 1) % LANES;
    case MODIFIER_WAVE_ROR: return (lane + LANES - 1) % LANES;
    case MODIFIER_ROW_MIRROR: return lane ^ 15;
    case MODIFIER_ROW_HALF_MIRROR: return lane ^ 7;
    case MODIFIER_ROW_XMASK: return lane ^ amount;
    case MODIFIER_ROW_BCAST: return lane <= amount ? NO_LANE : amount == 15 ? row - 1 : 31;
    default: return row + amount;
    }
}

const uint8_t *dpp_source_lanes(const Instruction *instruction, Arena *arena) {
    Modifier control = MODIFIER_QUAD_PERM;
    while (control < MODIFIER_ROW_NEWBCAST && !has_modifier(instruction, control))
        control++;
    uint8_t *lanes = ARENA_NEW(arena, uint8_t, LANES);
    for (int lane = 0; lanes && lane < LANES; lane++)
        lanes[lane] = source_lane(control, instruction->modifiers[control], lane);
    return lanes;
}

uint64_t dpp_move(const Instruction *instruction, uint64_t active, Row *from, int rows, Row *to) {
    uint64_t readable = 0, row_masked = 0, bank_masked = 0;
    for (int lane = 0; lane < LANES; lane++) {
        int source = instruction->source_lanes[lane];
        bool exists = source != NO_LANE && (active >> source & 1 || instruction->modifiers[MODIFIER_FI]);
        readable |= (uint64_t)exists << lane;
        for (int row = 0; row < rows; row++)
            to[row][lane] = exists ? from[row][source] : 0;
    }
    for (int i = 0; i < 4; i++) {
        row_masked |= instruction->modifiers[MODIFIER_ROW_MASK] >> i & 1 ? UINT64_C(0xFFFF) << 16 * i : 0;
        bank_masked |= instruction->modifiers[MODIFIER_BANK_MASK] >> i & 1 ? UINT64_C(0x000F000F000F000F) << 4 * i : 0;
    }
    return active & row_masked & bank_masked & (has_modifier(instruction, MODIFIER_BOUND_CTRL) ? UINT64_MAX : readable);
}
