#include "kernels/emulator/loader/decoder.h"

#include "base/numeric.h"
#include "kernels/emulator/loader/assembly.h"
#include "kernels/emulator/loader/spelling.h"
#include "kernels/emulator/machine/turns.h"

#include <dlfcn.h>
#include <string.h>

/* From llvm-c/Disassembler.h, a stable interface. */
typedef struct {
    void *(*create)(const char *triple, const char *cpu, const char *features, void *info, int tag,
                    void *operand_callback, void *symbol_callback);
    size_t (*disassemble)(void *context, const uint8_t *bytes, uint64_t count, uint64_t address, char *text,
                          size_t size);
    void (*dispose)(void *context);
} Llvm;

static bool find_function(void *library, const char *name, void *function, Error *error) {
    void *address = library ? dlsym(library, name) : NULL;
    memcpy(function, &address, sizeof address);
    return address || FAIL(error, "the emulator needs LLVM with its AMDGPU target: %s", dlerror());
}

/* It is loaded privately, since a subject may hold another LLVM, and late, since most processes launch nothing. */
static const Llvm *open_llvm(Error *error) {
    static Llvm llvm;
    if (llvm.dispose)
        return &llvm;
    void *library = dlopen(MOECHECK_LLVM_LIBRARY, RTLD_LAZY | RTLD_LOCAL);
    const char *const initialisers[] = {"LLVMInitializeAMDGPUTargetInfo", "LLVMInitializeAMDGPUTargetMC",
                                        "LLVMInitializeAMDGPUDisassembler"};
    for (size_t i = 0; i < COUNT_OF(initialisers); i++) {
        void (*initialise)(void);
        if (!find_function(library, initialisers[i], &initialise, error))
            return NULL;
        initialise();
    }
    bool found = find_function(library, "LLVMCreateDisasmCPUFeatures", &llvm.create, error) &&
                 find_function(library, "LLVMDisasmInstruction", &llvm.disassemble, error) &&
                 find_function(library, "LLVMDisasmDispose", &llvm.dispose, error);
    return found ? &llvm : NULL;
}

static void run_off_the_end(Wave *wave, const Instruction *instruction) {
    wave_stop(wave, instruction, FOUND_CRASH, "the kernel runs past the end of its code");
}

static void count_registers(Code *code, const Instruction *instruction) {
    for (const Operand *operand = instruction->operands; operand < instruction->operands + MAX_OPERANDS; operand++) {
        int end = operand->kind == OPERAND_VECTOR ? operand->index + operand->width : 0;
        if (end > FIRST_ACCUMULATOR)
            code->accumulators = MAX(code->accumulators, MIN(end, VECTOR_REGISTERS) - FIRST_ACCUMULATOR);
        else
            code->vector_registers = MAX(code->vector_registers, end);
    }
    if (instruction->partner)
        count_registers(code, instruction->partner);
}

/* LLVM 22 decodes a scaled WMMA only if an unused field holds what it would write there. Others write otherwise. */
static size_t disassemble(const Llvm *llvm, void *context, const uint8_t *bytes, size_t count,
                          char text[LONGEST_LINE]) {
    enum { UNUSED_SHIFT = 18, UNUSED_FIELD = 0x1FF, AS_LLVM_22 = 0x100 };
    size_t length = llvm->disassemble(context, bytes, count, 0, text, LONGEST_LINE);
    uint32_t words[4];
    if (length || count < sizeof words)
        return length;
    memcpy(words, bytes, sizeof words);
    words[1] = (words[1] & ~(UNUSED_FIELD << UNUSED_SHIFT)) | AS_LLVM_22 << UNUSED_SHIFT;
    length = llvm->disassemble(context, (const uint8_t *)words, sizeof words, 0, text, LONGEST_LINE);
    return length && strstr(text, "v_wmma_scale") ? length : 0;
}

static void read_instructions(Code *code, Instruction *next, const Llvm *llvm, void *context, Arena *arena) {
    for (uint32_t word = 0; word < code->words; word += next++->bytes / 4) {
        char text[LONGEST_LINE];
        uint32_t encoding;
        next->address = code->first + 4 * word;
        const uint8_t *bytes = host_pointer(code->base + next->address);
        memcpy(&encoding, bytes, sizeof encoding);
        size_t length = disassemble(llvm, context, bytes, 4 * (size_t)(code->words - word), text);
        next->bytes = MAX(length, 4);
        next->text =
            length ? arena_strdup(arena, text + strspn(text, "\t ")) : arena_printf(arena, ".long 0x%08x", encoding);
        if (!next->text)
            return;
        next->banks = word ? assembly_banks_after(next - 1) : 0;
        assembly_read(next, encoding, arena);
        count_registers(code, next);
        code->at_word[word] = next;
    }
    *next = (Instruction){.run = run_off_the_end, .text = "", .address = code->first + 4 * code->words};
}

bool decoder_read(Code *code, const Target *target, Arena *arena, Error *error) {
    const Llvm *llvm = open_llvm(error);
    if (!llvm)
        return false;
    void *context =
        llvm->create("amdgcn-amd-amdhsa", target->arch, target->lanes == 32 ? "+real-true16" : "", NULL, 0, NULL, NULL);
    if (!context)
        return FAIL(error, "%s cannot decode %s", MOECHECK_LLVM_LIBRARY, target->arch);
    Instruction *instructions = ARENA_NEW(arena, Instruction, code->words + 1);
    code->instructions = instructions;
    code->at_word = arena_alloc(arena, code->words, sizeof(Instruction *[1]));
    code->vector_registers = 1;
    if (!arena->failed)
        read_instructions(code, instructions, llvm, context, arena);
    llvm->dispose(context);
    return !arena->failed || FAIL_NO_MEMORY(error);
}
