#include "kernels/emulator/isa/opcodes.h"

#include "base/numeric.h"
#include "kernels/emulator/machine/turns.h"

#include <search.h>
#include <string.h>

static void *by_name;

static int compare_names(const void *a, const void *b) {
    return strcmp(((const Opcode *)a)->name, ((const Opcode *)b)->name);
}

static void index_opcodes(void) {
    const Opcode *const families[] = {SCALAR_OPCODES,   CONTROL_OPCODES,    INTEGER_OPCODES,    REAL_OPCODES,
                                      DIVISION_OPCODES, CONVERSION_OPCODES, COMPARISON_OPCODES, PACKED_OPCODES,
                                      LANE_OPCODES,     MEMORY_OPCODES,     COPY_OPCODES,       MATRIX_OPCODES};
    for (size_t family = 0; family < COUNT_OF(families); family++)
        for (const Opcode *opcode = families[family]; opcode->name; opcode++)
            tsearch(opcode, &by_name, compare_names);
}

const Opcode *opcode_find(const char *name) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, index_opcodes);
    const Opcode *const *found = tfind(&(Opcode){.name = name}, &by_name, compare_names);
    return found ? *found : NULL;
}

void wave_lacks(Wave *wave, const Instruction *instruction, const char *what) {
    char message[160];
    snprintf(message, sizeof message, "the emulator lacks %s", what);
    wave_stop(wave, instruction, FOUND_LACKING, message);
}
