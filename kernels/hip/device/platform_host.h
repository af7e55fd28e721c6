/* platform.h on the CPU: threads share out the workgroups, and each is compiled for every vector unit. */
#pragma once

#include <cstring>
#include <functional>

#define DEVICE __attribute__((always_inline)) inline
#define HOST_AND_DEVICE inline
#define UNROLL
constexpr bool EMULATED = true;

DEVICE int work_item() {
    return 0;
}
/* Every work-item has finished one loop before the next begins. */
DEVICE void barrier() {}
DEVICE int atomic_add(int *address, int value) {
    return __atomic_fetch_add(address, value, __ATOMIC_RELAXED);
}
DEVICE void atomic_raise(uint32_t *address, uint32_t value) {
    uint32_t seen = __atomic_load_n(address, __ATOMIC_RELAXED);
    while (seen < value &&
           !__atomic_compare_exchange_n(address, &seen, value, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        ;
}
DEVICE float exponential(float x) {
    return __builtin_expf(x);
}
DEVICE void prefetch(const void *address) {
    __builtin_prefetch(address);
}

/* Spelt out, because compilers vectorise a loop that starts from sixteen bytes only sixteen bytes at a time. */
template <class T> DEVICE void widen(uint32_t (&words)[16], const uint8_t *bytes) {
    typedef T Narrow __attribute__((vector_size(16 * sizeof(T))));
    typedef uint16_t Halves __attribute__((vector_size(32)));
    typedef uint32_t Words __attribute__((vector_size(64)));
    Narrow narrow;
    memcpy(&narrow, bytes, sizeof narrow);
    Words wide = __builtin_convertvector(__builtin_convertvector(narrow, Halves), Words);
    memcpy(words, &wide, sizeof words);
}

enum class VectorUnit { BASIC, AVX2, AVX512 };
/* The best that the CPU has, or the one that MOECHECK_HOST_VECTORS names. Set by device_open. */
extern VectorUnit vector_unit;

#ifdef __x86_64__
#define FOR_AVX2 __attribute__((target("avx2,fma")))
#define FOR_AVX512 __attribute__((target("avx2,fma,avx512f,avx512bw,avx512dq,avx512vl")))
#else
#define FOR_AVX2
#define FOR_AVX512
#endif

void for_each_in_parallel(size_t count, const std::function<void(size_t)> &body);

template <class Kernel, class Stage> struct Emulation {
    DEVICE static void run(const Stage &original, size_t workgroup) {
        const Stage stage = original; /* a local cannot alias what the kernel stores */
        typename Kernel::Shared shared;
        memset(&shared, 0xFF, sizeof shared);
        Kernel::run(stage, workgroup, shared);
    }
    static void basic(const Stage &stage, size_t workgroup) { run(stage, workgroup); }
    FOR_AVX2 static void avx2(const Stage &stage, size_t workgroup) { run(stage, workgroup); }
    FOR_AVX512 static void avx512(const Stage &stage, size_t workgroup) { run(stage, workgroup); }
};

template <class Kernel, class Stage> void launch(const Stage &stage, size_t workgroups, int /* threads */) {
    using Variants = Emulation<Kernel, Stage>;
    auto run = Variants::basic;
#ifndef __SANITIZE_ADDRESS__ /* instrumented code is not vectorised, and is slow to compile */
    run = vector_unit == VectorUnit::AVX512 ? Variants::avx512 : vector_unit == VectorUnit::AVX2 ? Variants::avx2 : run;
#endif
    for_each_in_parallel(workgroups, [&](size_t workgroup) { run(stage, workgroup); });
}
