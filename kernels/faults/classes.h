/* Every class of fault, by the file that defines it. */
#pragma once

#include "kernels/faults/fault.h"

/* layout_faults.c */
extern const FaultClass GATE_UP_SWAP, GATE_UP_INTERLEAVE, WEIGHT_SHUFFLE_MISMATCH, SCALE_SWIZZLE_MISMATCH,
    BIAS_TILE_OFFSET;
/* term_faults.c */
extern const FaultClass ROUTED_SCALE_WRONG, ROUTER_WEIGHT_TWICE, REPLICATED_PER_RANK, CLAMP_DROPPED;
/* padding_faults.c */
extern const FaultClass K_TAIL_DROPPED, SCALE_STRIDE_UNPADDED, PAD_OVERSKIP, DIRTY_PADDING;
/* route_faults.c */
extern const FaultClass BLOCK_M_MISMATCH, TILE_ROWS_DROPPED, EXPERT_CAP, INDEX_WRAP_16, OFFSET_WRAP_32,
    EMPTY_EXPERT_STALE, EP_MAP_CONFUSION, NEGATIVE_ID_UNMASKED, DUPLICATE_ID_LOST;
/* state_faults.c */
extern const FaultClass UNINIT_ACCUMULATOR, NAN_ROW_LEAK, STALE_WORKSPACE, SCALE_RACE, STRAY_WRITE;
/* number_faults.c */
extern const FaultClass SCALE_RULE, TIES_AWAY_FROM_ZERO, BF16_TRUNCATE, BF16_ACCUMULATE, FN_FNUZ, NO_SATURATION,
    ZERO_BLOCK_NAN, TINY_SCALE_LOST, ALLREDUCE_RANGE;
