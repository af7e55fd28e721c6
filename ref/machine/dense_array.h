/* Large arrays that all threads write in full. */
#pragma once

#include "base/arena.h"

/* As arena_alloc. */
void *dense_array(Arena *arena, size_t count, size_t size);
