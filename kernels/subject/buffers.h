/* Device allocations between guard bands, freed together. Set the first three members and leave the rest zero. */
#pragma once

#include "base/arena.h"
#include "kernels/subject/host_memory.h"

typedef struct {
    const MoecheckMemory *memory;
    size_t guard_bytes; /* a multiple of BUFFER_ALIGNMENT */
    bool fences_inputs; /* each ends at an unmapped page, in host memory that the device shares */
    struct Buffer *newest;
    Arena arena;
} Buffers;

/* Holds a copy of `content`, or 0xFF if that is NULL. With `watch`, `content` must outlive the buffer, which
 * buffers_check then compares with it. */
void *buffers_add(Buffers *buffers, const char *name, const void *content, size_t bytes, bool watch, Error *error);

typedef enum { BUFFERS_INTACT, BUFFERS_DAMAGED, BUFFERS_UNREADABLE } BuffersState;
/* Unless intact, the error says which buffer and where. */
BuffersState buffers_check(const Buffers *buffers, Error *error);
void buffers_free(Buffers *buffers);
