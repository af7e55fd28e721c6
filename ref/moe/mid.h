/* The reference of the operations that end before GEMM 2: their output is m, or Q(m), for each route. */
#pragma once

#include "ref/moe/pass.h"

/* Fills `rows` rows of the envelope, from `first` on. A route that adds nothing here gets zeros. */
void mid_evaluate(Pass *pass, int first, int rows, const Envelope *envelope);
