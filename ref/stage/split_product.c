#include "ref/stage/split_product.h"

#include "base/numeric.h"

enum { AT_ONCE = 6, LEAST_OPERANDS = 2 };

typedef int32_t Pair __attribute__((may_alias));
typedef int32_t Sums[STRIP_ROWS];

/* The first sums the dense planes of up to AT_ONCE operands. The second adds one's sums, and its sparse planes', to
 * `out`. */
typedef struct {
    void (*dense)(const Strip *strip, const Plane *const planes[AT_ONCE], int count, int columns, Sums *sums);
    void (*finish)(const Strip *strip, const SplitSlice *operand, const Sums sums, double *out);
} Loops;

#ifdef __x86_64__
#include <immintrin.h>

#define NAMED(name) avx2_##name
#define TARGET TARGET_AVX2
#define BYTES 32
#define TOGETHER 1
#define PRODUCTS(weights, pair) _mm256_madd_epi16((__m256i)(weights), _mm256_set1_epi32(pair))
#define ADD_PRODUCTS(sums, weights, pair) _mm256_add_epi32((__m256i)(sums), PRODUCTS(weights, pair))
#define WIDENED(sums, part) _mm256_cvtepi32_pd(((const __m128i *)(sums))[part])
#include "ref/stage/split_loops.h"

#define NAMED(name) vnni_##name
#define TARGET __attribute__((target("avx512f,avx512bw,avx512vnni")))
#define BYTES 64
#define TOGETHER AT_ONCE
#define PRODUCTS(weights, pair) _mm512_madd_epi16((__m512i)(weights), _mm512_set1_epi32(pair))
#define ADD_PRODUCTS(sums, weights, pair)                                                                              \
    _mm512_dpwssd_epi32((__m512i)(sums), (__m512i)(weights), _mm512_set1_epi32(pair))
#define WIDENED(sums, part) _mm512_cvtepi32_pd(((const __m256i *)(sums))[part])
#include "ref/stage/split_loops.h"
#endif

static Loops choose_loops(void) {
#ifdef __x86_64__
    if (simd_level() == SIMD_AVX512 && __builtin_cpu_supports("avx512vnni"))
        return (Loops){vnni_dense, vnni_finish};
    if (simd_level() != SIMD_PORTABLE)
        return (Loops){avx2_dense, avx2_finish};
#endif
    return (Loops){0};
}

bool split_pays(const Format *format, int operands) {
    return choose_loops().dense && operands >= LEAST_OPERANDS && strip_takes(format);
}

ALWAYS_INLINE void add_remainders(const Strip *strip, const SplitSlice *operands, int count, double *restrict out,
                                  size_t stride) {
    for (const Remainder *rest = strip->remainders; rest < strip->remainders + strip->remainder_count; rest++)
#pragma GCC unroll 6
        for (int i = 0; i < count; i++)
            out[i * stride + rest->row] += rest->value * operands[i].values[rest->column];
}

ALWAYS_INLINE void split_multiply_body(const SplitSlice *operands, int count, const Strip *strip, TileSlice slice,
                                       double *out, size_t stride) {
    Loops loops = choose_loops();
    out += slice.row;
    for (int first = 0; first < count; first += AT_ONCE) {
        const Plane *planes[AT_ONCE];
        for (int i = 0; i < AT_ONCE; i++)
            planes[i] = operands[MIN(first + i, count - 1)].first;
        _Alignas(64) Sums sums[AT_ONCE];
        int end = MIN(first + AT_ONCE, count);
        loops.dense(strip, planes, end - first, slice.columns, sums);
        for (int i = first; i < end; i++) {
            int later = MIN(i + AT_ONCE, count - 1);
            prefetch(out + later * stride, sizeof strip->units);
            if (strip->remainder_count)
                prefetch(operands[later].values, sizeof(double[SPLIT_COLUMNS]));
            if (slice.rows == STRIP_ROWS) {
                loops.finish(strip, &operands[i], sums[i - first], out + i * stride);
                continue;
            }
            double whole[STRIP_ROWS] = {0};
            loops.finish(strip, &operands[i], sums[i - first], whole);
            for (int row = 0; row < slice.rows; row++)
                out[i * stride + row] += whole[row];
        }
        if (end - first == AT_ONCE) /* apart, so that it is unrolled */
            add_remainders(strip, operands + first, AT_ONCE, out + first * stride, stride);
        else
            add_remainders(strip, operands + first, end - first, out + first * stride, stride);
    }
}
VECTORISED(extern, split_multiply,
           (const SplitSlice *operands, int count, const Strip *strip, TileSlice slice, double *out, size_t stride),
           (operands, count, strip, slice, out, stride))
