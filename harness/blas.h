/* Suits the reference's threads and vector code to the machine. */
#pragma once

#include "base/error.h"

/* Call it first, before any thread starts. It keeps OpenMP within a container's CPU limit, makes an OpenBLAS that is
 * older than the CPU use a vector kernel all the same, and applies MOECHECK_SIMD. */
bool blas_prepare(Error *error);
/* "SkylakeX", for instance. */
const char *blas_kernel_name(void);
