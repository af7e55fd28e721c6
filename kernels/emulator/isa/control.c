/* Branches, waits and the wave's own state. */
#include "kernels/emulator/isa/bits.h"
#include "kernels/emulator/isa/opcodes.h"
#include "kernels/emulator/isa/types.h"
#include "kernels/emulator/machine/landing.h"
#include "kernels/emulator/machine/turns.h"

#include <string.h>

static void jump(Wave *wave, const Instruction *instruction, uint64_t address) {
    const Instruction *target = code_at(wave->dispatch->code, address);
    if (target && target->banks != instruction->banks)
        wave_lacks(wave, instruction, "a jump to code for other banks of registers");
    else if (target)
        wave->next = target;
    else
        wave_stop(wave, instruction, FOUND_CRASH, "the kernel jumps to an address that holds no instruction");
}

static uint64_t following(const Instruction *instruction) {
    return instruction->address + instruction->bytes;
}

enum { ALWAYS = -1, SCC = -2 };
typedef struct {
    int tested; /* one of the above, or a pair of registers */
    bool if_set;
} Condition;

static void branch(Wave *wave, const Instruction *instruction) {
    const Condition *condition = instruction->detail;
    int tested = condition->tested;
    if (tested == ALWAYS ||
        (tested == SCC ? wave->scc : (wave_pair(wave, tested) & all_lanes(wave)) != 0) == condition->if_set)
        jump(wave, instruction, following(instruction) + 4 * sign_extended(instruction->operands[0].bits, 16));
}

static void get_pc(Wave *wave, const Instruction *instruction) {
    wave_set_uniform(wave, instruction->operands, wave->dispatch->code->base + following(instruction));
}

static void set_pc(Wave *wave, const Instruction *instruction) {
    jump(wave, instruction, wave_uniform(wave, instruction->operands) - wave->dispatch->code->base);
}

static void swap_pc(Wave *wave, const Instruction *instruction) {
    jump(wave, instruction, wave_uniform(wave, instruction->operands + 1) - wave->dispatch->code->base);
    get_pc(wave, instruction);
}

static void wait_for_counts(Wave *wave, const Instruction *instruction) {
    if (has_modifier(instruction, MODIFIER_VMCNT))
        landing_wait(wave, QUEUE_VECTOR, instruction->modifiers[MODIFIER_VMCNT]);
    if (has_modifier(instruction, MODIFIER_LGKMCNT)) {
        landing_wait(wave, QUEUE_LDS, instruction->modifiers[MODIFIER_LGKMCNT]);
        if (instruction->modifiers[MODIFIER_LGKMCNT] == 0) /* scalar loads return in any order */
            landing_wait(wave, QUEUE_SCALAR, 0);
    }
}

/* gfx1250 has an instruction for each counter, and two that also wait for LDS, whose count is then the low byte. */
typedef struct {
    Queue queue; /* QUEUE_COUNT for stores, which land at once */
    bool with_lds;
} Counter;

static void wait_for_counter(Wave *wave, const Instruction *instruction) {
    const Counter *counter = instruction->detail;
    uint64_t counts = instruction->operands[0].bits, count = counts >> 8 * counter->with_lds & 0xFF;
    if (counter->with_lds)
        landing_wait(wave, QUEUE_LDS, counts & 0xFF);
    if (counter->queue != QUEUE_COUNT && (counter->queue != QUEUE_SCALAR || !count))
        landing_wait(wave, counter->queue, count);
}

static bool names_the_workgroup(Instruction *instruction, Arena *arena) {
    (void)arena;
    return (uint16_t)instruction->operands[0].bits == UINT16_MAX;
}

static void signal_barrier(Wave *wave, const Instruction *instruction) {
    (void)instruction;
    wave->barrier_signals++;
}

static void wait_at_barrier(Wave *wave, const Instruction *instruction) {
    const Group *group = wave->group;
    for (const Wave *other = group->waves; other < group->waves + group->wave_count; other++)
        if (other->state != WAVE_ENDED && other->barrier_signals < wave->barrier_signals) {
            wave->next = instruction;
            wave->state = WAVE_SLEEPING;
            return;
        }
}

static void change_state(Wave *wave, const Instruction *instruction) {
    wave->state = *(const WaveState *)instruction->detail;
    for (Queue queue = 0; queue < QUEUE_COUNT && wave->state == WAVE_ENDED; queue++)
        landing_wait(wave, queue, 0); /* others may read what it copies */
}

