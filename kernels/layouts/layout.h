/* The weight and scale layouts of aiter and triton_kernels: which shapes each accepts, what it says when it refuses
 * one, and the permutation with its inverse. docs/plan.md lists them.
 *
 * A plain tensor is row-major [experts][rows][columns] bytes: K/32 columns of E8M0 scales, or K/2 of FP4 weights.
 * Nothing here allocates or keeps state. A shape that fits may be arranged an expert at a time, from many threads,
 * except by e8m0_shuffle, which pads all experts together. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    LAYOUT_CDNA4_SCALE,
    LAYOUT_CDNA4_SCALE_TK,
    LAYOUT_CDNA4_SCALE_TK_PADDED,
    LAYOUT_E8M0_SHUFFLE,
    LAYOUT_A16W4_SCALE,
    LAYOUT_A16W4_SCALE_PADDED,
    LAYOUT_CK_WEIGHT_16X16,
    LAYOUT_A16W4_WEIGHT,
    LAYOUT_GFX1250_WEIGHT,
    LAYOUT_GFX1250_MOE_WEIGHT,
    LAYOUT_GFX1250_SCALE_N32K4,
    LAYOUT_GFX1250_SCALE_N32K8,
    LAYOUT_GFX1250_SCALE_TK,
    LAYOUT_GATE_UP_INTERLEAVE,
    LAYOUT_COUNT
} Layout;

const char *layout_name(Layout layout);
const char *layout_description(Layout layout);
bool layout_choose(const char *typed, Layout *layout, Error *error);
/* Whether it rearranges scales, as opposed to weights or whole rows. */
bool layout_is_for_scales(Layout layout);
/* Whether `gate_up` changes what it does. */
bool layout_interleaves(Layout layout);
/* Whether a kernel that reads one can read the other, given a shape that needs no padding. */
bool layout_same_order(Layout a, Layout b);

typedef struct {
    size_t experts, rows, columns; /* none is 0 */
    bool gate_up;    /* the rows are all gates, then all ups, and a layout that can is to interleave them */
    size_t pad_k_to; /* ck_weight_16x16 only: zero-fill the columns up to a multiple of this; 0 for none */
} LayoutShape;

typedef enum {
    FIT_EXACT,
    FIT_PADDED, /* the result is larger than the input */
    FIT_SILENT, /* upstream raises nothing, but its tiles straddle rows or experts */
    FIT_REFUSED
} Fit;

typedef struct {
    Fit fit;
    /* Unless refused: the matrix that is tiled, with the rows of all experts together, and its size. */
    size_t rows, columns, bytes;
    /* If silent and the rows are cut wrongly: the share of bytes in whole tiles that are not where a kernel looks for
     * them, and how many land in another expert's slice. */
    double misplaced;
    size_t foreign_bytes;
    /* If refused, upstream's exception as Python prints it. If silent, what goes wrong. */
    char message[256];
} LayoutOutcome;

LayoutOutcome layout_check(Layout layout, LayoutShape shape);

/* Writes the layout_check().bytes that upstream returns, for a silent shape too. Padding that upstream leaves
 * uninitialised is zero. A refused shape is an error with upstream's text. The buffers may not overlap. */
bool layout_apply(Layout layout, LayoutShape shape, const uint8_t *plain, uint8_t *arranged, Error *error);
/* The inverse. `shape` is the plain tensor's; padding is dropped. */
bool layout_invert(Layout layout, LayoutShape shape, const uint8_t *arranged, uint8_t *plain, Error *error);

#ifdef __cplusplus
}
#endif
