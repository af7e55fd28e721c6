#include "ref/machine/dense_array.h"

#include <omp.h>
#include <stdint.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20, MANY_THREADS = 8 };

/* One thread unmaps every page while the rest wait, so with many threads huge pages pay. With few they can cost more
 * than they save: a virtual machine may have handed its free huge pages back to the host. */
void *dense_array(Arena *arena, size_t count, size_t size) {
    char *items = arena_alloc(arena, count, size);
    size_t before = -(uintptr_t)items % HUGE_PAGE;
    if (items && count * size >= before + HUGE_PAGE && omp_get_max_threads() >= MANY_THREADS)
        madvise(items + before, (count * size - before) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    return items;
}
