#include "ref/stage/straddle.h"

#include <string.h>

size_t straddles_room(size_t count) {
    return 2 * count + STRADDLES_AHEAD;
}

void straddles_sort(SortedStraddles *sorted, const Straddle *straddles, int count) {
    Multiple *next = sorted->multiples;
#pragma GCC unroll 4
    for (StraddleList list = 0; list < STRADDLE_LISTS; list++) {
        /* Without a branch, which the CPU could not foresee. */
        for (const Straddle *straddle = straddles; straddle < straddles + count; straddle++) {
            int up = straddle->shift == straddle->radius, down = -straddle->shift == straddle->radius;
            *next = (Multiple){straddle->channel, list == OTHER_SHIFTS ? straddle->shift : straddle->radius};
            next += list == RADII_UP ? up : list == RADII_DOWN ? down : !(up | down);
        }
        sorted->starts[list + 1] = (int)(next - sorted->multiples);
    }
    memset(next, 0, STRADDLES_AHEAD * sizeof *next);
}
