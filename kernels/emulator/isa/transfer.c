#include "kernels/emulator/isa/transfer.h"

#include "base/numeric.h"
#include "kernels/emulator/isa/bits.h"
#include "kernels/emulator/machine/access.h"
#include "kernels/emulator/machine/turns.h"

#include <string.h>

static int words_of(const Transfer *transfer) {
    return CEIL_DIV(transfer->bytes, 4);
}

static inline void gather_words(const Access *access, Row *rows, int words) {
    for (int lane = 0; lane < LANES; lane++)
        for (int word = 0; word < words; word++)
            if (4 * word < access->bytes[lane])
                memcpy(&rows[word][lane], access->host[lane] + 4 * word, 4);
            else
                rows[word][lane] = 0;
}

bool transfer_load(Wave *wave, const Instruction *instruction, Access *access, Row *rows) {
    const Transfer *transfer = instruction->detail;
    if (!access_locate(wave, instruction, access, false))
        return false;
    if (has_modifier(instruction, MODIFIER_SC1) && !access_is_local(access)) {
        access_read_coherently(wave, access);
    } else {
        access_follow_backlog(wave, access);
        access_observe(wave, instruction, access, false);
    }
    if (transfer->bytes == 16) /* apart, so that the commonest is unrolled */
        gather_words(access, rows, 4);
    else if (transfer->bytes >= 4)
        gather_words(access, rows, words_of(transfer));
    for (int lane = 0; lane < LANES && transfer->bytes < 4; lane++) {
        uint32_t value = 0;
        for (int byte = 0; byte < access->bytes[lane]; byte++)
            value |= (uint32_t)access->host[lane][byte] << 8 * byte;
        rows[0][lane] = transfer->is_signed ? (uint32_t)sign_extended(value, 8 * transfer->bytes) : value;
    }
    return true;
}

bool transfer_store(Wave *wave, const Instruction *instruction, Access *access, const Operand *stored) {
    const Transfer *transfer = instruction->detail;
    if (!access_locate(wave, instruction, access, true))
        return false;
    access_follow_backlog(wave, access);
    Row *rows = &wave->vector[stored->index];
    for (int lane = 0; lane < LANES; lane++) {
        for (int word = 0; word < access->bytes[lane] / 4; word++)
            memcpy(access->host[lane] + 4 * word, &rows[word][lane], 4);
        for (int byte = 0; byte < access->bytes[lane] % 4; byte++)
            access->host[lane][byte] = (uint8_t)(rows[0][lane] >> (8 * byte + 16 * transfer->from_high_half));
    }
    access_observe(wave, instruction, access, true);
    return true;
}

static uint64_t lane_value(const Wave *wave, int first_row, int bytes, int lane) {
    return wave->vector[first_row][lane] | (bytes > 4 ? (uint64_t)wave->vector[first_row + 1][lane] << 32 : 0);
}

static uint64_t add_bits(uint64_t old, uint64_t operand) {
    return old + operand;
}

static uint64_t replace(uint64_t old, uint64_t operand) {
    (void)old;
    return operand;
}

static void note_returned(const Wave *wave, const Instruction *instruction, int lane, uint64_t value) {
    uint64_t hash = wave->group->index;
    const uint64_t parts[] = {wave->index * LANES + lane, instruction->address, value, 0};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        hash = hash_step(hash, parts[i]);
    wave->group->run->atomics_returned += hash;
}

static bool update_atomically(Wave *wave, const Instruction *instruction, Access *access, Row *returned) {
    const Transfer *transfer = instruction->detail;
    const Operand *operands = instruction->operands;
    Run *run = wave->group->run;
    if (!access_locate(wave, instruction, access, true))
        return false;
    bool returns = operands[LOADED].kind != OPERAND_OFF, at_once = returns || !transfer->combine;
    if (at_once && !access_is_local(access))
        access_read_coherently(wave, access);
    if (transfer->adds_floats && !run->added_floats)
        run->added_floats = true;
    Combine *combine = transfer->adds_floats && run->adds_commute ? add_bits : transfer->combine;
    for (int lane = 0; lane < LANES; lane++) {
        uint64_t old = 0;
        if (access->bytes[lane] == transfer->bytes) {
            Update update = {access->host[lane], lane_value(wave, operands[STORED].index, transfer->bytes, lane),
                             combine ? combine : replace, transfer->bytes};
            if (!at_once && access->address[lane] < LDS_APERTURE) {
                turn_defer(wave->group, &update);
                continue;
            }
            memcpy(&old, update.place, transfer->bytes);
            if (combine || old == lane_value(wave, operands[SECOND_STORED].index, transfer->bytes, lane))
                update_apply(&update);
            if (at_once)
                note_returned(wave, instruction, lane, old);
        }
        returned[0][lane] = (uint32_t)old;
        returned[1][lane] = (uint32_t)(old >> 32);
    }
    access_observe(wave, instruction, access, true);
    return true;
}

/* Checks the bounds of what will land in LDS. */
static void aim_at_lds(Wave *wave, const Instruction *instruction, Landing *landing) {
    landing->destination = LANDS_IN_LDS;
    landing->place = (wave->scalar[M0] & 0x3FFFF) + instruction->modifiers[MODIFIER_OFFSET];
    Access written;
    for (int lane = 0; lane < LANES; lane++) {
        written.address[lane] = LDS_APERTURE + (uint32_t)(landing->place + lane * landing_lds_stride(landing));
        written.bytes[lane] = landing->lanes >> lane & 1 ? 4 * landing->words : 0;
    }
    access_locate(wave, instruction, &written, true);
}

void transfer_run(Wave *wave, const Instruction *instruction, Access *access, Queue queue) {
    const Transfer *transfer = instruction->detail;
    const Operand *loaded = &instruction->operands[LOADED];
    Landing landing;
    landing.destination = loaded->kind == OPERAND_OFF ? LANDS_NOWHERE : LANDS_IN_VECTORS;
    landing.place = loaded->index;
    landing.words = words_of(transfer);
    landing.lanes = wave_pair(wave, EXEC);
    if (transfer->direction <= LOAD_TO_LDS && loaded->kind == OPERAND_OFF)
        aim_at_lds(wave, instruction, &landing);
    bool done = transfer->direction == STORE ? transfer_store(wave, instruction, access, &instruction->operands[STORED])
                : transfer->direction == ATOMIC ? update_atomically(wave, instruction, access, landing.data)
                                                : transfer_load(wave, instruction, access, landing.data);
    if (done)
        landing_issue(wave, instruction, queue, landing.destination == LANDS_NOWHERE ? NULL : &landing);
}
