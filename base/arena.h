/* Allocations that are freed together. Start from {0}. A failed allocation returns NULL and sets `failed`, so a
 * caller can make several and check once. Not thread-safe. */
#pragma once

#include "base/error.h"

#include <stddef.h>

typedef struct {
    struct ArenaBlock *newest;
    bool failed;
} Arena;

/* Zeroed; count × size may not overflow. From 1 KiB on, aligned to 64 bytes. */
void *arena_alloc(Arena *arena, size_t count, size_t size);
#define ARENA_NEW(arena, Type, count) ((Type *)arena_alloc(arena, count, sizeof(Type)))
/* The same, but not zeroed: for generous room, of which only what was written is read. */
void *arena_scratch(Arena *arena, size_t count, size_t size);
#define ARENA_SCRATCH(arena, Type, count) ((Type *)arena_scratch(arena, count, sizeof(Type)))

void *arena_copy(Arena *arena, const void *data, size_t bytes);
char *arena_strdup(Arena *arena, const char *text);
char *arena_printf(Arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);
/* For an array that grows one item at a time from NULL: returns it, moved if need be, with room for items[count]. */
void *arena_grow(Arena *arena, void *items, size_t count, size_t size);
void arena_free(Arena *arena);
