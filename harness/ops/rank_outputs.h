/* The inputs of an all-reduce: what each rank's part of the layer returns for each call of a case. They come from the
 * subject, which is judged on the way, or from the reference if the subject declines the layer. */
#pragma once

#include "harness/ops/op.h"

typedef struct RankOutputs {
    /* For each call, bf16 [ranks][tokens][hidden]. Empty ranks and padding tokens are zero. */
    uint16_t *calls[SPEC_MAX_CALLS + 1];
    bool from_subject;
    const char *key; /* what they were made for */
} RankOutputs;

/* NULL only if moecheck itself failed. If a rank fails, the run is stopped and the outputs are incomplete. They last
 * until the next call, and serve again if that differs only in its codec. */
const RankOutputs *rank_outputs_collect(OpRun *run, Error *error);
