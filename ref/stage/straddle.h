/* The channels of an operand whose quantised value is uncertain. */
#pragma once

#include <stddef.h>

/* The channel's value lies within nominal + (shift ± radius) × Operand.unit. */
typedef struct {
    int channel;
    float shift, radius;
} Straddle;

typedef struct {
    int channel;
    float factor;
} Multiple;

/* Most straddles reach one way only from the nominal value. Their shifts are ± their radii, and need no sum of their
 * own. */
typedef enum { RADII_UP, RADII_DOWN, OTHER_RADII, OTHER_SHIFTS, STRADDLE_LISTS } StraddleList;
enum { STRADDLES_AHEAD = 8 }; /* may be read beyond the last list */

/* The lists lie end to end. */
typedef struct {
    Multiple *multiples;
    int starts[STRADDLE_LISTS + 1];
} SortedStraddles;

/* How many multiples `count` straddles may need. */
size_t straddles_room(size_t count);
void straddles_sort(SortedStraddles *sorted, const Straddle *straddles, int count);
