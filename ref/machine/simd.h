/* Chooses vector code at run time. Every level gives the same values. */
#pragma once

#include <stddef.h>

typedef enum { SIMD_PORTABLE, SIMD_AVX2, SIMD_AVX512 } SimdLevel;
extern const char *const SIMD_LEVEL_NAMES[];

/* The best level that the CPU has and simd_limit allows. */
SimdLevel simd_level(void);
/* The widest that OpenBLAS has chosen to use. */
SimdLevel openblas_simd_level(void);
/* Call it while no other thread is computing. */
void simd_limit(SimdLevel highest);

#define ALWAYS_INLINE static inline __attribute__((always_inline))

enum { CACHE_LINE = 64 };

/* For a small, constant number of bytes. */
ALWAYS_INLINE void prefetch(const void *start, size_t bytes) {
#pragma GCC unroll 16
    for (size_t byte = 0; byte < bytes; byte += CACHE_LINE)
        __builtin_prefetch((const char *)start + byte);
}

#ifdef __x86_64__
#define TARGET_AVX2 __attribute__((target("avx2,fma")))
#define TARGET_AVX512 __attribute__((target("avx2,fma,avx512f,avx512bw,avx512dq,avx512vl")))
#else
#define TARGET_AVX2
#define TARGET_AVX512
#endif

/* Defines `void name(parameters)`, which runs the ALWAYS_INLINE name_body(arguments) as compiled for simd_level(). */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define VECTORISED(linkage, name, parameters, arguments)                                                               \
    TARGET_AVX512 static void name##_avx512 parameters {                                                               \
        name##_body arguments;                                                                                         \
    }                                                                                                                  \
    TARGET_AVX2 static void name##_avx2 parameters {                                                                   \
        name##_body arguments;                                                                                         \
    }                                                                                                                  \
    linkage void name parameters {                                                                                     \
        switch (simd_level()) {                                                                                        \
        case SIMD_AVX512: name##_avx512 arguments; break;                                                              \
        case SIMD_AVX2: name##_avx2 arguments; break;                                                                  \
        default: name##_body arguments;                                                                                \
        }                                                                                                              \
    }
// NOLINTEND(bugprone-macro-parentheses)
