/* A code object, loaded into device memory: an ELF file, perhaps from among those of an offload bundle. */
#pragma once

#include "kernels/emulator/loader/metadata.h"
#include "kernels/emulator/machine/dispatch.h"

#include <elf.h>

typedef struct {
    Arena arena;
    uint8_t *memory; /* in the heap */
    size_t bytes;
    Code code;
    const Elf64_Sym *symbols;
    const char *names;
    size_t symbol_count, name_bytes;
    KernelInfo *kernels;
    size_t kernel_count;
} CodeObject;

typedef enum { LOADED_WHOLE, LOADED_INVALID, LOADED_OTHER_ARCH, LOADED_LACKING } Loaded;

/* `bytes` is SIZE_MAX if the image's size is unknown. Call object_unload whatever it returns. */
Loaded object_load(CodeObject *object, const void *image, size_t bytes, const Target *target, Heap *heap, Error *error);
void object_unload(CodeObject *object, Heap *heap);
/* The symbol's place in device memory, or NULL. */
uint8_t *object_symbol(const CodeObject *object, const char *name, size_t *bytes);
