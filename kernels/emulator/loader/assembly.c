#include "kernels/emulator/loader/assembly.h"

#include "base/names.h"
#include "base/numeric.h"
#include "kernels/emulator/isa/vector.h"
#include "kernels/emulator/loader/spelling.h"

#include <ctype.h>
#include <locale.h>
#include <stdlib.h>

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static bool skip(const char **text, const char *start) {
    bool found = starts_with(*text, start);
    *text += found ? strlen(start) : 0;
    return found;
}

/* Cuts the next word off `rest`. Commas and spaces part words, except within brackets. */
static char *next_word(char **rest) {
    char *word = *rest + strspn(*rest, ", "), *end = word;
    for (int depth = 0; *end && (depth || !strchr(", ", *end)); end++)
        depth += (*end == '(' || *end == '[') - (*end == ')' || *end == ']');
    *rest = end + (*end != 0);
    *end = 0;
    return *word ? word : NULL;
}

static bool read_named(const char *word, size_t length, Operand *operand) {
    static const struct {
        const char *name;
        OperandKind kind;
        int index, width;
        uint64_t bits;
    } NAMED[] = {{"off", OPERAND_OFF, 0, 0, 0},
                 {"null", OPERAND_OFF, 0, 0, 0},
                 {"vcc", OPERAND_SCALAR, VCC, 2, 0},
                 {"vcc_lo", OPERAND_SCALAR, VCC, 1, 0},
                 {"vcc_hi", OPERAND_SCALAR, VCC + 1, 1, 0},
                 {"exec", OPERAND_SCALAR, EXEC, 2, 0},
                 {"exec_lo", OPERAND_SCALAR, EXEC, 1, 0},
                 {"exec_hi", OPERAND_SCALAR, EXEC + 1, 1, 0},
                 {"m0", OPERAND_SCALAR, M0, 1, 0},
                 {"src_shared_base", OPERAND_INTEGER, 0, 0, LDS_APERTURE},
                 {"src_private_base", OPERAND_INTEGER, 0, 0, SCRATCH_APERTURE}};
    for (size_t i = 0; i < COUNT_OF(NAMED); i++)
        if (strlen(NAMED[i].name) == length && starts_with(word, NAMED[i].name)) {
            operand->kind = NAMED[i].kind;
            operand->index = NAMED[i].index;
            operand->width = NAMED[i].width;
            operand->bits = NAMED[i].bits;
            return true;
        }
    return false;
}

static bool read_register(const char *word, Operand *operand) {
    static const struct {
        const char *prefix;
        OperandKind kind;
        int first, count;
    } FILES[] = {{"s", OPERAND_SCALAR, 0, VCC},
                 {"ttmp", OPERAND_SCALAR, TTMP, M0 - TTMP},
                 {"v", OPERAND_VECTOR, 0, VECTOR_REGISTERS},
                 {"a", OPERAND_VECTOR, FIRST_ACCUMULATOR, BANK_REGISTERS}};
    for (size_t i = 0; i < COUNT_OF(FILES); i++) {
        const char *number = word;
        bool named = skip(&number, FILES[i].prefix), is_range = skip(&number, "[");
        if (!named || !isdigit(*number))
            continue;
        char *end;
        long first = strtol(number, &end, 10), last = is_range ? strtol(end + 1, NULL, 10) : first;
        operand->kind = FILES[i].kind;
        operand->index = FILES[i].first + first;
        operand->width = last - first + 1;
        operand->part = starts_with(end, ".l") ? PART_WORD_0 : starts_with(end, ".h") ? PART_WORD_1 : PART_WHOLE;
        return last < FILES[i].count;
    }
    return false;
}

static bool read_constant(const char *word, Operand *operand) {
    bool is_literal = !skip(&word, "lit64(") && starts_with(word, "0x");
    if (!isdigit(word[*word == '-']))
        return false;
    operand->kind = strchr(word, '.') ? OPERAND_REAL : is_literal ? OPERAND_LITERAL : OPERAND_INTEGER;
    /* A subject may have set a locale whose decimal point is another. */
    static locale_t plain;
    plain = plain ? plain : newlocale(LC_NUMERIC_MASK, "C", NULL);
    operand->bits =
        operand->kind == OPERAND_REAL ? bits_of_double(strtod_l(word, NULL, plain)) : strtoull(word, NULL, 0);
    return true;
}

static bool read_operand(const char *word, Operand *operand) {
    *operand = (Operand){0};
    operand->negate = skip(&word, "neg(") || (word[0] == '-' && !isdigit(word[1]) && skip(&word, "-"));
    operand->absolute = skip(&word, "|");
    operand->sign_extend = skip(&word, "sext(");
    skip(&word, "lit(");
    return read_named(word, strcspn(word, "|)"), operand) || read_register(word, operand) ||
           read_constant(word, operand);
}

/* LLVM spells out an ENCODED value, and a swizzle, but each is simply the low 16 bits of the instruction. */
typedef enum { ENCODED, IGNORED, FLAG, NUMBER, BITS, PAIRS, PART, UNUSED } Syntax;

/* Such as "[0,1,0]", with the first item in the lowest bits. */
static int read_list(const char *text, int item_bits) {
    int value = 0;
    for (int shift = 0; *text; text++)
        if (isdigit(*text)) {
            value |= (*text - '0') << shift;
            shift += item_bits;
        }
    return value;
}

