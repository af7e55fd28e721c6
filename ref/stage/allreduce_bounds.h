/* Judges an all-reduce against the exact sum of its parts. Comparing bits would be too fragile, so there are two
 * bounds:
 *
 *  - each element lies within the sum of its ranks + 1 quantisation steps d, plus the rounding of the working type and
 *    one bf16 ulp;
 *  - the RMS error is within 10% of what those steps give, √mean(Σ d²/12).
 *
 * Two keys of the kernel's recipe count. `combine=bf16` says that it works in bf16 rather than fp16 or better, and
 * `scale_floor` that it does not resolve a block whose largest magnitude is below that. */
#pragma once

#include "ref/moe/reference.h"
#include "ref/stage/allreduce.h"

typedef struct {
    size_t outside; /* elements, those that are not finite included */
    /* The RMS error over the codec's own, and the range that it should lie in. Every block weighs the same. */
    double noise, least_noise, most_noise;

    size_t blocks;      /* that are not all zero */
    size_t unresolved;  /* of those, the ones that the declared floor leaves all but unjudged */
    size_t overflowing; /* blocks with a part or a running sum beyond fp16 */
    double largest;     /* the largest such magnitude, in any block */
    /* Elements are outside only where fp16 runs out of range, in a way that nothing else explains. */
    bool range_fault;
} ReduceFindings;

/* The parts are finite. `y` is bf16 [count]. Also fills an allocated envelope of as many elements with the exact sum
 * and the first bound. */
ReduceFindings allreduce_judge(const AllReduce *reduce, const Recipe *recipe, const uint16_t *y, Envelope *envelope);
