#include "kernels/emulator/loader/assembly.h"

#include "base/names.h"
#include "base/numeric.h"
#include "kernels/emulator/isa/opcodes.h"
#include "kernels/emulator/isa/small_floats.h"

#include <ctype.h>
#include <locale.h>
#include <stdlib.h>

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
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
    bool is_range = word[1] == '[';
    if (!strchr("sva", word[0]) || !isdigit(word[1 + is_range]))
        return false;
    char *end;
    long first = strtol(word + 1 + is_range, &end, 10), last = is_range ? strtol(end + 1, NULL, 10) : first;
    operand->kind = word[0] == 's' ? OPERAND_SCALAR : OPERAND_VECTOR;
    operand->index = first + (word[0] == 'a' ? FIRST_ACCUMULATOR : 0);
    operand->width = last - first + 1;
    return last < (word[0] == 's' ? VCC : FIRST_ACCUMULATOR);
}

static bool read_constant(const char *word, Operand *operand) {
    if (!isdigit(word[*word == '-']))
        return false;
    operand->kind = strchr(word, '.') ? OPERAND_REAL : starts_with(word, "0x") ? OPERAND_LITERAL : OPERAND_INTEGER;
    /* A subject may have set a locale whose decimal point is another. */
    static locale_t plain;
    plain = plain ? plain : newlocale(LC_NUMERIC_MASK, "C", NULL);
    operand->bits =
        operand->kind == OPERAND_REAL ? bits_of_double(strtod_l(word, NULL, plain)) : strtoull(word, NULL, 0);
    return true;
}

static bool skip(const char **text, const char *start) {
    bool found = starts_with(*text, start);
    *text += found ? strlen(start) : 0;
    return found;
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
typedef enum { ENCODED, FLAG, NUMBER, BITS, PAIRS, PART, UNUSED } Syntax;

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

static const Opcode *read_mnemonic(char *word) {
    static const char *const ENCODINGS[] = {"_e32", "_e64", "_dpp", "_sdwa", NULL};
    char *suffix = strrchr(word, '_');
    if (suffix && names_find(ENCODINGS, suffix) >= 0)
        *suffix = 0;
    return opcode_find(word);
}

static void run_lacking(Wave *wave, const Instruction *instruction) {
    wave_lacks(wave, instruction, instruction->detail);
}

/* Returns what the emulator lacks, or NULL. */
static const char *read_line(Instruction *instruction, uint32_t encoding, Arena *arena) {
    char line[256], *rest = line;
    snprintf(line, sizeof line, "%s", instruction->text);
    char *word = next_word(&rest);
    const Opcode *opcode = word ? read_mnemonic(word) : NULL;
    if (!opcode)
        return "this instruction";
    instruction->run = opcode->form->run;
    instruction->detail = opcode->detail;
    while ((word = next_word(&rest))) {
        Operand operand;
        if (instruction->operand_count < MAX_OPERANDS && read_operand(word, &operand))
            instruction->operands[instruction->operand_count++] = operand;
        else if (!read_modifier(word, encoding, opcode->form->modifiers, instruction))
            return arena_printf(arena, "`%s` in this instruction", word);
    }
    return !opcode->form->prepare || opcode->form->prepare(instruction, arena) ? NULL : "this form of the instruction";
}

void assembly_read(Instruction *instruction, uint32_t word, Arena *arena) {
    instruction->is_vector = !starts_with(instruction->text, "s_");
    const char *lacked = read_line(instruction, word, arena);
    if (lacked) {
        instruction->run = run_lacking;
        instruction->detail = lacked;
    }
}