static bool read_value(const char *text, Syntax syntax, int32_t *value) {
    static const char *const PARTS[] = {"DWORD", "BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", NULL};
    static const char *const UNUSED_BITS[] = {"UNUSED_PAD", "UNUSED_SEXT", "UNUSED_PRESERVE", NULL};
    char *end;
    switch (syntax) {
    case IGNORED: return true;
    case FLAG: return !*text;
    case NUMBER: *value = (int32_t)strtol(text, &end, 0); return end != text;
    case BITS:
    case PAIRS: *value = read_list(text, syntax == BITS ? 1 : 2); return true;
    default: return (*value = names_find(syntax == PART ? PARTS : UNUSED_BITS, text)) >= 0;
    }
}

static bool read_modifier(const char *word, uint32_t encoding, uint64_t understood, Instruction *instruction) {
#define SPELLING(name, spelling, syntax) {spelling, syntax},
    static const struct {
        const char *name;
        Syntax syntax;
    } SPELLINGS[] = {MODIFIERS(SPELLING)};
    size_t length = strcspn(word, ":(");
    for (int modifier = 0; modifier < MODIFIER_COUNT; modifier++)
        if (understood >> modifier & 1 && strlen(SPELLINGS[modifier].name) == length &&
            starts_with(word, SPELLINGS[modifier].name)) {
            instruction->present |= UINT64_C(1) << modifier;
            if (SPELLINGS[modifier].syntax != ENCODED && !starts_with(word, "offset:swizzle("))
                return read_value(word + length + (word[length] != 0), SPELLINGS[modifier].syntax,
                                  &instruction->modifiers[modifier]);
            instruction->modifiers[modifier] = (int32_t)(encoding & 0xFFFF);
            return true;
        }
    return false;
}

static void run_lacking(Wave *wave, const Instruction *instruction) {
    wave_lacks(wave, instruction, instruction->detail);
}

/* Once prepared, the operands lie as the result and three sources, and `banks` has two bits for each of those. */
static bool add_banks(Instruction *instruction) {
    static const int SHIFTS[] = {6, 0, 2, 4};
    for (size_t i = 0; i < COUNT_OF(SHIFTS); i++) {
        Operand *operand = &instruction->operands[i];
        if (operand->kind != OPERAND_VECTOR)
            continue;
        operand->index +=
            BANK_REGISTERS * (instruction->banks >> SHIFTS[operand->bank_of ? operand->bank_of - 1U : i] & 3);
        if (operand->index + operand->width > VECTOR_REGISTERS)
            return false;
    }
    return true;
}

/* Returns what the emulator lacks, or NULL. */
static const char *read_single(Instruction *instruction, char *rest, uint32_t encoding, Arena *arena) {
    char *word = next_word(&rest);
    const Opcode *opcode = word ? find_mnemonic(word) : NULL;
    if (!opcode)
        return "this instruction";
    instruction->run = opcode->form->run;
    instruction->detail = opcode->detail;
    while (opcode->form->modifiers != IGNORES_OPERANDS && (word = next_word(&rest))) {
        Operand operand;
        if (instruction->operand_count < MAX_OPERANDS && read_operand(word, &operand))
            instruction->operands[instruction->operand_count++] = operand;
        else if (!read_modifier(word, encoding, opcode->form->modifiers, instruction))
            return arena_printf(arena, "`%s` in this instruction", word);
    }
    bool known = (!opcode->form->prepare || opcode->form->prepare(instruction, arena)) && add_banks(instruction);
    return known ? NULL : "this form of the instruction";
}

static const char *read_line(Instruction *instruction, uint32_t encoding, Arena *arena) {
    char line[LONGEST_LINE];
    snprintf(line, sizeof line, "%s", instruction->text);
    respell_line(line);
    char *second = strstr(line, " :: ");
    if (!second)
        return read_single(instruction, line, encoding, arena);
    Instruction *partner = arena_copy(arena, instruction, sizeof *instruction);
    if (!partner)
        return "memory";
    *second = 0;
    instruction->partner = partner;
    const char *lacked = read_single(instruction, line, encoding, arena);
    lacked = lacked ? lacked : read_single(partner, second + strlen(" :: "), encoding, arena);
    bool can_pair = instruction->run == VECTOR_FORM.run && partner->run == VECTOR_FORM.run;
    instruction->run = PAIR_FORM.run;
    return lacked || can_pair ? lacked : "this pair of instructions";
}

void assembly_read(Instruction *instruction, uint32_t word, Arena *arena) {
    instruction->is_vector = !starts_with(instruction->text, "s_");
    const char *lacked = read_line(instruction, word, arena);
    if (lacked) {
        instruction->run = run_lacking;
        instruction->detail = lacked;
    }
}

/* As LLVM's disassembler follows it. Setting any field of MODE sets the banks too, from bits 12 to 19. */
uint8_t assembly_banks_after(const Instruction *instruction) {
    const char *text = instruction->text;
    if (skip(&text, "s_set_vgpr_msb "))
        return (uint8_t)strtoul(text, NULL, 0);
    if (!starts_with(text, "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE"))
        return instruction->banks;
    uint8_t result_first = (uint8_t)(instruction->operands[0].bits >> 12);
    return (uint8_t)(result_first >> 2 | result_first << 6);
}
