/* Device memory. A device address is the host's address of the same byte. Not thread-safe while it changes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* One allocation. As on a GPU, some memory around it can be reached without a fault. */
typedef struct {
    uint64_t reach_start, reach_end;
    uint64_t start, end; /* the buffer's exact bounds */
    uint8_t *allocation; /* what heap_allocate returned */
    size_t allocated_bytes;
    char name[48]; /* empty if unknown */
    /* The search for races keeps the buffer here as it was before the launch, and after an earlier try. */
    uint8_t *_Atomic before;
    uint8_t *after;
} Region;

typedef struct {
    Region **regions; /* by address */
    size_t count;
} Heap;

static inline uint8_t *host_pointer(uint64_t address) {
    return (uint8_t *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr): kernels compute their addresses
}

/* Zeroed. NULL if memory ran out. */
void *heap_allocate(Heap *heap, size_t bytes, const char *name);
/* False if heap_allocate did not return this pointer. */
bool heap_release(Heap *heap, void *allocation);
/* The region that reaches the address, or NULL. */
Region *heap_find(const Heap *heap, uint64_t address);
/* Says that only these bytes of an allocation are the buffer, and names it. Other memory is ignored. */
void heap_narrow(Heap *heap, const void *start, size_t bytes, const char *name);