static void trap(Wave *wave, const Instruction *instruction) {
    wave_stop(wave, instruction, FOUND_CRASH, "the kernel traps, as on a failed assertion");
}

static void set_vskip(Wave *wave, const Instruction *instruction) {
    const Operand *operands = instruction->operands;
    wave->skips_vector = wave_uniform(wave, operands) >> (wave_uniform(wave, operands + 1) & 31) & 1;
}

/* The bits of MODE that the instruction names, or 0 if it names another register. Of gfx1250's, one reads as 0 outside
 * a cluster, and one only affects timing; some of aiter's kernels set that on gfx950 too, which has no such register.
 */
static uint32_t mode_field(Wave *wave, const Instruction *instruction) {
    enum { MODE_REGISTER = 1, SCHED_MODE = 26, CLUSTER_ID = 28 | 6 << 6 | 3 << 11 };
    uint32_t name = instruction->modifiers[MODIFIER_HWREG];
    if ((name & 63) == MODE_REGISTER)
        return (uint32_t)(low_bits((name >> 11 & 31) + 1) << (name >> 6 & 31));
    if ((name & 63) != SCHED_MODE && name != CLUSTER_ID)
        wave_lacks(wave, instruction, "this hardware register");
    return 0;
}

static void set_register(Wave *wave, const Instruction *instruction) {
    uint32_t field = mode_field(wave, instruction), value = wave_uniform(wave, instruction->operands);
    if (field)
        wave->mode = (wave->mode & ~field) | (value << trailing_zeros(field) & field);
}

static void get_register(Wave *wave, const Instruction *instruction) {
    uint32_t field = mode_field(wave, instruction);
    wave_set_uniform(wave, instruction->operands, field ? (wave->mode & field) >> trailing_zeros(field) : 0);
}

/* There are no caches, but a fence means that other workgroups are to see this one's writes, or it theirs. */
static void fence(Wave *wave, const Instruction *instruction) {
    turn_take(wave->group);
    landing_issue(wave, instruction, QUEUE_VECTOR, NULL);
}

static void do_nothing(Wave *wave, const Instruction *instruction) {
    (void)wave, (void)instruction;
}

/* M0 holds the index, and says which operands it applies to. */
static void run_indexed(Wave *wave, const Instruction *instruction) {
    enum { INDEXES_SOURCE = 1 << 12, INDEXES_RESULT = 1 << 15 };
    Instruction move = *instruction;
    bool known = strncmp(move.text, "v_mov_b32_e32 ", strlen("v_mov_b32_e32 ")) == 0 && !wave->skips_vector;
    for (int i = 0; i < 2; i++)
        if (move.operands[i].kind == OPERAND_VECTOR && wave->scalar[M0] & (i ? INDEXES_SOURCE : INDEXES_RESULT))
            known &= (move.operands[i].index += wave->scalar[M0] & 0xFF) < FIRST_ACCUMULATOR;
    if (known)
        move.run(wave, &move);
    else
        wave_lacks(wave, instruction, "indexed registers in this instruction");
}

/* Compilers index an array of registers by putting moves between this and s_set_gpr_idx_off. It runs them itself. */
static void index_registers(Wave *wave, const Instruction *instruction) {
    wave->scalar[M0] = (wave->scalar[M0] & ~0xF0FFU) | (wave_uniform(wave, instruction->operands) & 0xFF) |
                       (instruction->modifiers[MODIFIER_GPR_IDX] & 0xF00) << 4;
    while (wave->state == WAVE_READY && strcmp(wave->next->text, "s_set_gpr_idx_off") != 0) {
        const Instruction *within = wave->next++;
        (within->is_vector || within->run == change_state ? run_indexed : within->run)(wave, within);
    }
}

/* gfx1250 does it in one instruction, with M0 as the index of the result, of the source, or of both. */
static void move_indexed(Wave *wave, const Instruction *instruction) {
    const Opcode *plain = opcode_find("v_mov_b32");
    Instruction move = *instruction;
    move.detail = plain->detail;
    operand_resolve(&move.operands[1], U32);
    for (int i = 0; i < 2; i++)
        if (*(const int *)instruction->detail >> i & 1) {
            if (wave->scalar[M0] >= (uint32_t)VECTOR_REGISTERS - move.operands[i].index) {
                wave_lacks(wave, instruction, "an index beyond the last register");
                return;
            }
            move.operands[i].index += wave->scalar[M0];
        }
    plain->form->run(wave, &move);
}

