/* What is to be run: a kernel, its grid and its arguments, on a kind of GPU. */
#pragma once

#include "kernels/emulator/machine/heap.h"
#include "kernels/emulator/machine/instruction.h"

typedef struct {
    const char *arch;
    int elf_machine; /* EF_AMDGPU_MACH */
    int major, minor, compute_units, lds_bytes, lanes;
    bool fnuz;           /* which FP8 its instructions mean */
    bool published_sums; /* matrix instructions cut their terms as published, and do not sum exactly */
} Target;

static inline bool is_gfx12(const Target *target) {
    return target->major >= 12;
}

/* The first 64 bytes at the symbol NAME.kd, as in LLVM's AMDGPUUsage. */
typedef struct {
    uint32_t lds_bytes, scratch_bytes, argument_bytes, reserved0;
    int64_t entry_offset;
    uint8_t reserved1[20];
    uint32_t resources3, resources1, resources2;
    uint16_t properties, preload;
    uint32_t reserved2;
} Descriptor;

typedef struct {
    const Target *target;
    Heap *heap;
    const char *name;
    const Code *code;
    const Instruction *entry;
    Descriptor descriptor;
    uint32_t groups[3], threads[3], lds_bytes;
    const uint8_t *arguments, *packet; /* in the heap */
    size_t argument_bytes;
    uint64_t id;
} Dispatch;

static inline uint64_t dispatch_group_count(const Dispatch *dispatch) {
    return (uint64_t)dispatch->groups[0] * dispatch->groups[1] * dispatch->groups[2];
}

static inline uint32_t dispatch_group_threads(const Dispatch *dispatch) {
    return dispatch->threads[0] * dispatch->threads[1] * dispatch->threads[2];
}

static inline uint32_t dispatch_group_waves(const Dispatch *dispatch) {
    return (dispatch_group_threads(dispatch) + dispatch->target->lanes - 1) / dispatch->target->lanes;
}
