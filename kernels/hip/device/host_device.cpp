/* The device functions of stages.h for the CPU, and its threads. */
#include "kernels/hip/device/platform.h"
#include "kernels/hip/stages.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <sched.h>
#include <system_error>
#include <thread>
#include <vector>

VectorUnit vector_unit;
static const char *const VECTOR_UNIT_NAMES[] = {"basic", "avx2", "avx512"};

static VectorUnit best_vector_unit() {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        return VectorUnit::AVX512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return VectorUnit::AVX2;
#endif
    return VectorUnit::BASIC;
}

static bool choose_vector_unit(Error *error) {
    vector_unit = best_vector_unit();
    const char *wanted = getenv("MOECHECK_HOST_VECTORS");
    if (!wanted)
        return true;
    for (VectorUnit unit : {VectorUnit::BASIC, VectorUnit::AVX2, VectorUnit::AVX512})
        if (!strcmp(wanted, VECTOR_UNIT_NAMES[int(unit)])) {
            vector_unit = std::min(unit, vector_unit);
            return true;
        }
    return FAIL(error, "MOECHECK_HOST_VECTORS is '%s', not basic, avx2 or avx512", wanted);
}

bool device_open(Device *device, Error *error) {
    if (!choose_vector_unit(error))
        return false;
    *device = {"host", "host", "", __VERSION__, "", "", "", &HOST_MEMORY, UNIT_BF16_ONLY};
    snprintf(device->name, sizeof device->name, "CPU emulation (%s)", VECTOR_UNIT_NAMES[int(vector_unit)]);
    return true;
}

const char *device_instruction(const Device *, const GemmStage *gemm) {
    return gemm->emulated_wave == 32 ? "emulated_wmma_16x16x32" : "emulated_mfma_16x16x16";
}

double device_milliseconds(void (*queue)(const void *context), const void *context) {
    auto start = std::chrono::steady_clock::now();
    queue(context);
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

/* Threads last one launch. A pool that spins while it waits would take cores from the reference. */
void for_each_in_parallel(size_t count, const std::function<void(size_t)> &body) {
    constexpr size_t LEAST_EACH = 16, MOST_THREADS = 64;
    cpu_set_t cpus;
    size_t cores = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : MOST_THREADS;
    std::atomic<size_t> next{0};
    auto work = [&] {
        for (size_t index = next++; index < count; index = next++)
            body(index);
    };
    std::vector<std::thread> helpers;
    try {
        while (helpers.size() + 1 < std::min({cores, count / LEAST_EACH, MOST_THREADS}))
            helpers.emplace_back(work);
    } catch (const std::system_error &) { /* those that started do it all */
    }
    work();
    for (std::thread &helper : helpers)
        helper.join();
}
