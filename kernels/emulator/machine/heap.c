#include "kernels/emulator/machine/heap.h"

#include "base/numeric.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* ROCm maps memory in pieces of this size, so kernels get away with reading about so far. */
enum { SLACK = 2 << 20 };
/* Unmapped on each side, so that a stray address is not taken for one of a neighbour. */
#define MOAT ((size_t)1 << 28)

/* How many regions start at or before the address. */
static size_t regions_up_to(const Heap *heap, uint64_t address) {
    size_t low = 0, high = heap->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (heap->regions[middle]->reach_start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

Region *heap_find(const Heap *heap, uint64_t address) {
    size_t count = regions_up_to(heap, address);
    return count && address < heap->regions[count - 1]->reach_end ? heap->regions[count - 1] : NULL;
}

static uint8_t *map_within_moat(size_t reach) {
    uint8_t *all = mmap(NULL, reach + 2 * MOAT, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (all == MAP_FAILED)
        return NULL;
    if (mprotect(all + MOAT, reach, PROT_READ | PROT_WRITE) == 0)
        return all + MOAT;
    munmap(all, reach + 2 * MOAT);
    return NULL;
}

void *heap_allocate(Heap *heap, size_t bytes, const char *name) {
    Region **regions = realloc(heap->regions, sizeof(Region *[1]) * (heap->count + 1));
    if (!regions)
        return NULL;
    heap->regions = regions;
    size_t reach = ROUND_UP(bytes, SLACK) + 2 * (size_t)SLACK;
    Region *region = bytes < SIZE_MAX / 2 ? calloc(1, sizeof *region) : NULL;
    uint8_t *memory = region ? map_within_moat(reach) : NULL;
    if (!memory) {
        free(region);
        return NULL;
    }
    region->reach_start = (uintptr_t)memory;
    region->reach_end = region->reach_start + reach;
    region->allocation = memory + SLACK;
    region->allocated_bytes = bytes;
    size_t place = regions_up_to(heap, region->reach_start);
    memmove(regions + place + 1, regions + place, sizeof(Region *[1]) * (heap->count++ - place));
    regions[place] = region;
    heap_narrow(heap, region->allocation, bytes, name);
    return region->allocation;
}

bool heap_release(Heap *heap, void *allocation) {
    Region *region = heap_find(heap, (uintptr_t)allocation);
    if (!region || region->allocation != allocation)
        return false;
    size_t next = regions_up_to(heap, region->reach_start);
    memmove(heap->regions + next - 1, heap->regions + next, sizeof(Region *[1]) * (heap->count-- - next));
    munmap(host_pointer(region->reach_start - MOAT), region->reach_end - region->reach_start + 2 * MOAT);
    free(region);
    return true;
}

void heap_narrow(Heap *heap, const void *start, size_t bytes, const char *name) {
    Region *region = heap_find(heap, (uintptr_t)start);
    if (!region || bytes > region->reach_end - (uintptr_t)start)
        return;
    region->start = (uintptr_t)start;
    region->end = region->start + bytes;
    snprintf(region->name, sizeof region->name, "%s", name);
}
