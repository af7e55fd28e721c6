/* Branches, waits and the wave's own state. */
#include "kernels/emulator/isa/bits.h"
#include "kernels/emulator/isa/opcodes.h"
#include "kernels/emulator/machine/landing.h"
#include "kernels/emulator/machine/turns.h"

#include <string.h>

static void jump(Wave *wave, const Instruction *instruction, uint64_t address) {
    const Instruction *target = code_at(wave->dispatch->code, address);
    if (target)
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
    if (tested == ALWAYS || (tested == SCC ? wave->scc : wave_pair(wave, tested) != 0) == condition->if_set)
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

static void change_state(Wave *wave, const Instruction *instruction) {
    wave->state = *(const WaveState *)instruction->detail;
    if (wave->state == WAVE_ENDED)
        landing_wait(wave, QUEUE_VECTOR, 0); /* other waves may read what it loads into LDS */
}

static void trap(Wave *wave, const Instruction *instruction) {
    wave_stop(wave, instruction, FOUND_CRASH, "the kernel traps, as on a failed assertion");
}

static void set_vskip(Wave *wave, const Instruction *instruction) {
    const Operand *operands = instruction->operands;
    wave->skips_vector = wave_uniform(wave, operands) >> (wave_uniform(wave, operands + 1) & 31) & 1;
}

/* The bits of MODE that the instruction names, or 0 if it names another register. */
static uint32_t mode_field(Wave *wave, const Instruction *instruction) {
    enum { MODE_REGISTER = 1 };
    uint32_t name = instruction->modifiers[MODIFIER_HWREG];
    if ((name & 63) == MODE_REGISTER)
        return (uint32_t)(low_bits((name >> 11 & 31) + 1) << (name >> 6 & 31));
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
    if (field)
        wave_set_uniform(wave, instruction->operands, (wave->mode & field) >> trailing_zeros(field));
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

#define RUNS(function, modifiers) (&(const Form){function, NULL, modifiers})
#define BRANCH(tested, if_set) RUNS(branch, 0), (&(const Condition){tested, if_set})
#define BECOMES(state) RUNS(change_state, 0), (&(const WaveState){state})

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
    {"s_set_gpr_idx_off", RUNS(do_nothing, 0), NULL},
    {"buffer_wbl2", RUNS(fence, WITH(SC0) | WITH(SC1)), NULL},
    {"buffer_inv", RUNS(fence, WITH(SC0) | WITH(SC1)), NULL},
    {"s_nop", RUNS(do_nothing, 0), NULL},
    {"v_nop", RUNS(do_nothing, 0), NULL},
    {"s_setprio", RUNS(do_nothing, 0), NULL},
    {"s_dcache_inv", RUNS(do_nothing, 0), NULL},
    {"s_icache_inv", RUNS(do_nothing, 0), NULL},
    {0},
};
