/* Large arrays that all threads write in full. */
#pragma once

#include "base/arena.h"

/* As arena_alloc. */
void *dense_array(Arena *arena, size_t count, size_t size);

/* Two hints, which spare the kernel from taking pages one by one: this thread is about to write these bytes, and no
 * thread will read these again. */
void dense_array_will_write(void *start, size_t bytes);
void dense_array_discard(void *start, size_t bytes);
