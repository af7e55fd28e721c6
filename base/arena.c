#include "base/arena.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct ArenaBlock {
    struct ArenaBlock *older;
};

static void *allocate(Arena *arena, size_t count, size_t size, bool zeroed) {
    size_t bytes = 0;
    bool fits = !__builtin_mul_overflow(count, size, &bytes) && bytes < SIZE_MAX / 4;
    size_t alignment = bytes < 1024 ? 16 : 64;
    struct ArenaBlock *block = !fits ? NULL : zeroed ? calloc(1, bytes + alignment) : malloc(bytes + alignment);
    if (!block) {
        arena->failed = true;
        return NULL;
    }
    block->older = arena->newest;
    arena->newest = block;
    return (char *)block + (alignment - (uintptr_t)block % alignment);
}

void *arena_alloc(Arena *arena, size_t count, size_t size) {
    return allocate(arena, count, size, true);
}

void *arena_scratch(Arena *arena, size_t count, size_t size) {
    return allocate(arena, count, size, false);
}

void *arena_copy(Arena *arena, const void *data, size_t bytes) {
    void *copy = arena_scratch(arena, bytes, 1);
    return copy && bytes ? memcpy(copy, data, bytes) : copy;
}

char *arena_strdup(Arena *arena, const char *text) {
    return arena_copy(arena, text, strlen(text) + 1);
}

char *arena_printf(Arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t bytes = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = arena_alloc(arena, bytes, 1);
    if (text) {
        va_start(arguments, format);
        vsnprintf(text, bytes, format, arguments);
        va_end(arguments);
    }
    return text;
}

void *arena_grow(Arena *arena, void *items, size_t count, size_t size) {
    bool full = count == 0 || (count >= 8 && (count & (count - 1)) == 0);
    if (!full)
        return items;
    void *larger = arena_alloc(arena, count ? 2 * count : 8, size);
    return larger && count ? memcpy(larger, items, count * size) : larger;
}

void arena_free(Arena *arena) {
    while (arena->newest) {
        struct ArenaBlock *older = arena->newest->older;
        free(arena->newest);
        arena->newest = older;
    }
    arena->failed = false;
}
