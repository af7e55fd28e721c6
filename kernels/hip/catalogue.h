/* The built-in kernels, and the defects that opt.broken can give them. */
#pragma once

#include "kernels/hip/stages.h"

/* How weights are padded and arranged on the device. */
typedef enum { STORAGE_PLAIN, STORAGE_CDNA4, STORAGE_CK, STORAGE_GFX1250 } Storage;

typedef struct {
    const char *name, *description;
    const char *weights, *activations; /* the formats that it takes, separated by spaces */
    Storage storage;
    bool reduces;
} Kernel;
/* Ends with a NULL name. */
extern const Kernel KERNELS[];

typedef enum {
    DEFECT_NONE,
    DEFECT_OUTPUT_OVERRUN,
    DEFECT_SWIZZLE_READ_PLAIN,
    DEFECT_NO_PADDING,
    DEFECT_UNPADDED_SIZE,
    DEFECT_WRONG_SHUFFLE,
    DEFECT_BIAS_TILE_OFFSET,
    DEFECT_CLAIMS_BF16,
    DEFECT_PAD_128,
    DEFECT_PADS_LOST,
    DEFECT_PAD_DOUBLED,
    DEFECT_TRUNCATE,
    DEFECT_COUNT
} Defect;

enum { MOST_TIMED_RUNS = 1000 };

/* The opt.* keys. */
typedef struct {
    Defect defect;
    int block_rows, emulated_wave, timed_runs; /* 0 if not given */
    int swizzle, cast;                         /* 0, 1, or −1 if not given */
} Options;

/* NULL if there is none of that name. */
const Kernel *kernel_find(const char *name);
/* Declines a defect that belongs to another kernel, and fails on a value that is unknown. */
bool kernel_read_options(const Kernel *kernel, MoecheckRequest *request, Options *options);
#define KERNEL_FEATURES "weight_at=gemm1"
/* Declines formats that the kernel does not take. */
bool kernel_accepts(const Kernel *kernel, Defect defect, MoecheckRequest *request, const MoecheckLayer *layer);
/* One line for each kernel: its name, its description, and its WEIGHTS/ACTIVATIONS pairs or `reduce`. */
void kernel_print_list(void);
