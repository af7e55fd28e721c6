/* platform.h on a GPU. AMD code uses only compiler built-ins, so that it links without ROCm's device libraries. */
#pragma once

#include "kernels/hip/device/runtime.h"

#define DEVICE __device__ __attribute__((always_inline)) inline
#define HOST_AND_DEVICE __host__ __device__ inline
#define UNROLL _Pragma("unroll")
constexpr bool EMULATED = false;

#ifdef __HIP__
DEVICE int work_item() {
    return __builtin_amdgcn_workitem_id_x();
}
DEVICE unsigned workgroup_index() {
    return __builtin_amdgcn_workgroup_id_x();
}
DEVICE void barrier() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
DEVICE int atomic_add(int *address, int value) {
    return __atomic_fetch_add(address, value, __ATOMIC_RELAXED);
}
DEVICE void atomic_raise(uint32_t *address, uint32_t value) {
    __atomic_fetch_max(address, value, __ATOMIC_RELAXED);
}
DEVICE float exponential(float x) {
    return __builtin_expf(x);
}
DEVICE void prefetch(const void *) {}
#else
DEVICE int work_item() {
    return threadIdx.x;
}
DEVICE unsigned workgroup_index() {
    return blockIdx.x;
}
DEVICE void barrier() {
    __syncthreads();
}
DEVICE int atomic_add(int *address, int value) {
    return atomicAdd(address, value);
}
DEVICE void atomic_raise(uint32_t *address, uint32_t value) {
    atomicMax(address, value);
}
DEVICE float exponential(float x) {
    return expf(x);
}
DEVICE void prefetch(const void *address) {
    asm volatile("prefetch.L2 [%0];" ::"l"(address));
}
#endif

/* Sixteen numbers of type T, each into a word of its own. */
template <class T> DEVICE void widen(uint32_t (&words)[16], const uint8_t *bytes) {
    T narrow[16];
    __builtin_memcpy(narrow, bytes, sizeof narrow);
    UNROLL for (int i = 0; i < 16; i++) words[i] = narrow[i];
}

template <class Kernel, class Stage> __global__ void __launch_bounds__(256) entry(Stage stage, size_t first_workgroup) {
    __shared__ typename Kernel::Shared shared;
    Kernel::run(stage, first_workgroup + workgroup_index(), shared);
}

template <class Kernel, class Stage> void launch(const Stage &stage, size_t workgroups, int threads) {
    constexpr size_t MOST = 1 << 22; /* AMD counts a grid's work-items in 32 bits */
    for (size_t first = 0; first < workgroups; first += MOST) {
        unsigned grid = workgroups - first > MOST ? MOST : workgroups - first;
        entry<Kernel><<<grid, threads>>>(stage, first);
    }
}

/* Of the open device. */
int device_wave();
