#include "ref/machine/simd.h"

#include "base/names.h"
#include "base/numeric.h"

#include <cblas.h>
#include <stddef.h>

const char *const SIMD_LEVEL_NAMES[] = {"portable", "avx2", "avx512", NULL};

static SimdLevel highest_allowed = SIMD_AVX512;

static SimdLevel cpu_level(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        return SIMD_AVX512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return SIMD_AVX2;
#endif
    return SIMD_PORTABLE;
}

SimdLevel simd_level(void) {
    SimdLevel level = cpu_level();
    return MIN(level, highest_allowed);
}

SimdLevel openblas_simd_level(void) {
    static const char *const avx512[] = {"SkylakeX", "Cooperlake", "SapphireRapids", NULL};
    static const char *const avx2[] = {"Haswell", "Zen", "Excavator", NULL};
    const char *kernel = openblas_get_corename();
    return names_find(avx512, kernel) >= 0 ? SIMD_AVX512 : names_find(avx2, kernel) >= 0 ? SIMD_AVX2 : SIMD_PORTABLE;
}

void simd_limit(SimdLevel highest) {
    highest_allowed = highest;
}
