/* What defines a layout. Private to this folder. */
#pragma once

#include "kernels/layouts/layout.h"

typedef enum { TILING_NONE, TILING_S950, TILING_S1250_4, TILING_S1250_8, TILING_S1250_TK, TILING_W16 } Tiling;

typedef struct {
    const char *name, *description;
    Tiling tiling;
    /* Given an outcome that holds the shape as it is, pads it, or marks it silent or refused. */
    void (*check)(LayoutShape shape, LayoutOutcome *outcome);
    int gate_up_run; /* with gate_up, gate and up rows alternate in runs of this many; 0 if they never do */
    bool pads_each_expert;
    uint8_t pad_byte;
} LayoutDefinition;

const LayoutDefinition *layout_definition(Layout layout);