#define RUNS(function, modifiers) (&(const Form){function, NULL, modifiers})
#define BRANCH(tested, if_set) RUNS(branch, 0), (&(const Condition){tested, if_set})
#define BECOMES(state) RUNS(change_state, 0), (&(const WaveState){state})
#define WAITS(queue, with_lds) RUNS(wait_for_counter, 0), (&(const Counter){queue, with_lds})
#define FENCE RUNS(fence, IGNORES_OPERANDS), NULL
#define NO_EFFECT RUNS(do_nothing, IGNORES_OPERANDS), NULL

const Opcode CONTROL_OPCODES[] = {
    {"s_branch", BRANCH(ALWAYS, true)},
    {"s_cbranch_scc0", BRANCH(SCC, false)},
    {"s_cbranch_scc1", BRANCH(SCC, true)},
    {"s_cbranch_vccz", BRANCH(VCC, false)},
    {"s_cbranch_vccnz", BRANCH(VCC, true)},
    {"s_cbranch_execz", BRANCH(EXEC, false)},
    {"s_cbranch_execnz", BRANCH(EXEC, true)},
    {"s_getpc_b64", RUNS(get_pc, 0), NULL},
    {"s_setpc_b64", RUNS(set_pc, 0), NULL},
    {"s_swappc_b64", RUNS(swap_pc, 0), NULL},
    {"s_endpgm", BECOMES(WAVE_ENDED)},
    {"s_barrier", BECOMES(WAVE_AT_BARRIER)},
    {"s_sleep", BECOMES(WAVE_SLEEPING)},
    {"s_trap", RUNS(trap, 0), NULL},
    {"s_waitcnt", RUNS(wait_for_counts, WITH_RANGE(VMCNT, EXPCNT)), NULL},
    {"s_setvskip", RUNS(set_vskip, 0), NULL},
    {"s_setreg_b32", RUNS(set_register, WITH(HWREG)), NULL},
    {"s_setreg_imm32_b32", RUNS(set_register, WITH(HWREG)), NULL},
    {"s_getreg_b32", RUNS(get_register, WITH(HWREG)), NULL},
    {"s_set_gpr_idx_on", RUNS(index_registers, WITH(GPR_IDX)), NULL},
    {"v_movreld_b32", RUNS(move_indexed, 0), &(const int){1}},
    {"v_movrels_b32", RUNS(move_indexed, 0), &(const int){2}},
    {"v_movrelsd_b32", RUNS(move_indexed, 0), &(const int){3}},
    {"s_barrier_signal", &(const Form){signal_barrier, names_the_workgroup, 0}, NULL},
    {"s_barrier_wait", &(const Form){wait_at_barrier, names_the_workgroup, 0}, NULL},
    {"s_wait_loadcnt", WAITS(QUEUE_VECTOR, false)},
    {"s_wait_loadcnt_dscnt", WAITS(QUEUE_VECTOR, true)},
    {"s_wait_storecnt", WAITS(QUEUE_COUNT, false)},
    {"s_wait_storecnt_dscnt", WAITS(QUEUE_COUNT, true)},
    {"s_wait_dscnt", WAITS(QUEUE_LDS, false)},
    {"s_wait_kmcnt", WAITS(QUEUE_SCALAR, false)},
    {"s_wait_asynccnt", WAITS(QUEUE_ASYNC, false)},
    {"s_wait_tensorcnt", WAITS(QUEUE_TENSOR, false)},
    {"buffer_wbl2", FENCE},
    {"buffer_inv", FENCE},
    {"buffer_invl2", FENCE},
    {"buffer_wbinvl1_vol", FENCE},
    {"global_wb", FENCE},
    {"global_inv", FENCE},
    {"global_wbinv", FENCE},
    {"s_set_gpr_idx_off", NO_EFFECT},
    {"s_nop", NO_EFFECT},
    {"v_nop", NO_EFFECT},
    {"s_setprio", NO_EFFECT},
    {"s_setprio_inc_wg", NO_EFFECT},
    {"s_dcache_inv", NO_EFFECT},
    {"s_icache_inv", NO_EFFECT},
    {"s_clause", NO_EFFECT},
    {"s_delay_alu", NO_EFFECT},
    {"s_wait_alu", NO_EFFECT},
    {"s_wait_xcnt", NO_EFFECT},
    {"s_set_vgpr_msb", NO_EFFECT},
    {"global_prefetch_b8", NO_EFFECT},
    {"s_prefetch_inst_pc_rel", NO_EFFECT},
    {0},
};
