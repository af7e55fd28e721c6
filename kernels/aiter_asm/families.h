/* A family is a pair of formats that aiter has objects for. One CSV file lists those of each output type, activation
 * and place of the routing weight. */
#pragma once

#include "base/arena.h"

#include <moecheck/subject.h>

typedef enum {
    SCALES_TOKEN, /* an fp32 scale for each row */
    SCALES_BLOCK, /* one for each 128 columns */
    SCALES_MXFP4,
    SCALES_NONE
} Scales;
typedef enum { CODES_OTHER, CODES_FP8, CODES_INT8 } Codes;

typedef struct {
    const char *name;                  /* in aiter's file names */
    const char *weights, *activations; /* spelt as in a case; NULL for the layer's own type */
    Scales scales;
    Codes codes;
    bool quantises_x; /* the objects take x unquantised */
} Family;

/* What the objects of one list compute. */
typedef struct {
    const Family *family;
    const char *weights, *activations, *dtype, *glu, *weight_at; /* spelt as in a case */
    const char *op;
    const char *list; /* under hsa/ARCH/fmoe */
} Kind;

/* Every kind that aiter could list. Ends with {0}; NULL if memory ran out. */
const Kind *kinds_list(Arena *arena);
bool kind_is_stage1(const Kind *kind);
bool kind_computes(const Kind *kind, const MoecheckLayer *layer);
/* Declines a layer that aiter's kernels, shuffles or quantisers would refuse. */
bool family_accepts(const Family *family, MoecheckRequest *request, const MoecheckLayer *layer);
/* What the subject lists in its hello. */
extern const char FEATURES[];
