#include "ref/machine/dense_array.h"

#include <omp.h>
#include <stdint.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20, LARGEST_PAGE = 64 << 10, MANY_THREADS = 8 };

/* For the whole pages within the bytes. */
static void advise(char *start, size_t bytes, size_t page, int advice) {
    size_t before = -(uintptr_t)start % page;
    if (start && bytes >= before + page)
        madvise(start + before, (bytes - before) / page * page, advice);
}

/* Threads wait for each other to map and unmap, so with many of them huge pages pay. With few they can cost more than
 * they save: a virtual machine may have handed its free huge pages back to the host. */
void *dense_array(Arena *arena, size_t count, size_t size) {
    char *items = arena_alloc(arena, count, size);
    if (omp_get_max_threads() >= MANY_THREADS)
        advise(items, count * size, HUGE_PAGE, MADV_HUGEPAGE);
    return items;
}

void dense_array_will_write(void *start, size_t bytes) {
#ifdef MADV_POPULATE_WRITE
    advise(start, bytes, LARGEST_PAGE, MADV_POPULATE_WRITE);
#endif
}

void dense_array_discard(void *start, size_t bytes) {
    enum { PIECE = 4 * HUGE_PAGE };
#pragma omp parallel for if (bytes > PIECE)
    for (size_t first = 0; first < bytes / PIECE * PIECE; first += PIECE)
        advise((char *)start + first, PIECE, LARGEST_PAGE, MADV_DONTNEED);
}
