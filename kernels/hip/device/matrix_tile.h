/* The one operation that differs by arch. A wave computes, for i and j below 16 and k below 128,
 *
 *     sums[i][j] += row_scales[i] · column_scales[j] · Σ a[i][k] · b[j][k]
 *
 * on bf16 matrix instructions. Each operand is 16 rows of 4 slices, dealt out to the lanes. An instruction pairs
 * element e of a lane of `a` with element e of the lanes of `b` in the same lane group, so it does not matter which k
 * that is. */
#pragma once

#include "kernels/hip/device/numbers.h"

constexpr int TILE = 16;

/* v_mfma_f32_16x16x16_bf16 (64 lanes) and gfx1250's v_wmma_f32_16x16x32_bf16 (32 lanes). */
template <int WAVE_> struct AmdLanes {
    static constexpr int WAVE = WAVE_;
    DEVICE static int slice_row(int lane, int) { return lane % 16; }
    DEVICE static int slice_column(int lane, int slice) { return lane / 16 + 2 * slice; }
    DEVICE static int sum_row(int lane, int element) { return TILE * TILE / WAVE * (lane / 16) + element; }
    DEVICE static int sum_column(int lane, int) { return lane % 16; }
};

/* Two mma.m16n8k16 side by side. */
struct NvidiaLanes {
    static constexpr int WAVE = 32;
    DEVICE static int slice_row(int lane, int slice) { return lane / 4 + 8 * slice; }
    DEVICE static int slice_column(int lane, int) { return lane % 4; }
    DEVICE static int sum_row(int lane, int element) { return lane / 4 + 8 * (element / 2 % 2); }
    DEVICE static int sum_column(int lane, int element) { return 2 * (lane % 4) + element % 2 + 8 * (element / 4); }
};

template <int WAVE> struct Operand {
    static constexpr int SLICES = TILE * STEP_SLICES / WAVE;
    Slice slices[SLICES][COPIES(WAVE)];
};

template <int WAVE> struct Sums {
    static constexpr int ELEMENTS = TILE * TILE / WAVE;
    float elements[ELEMENTS][COPIES(WAVE)];
};

#if defined(__CUDACC__) && !defined(__HIP__)
using GpuLanes = NvidiaLanes;

DEVICE void multiply(float (&product)[8], const Operand<32> &a, const Operand<32> &b) {
    const uint32_t *upper = a.slices[0][0].pairs, *lower = a.slices[1][0].pairs;
    UNROLL for (int k = 0; k < SLICE / 2; k += 2) {
        UNROLL for (int half = 0; half < 2; half++) {
            const uint32_t *right = b.slices[half][0].pairs;
            float *d = product + 4 * half;
            asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
                         "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                         : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
                         : "r"(upper[k]), "r"(lower[k]), "r"(upper[k + 1]), "r"(lower[k + 1]), "r"(right[k]),
                           "r"(right[k + 1]));
        }
    }
}

#elif defined(__HIP__)
#ifdef __gfx1250__
using GpuLanes = AmdLanes<32>;
using Fragment = __bf16 __attribute__((ext_vector_type(16)));
#define MATRIX_INSTRUCTION(a, b, c) __builtin_amdgcn_wmma_f32_16x16x32_bf16(false, a, false, b, 0, c, false, false)
#else
using GpuLanes = AmdLanes<64>;
using Fragment = short __attribute__((ext_vector_type(4)));
#define MATRIX_INSTRUCTION(a, b, c) __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(a, b, c, 0, 0, 0)
#endif

template <int WAVE, int ELEMENTS>
DEVICE void multiply(float (&product)[ELEMENTS], const Operand<WAVE> &a, const Operand<WAVE> &b) {
    constexpr int FRAGMENTS = sizeof a / sizeof(Fragment);
    Fragment left[FRAGMENTS], right[FRAGMENTS];
    float __attribute__((ext_vector_type(ELEMENTS))) d = 0;
    __builtin_memcpy(left, &a, sizeof a);
    __builtin_memcpy(right, &b, sizeof b);
    UNROLL for (int i = 0; i < FRAGMENTS; i++) d = MATRIX_INSTRUCTION(left[i], right[i], d);
    __builtin_memcpy(product, &d, sizeof product);
}

#else
/* In host_matrix_unit.cpp. */
void emulate_tile(int wave, float *sums, const Slice *a, const Slice *b, const float *row_scales,
                  const float *column_scales, int rows);
#endif

template <class Lanes, int WAVE, class Product>
DEVICE void add_scaled(Sums<WAVE> &sums, const Product &product, const float *row_scales, const float *column_scales) {
    int lane = work_item() % WAVE;
    UNROLL for (int e = 0; e < Sums<WAVE>::ELEMENTS; e++) {
        sums.elements[e][0] +=
            product[e] * column_scales[Lanes::sum_column(lane, e)] * row_scales[Lanes::sum_row(lane, e)];
    }
}

/* Sums past the first `rows` rows become undefined. */
template <class Lanes, int WAVE>
DEVICE void multiply_tile(Sums<WAVE> &sums, const Operand<WAVE> &a, const Operand<WAVE> &b, const float *row_scales,
                          const float *column_scales, [[maybe_unused]] int rows) {
#if defined(__HIP__) || defined(__CUDACC__)
    float product[Sums<WAVE>::ELEMENTS] = {};
    multiply(product, a, b);
    add_scaled<Lanes>(sums, product, row_scales, column_scales);
#else
    emulate_tile(WAVE, sums.elements[0], a.slices[0], b.slices[0], row_scales, column_scales, rows);
#endif
}
