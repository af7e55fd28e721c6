/* The kernels of a code object and their arguments, from its MessagePack note. */
#pragma once

#include "base/arena.h"

#include <stdint.h>

typedef struct {
    uint32_t offset, size;
    const char *kind; /* `.value_kind`; those that the runtime fills begin with "hidden_" */
} Argument;

typedef struct {
    const char *name, *symbol;
    Argument *arguments;
    uint32_t argument_count, argument_bytes, most_threads;
    bool has_dynamic_stack;
} KernelInfo;

bool metadata_read(const void *note, size_t bytes, KernelInfo **kernels, size_t *count, Arena *arena, Error *error);
