/* Suits the reference's threads and vector code to the machine. */
#pragma once

#include "base/error.h"

/* Idle OpenMP threads spin by default, which starves a subject on the same cores, and the setting is read before main.
 * So unless OMP_WAIT_POLICY is set, this starts the program again with it. Subjects do not inherit it. */
void blas_restart_with_passive_threads(char **argv);
/* Call it before any thread starts. It keeps OpenMP within a container's CPU limit, makes an OpenBLAS that is
 * older than the CPU use a vector kernel all the same, and applies MOECHECK_SIMD. */
bool blas_prepare(Error *error);
/* "SkylakeX", for instance. */
const char *blas_kernel_name(void);
