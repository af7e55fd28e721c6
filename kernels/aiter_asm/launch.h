/* The subject's state, and its answers to load and run. */
#pragma once

#include "kernels/aiter_asm/arguments.h"

typedef struct {
    Gpu gpu;
    const char *folder;              /* AITER_DIR/hsa/ARCH/fmoe */
    bool skips_padding, quantises_x; /* what aiter's environment variables ask for */

    ObjectList objects;
    const Object *named; /* by opt.object, or NULL */
    DeviceLayer stored;

    const Object *loaded;
    struct ihipModule_t *module;
} AiterAsm;

/* `state` is an AiterAsm. */
bool aiter_asm_load(void *state, MoecheckRequest *request, const MoecheckLayer *layer);
bool aiter_asm_run(void *state, MoecheckRequest *request, const MoecheckLayer *layer, const MoecheckBatch *batch);
void aiter_asm_unload(void *state);
