/* The parameters worth trying for a class of fault: every combination of its listed values, with those that have no
 * short list fitted to the output. */
#pragma once

#include "harness/diagnosis/evidence.h"

typedef struct {
    Fault *faults; /* the likeliest first */
    size_t count;
} Guesses;

/* Only those that can change the call. They live in the inquiry's arena. */
bool guess_parameters(const Evidence *evidence, const FaultClass *kind, Guesses *guesses, Error *error);
/* k-tail-dropped, cut at any place rather than after a whole tile. */
bool guess_cut(const Evidence *evidence, Gemm gemm, Guesses *guesses, Error *error);
