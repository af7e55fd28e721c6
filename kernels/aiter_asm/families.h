/* A family is one of the CSV files that list aiter's objects, with the layers that those compute. */
#pragma once

#include <moecheck/subject.h>

typedef enum {
    SCALING_TOKEN, /* FP8, with an fp32 scale for each row */
    SCALING_BLOCK, /* FP8, with one for each 128 columns */
    SCALING_MXFP4
} Scaling;

typedef struct {
    const char *list;                                    /* under hsa/ARCH/fmoe */
    const char *weights, *activations, *glu, *weight_at; /* spelt as in a case */
    Scaling scaling;
    bool quantises_x; /* the objects take x as bf16 */
} Family;

/* Ends with {0}. */
extern const Family FAMILIES[];

bool family_computes(const Family *family, const MoecheckLayer *layer);
/* Declines a layer that no family computes, or that aiter's shuffles and quantisers would refuse. */
bool families_accept(MoecheckRequest *request, const MoecheckLayer *layer);
/* `fnuz` is whether the GPU's FP8 is. */
void family_declare_recipe(const Family *family, bool fnuz, MoecheckRequest *request);
