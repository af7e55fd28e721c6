/* Suits the reference's threads and vector code to the machine. */
#pragma once

#include "base/error.h"

/* Call it first: it may start the program again. It keeps OpenMP within a container's CPU limit and its idle threads
 * asleep, makes an OpenBLAS that is older than the CPU use the CPU's widest kernel, and applies MOECHECK_SIMD. */
bool blas_prepare(char **argv, Error *error);
