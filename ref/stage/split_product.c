#include "ref/stage/split_product.h"

#include "base/numeric.h"

enum { AT_ONCE = 6, LEAST_OPERANDS = 2 };

typedef int32_t Pair __attribute__((may_alias));
typedef int32_t Sums[STRIP_ROWS];

/* Sums the dense planes of AT_ONCE operands, or one sparse plane. */
typedef struct {
    void (*dense)(const Strip *strip, const Plane *const planes[AT_ONCE], int pairs, Sums *sums);
    void (*sparse)(const Strip *strip, const Plane *plane, Sums sums);
} Loops;

#ifdef __x86_64__
#include <immintrin.h>

#define NAMED(name) avx2_##name
#define TARGET TARGET_AVX2
#define BYTES 32
#define ADD_PRODUCTS(sums, weights, pair)                                                                              \
    _mm256_add_epi32((__m256i)(sums), _mm256_madd_epi16((__m256i)(weights), _mm256_set1_epi32(pair)))
#include "ref/stage/split_loops.h"

#define NAMED(name) vnni_##name
#define TARGET __attribute__((target("avx512f,avx512vnni")))
#define BYTES 64
#define ADD_PRODUCTS(sums, weights, pair)                                                                              \
    _mm512_dpwssd_epi32((__m512i)(sums), (__m512i)(weights), _mm512_set1_epi32(pair))
#include "ref/stage/split_loops.h"
#endif

static Loops choose_loops(void) {
#ifdef __x86_64__
    if (simd_level() == SIMD_AVX512 && __builtin_cpu_supports("avx512vnni"))
        return (Loops){vnni_dense, vnni_sparse};
    if (simd_level() != SIMD_PORTABLE)
        return (Loops){avx2_dense, avx2_sparse};
#endif
    return (Loops){0};
}

bool split_pays(const Format *format, int operands) {
    return choose_loops().dense && operands >= LEAST_OPERANDS && strip_takes(format);
}

SplitSlice split_slice_of(const Split *split, int column) {
    const int *start = split->starts + column / SPLIT_COLUMNS;
    return (SplitSlice){split->planes + start[0], split->planes + start[1]};
}

ALWAYS_INLINE void add_plane(const Strip *strip, const Plane *plane, const Sums sums, int rows, double *restrict out) {
    double unit = plane->unit;
    if (rows == STRIP_ROWS) /* apart, so that it is unrolled */
#pragma omp simd
        for (int row = 0; row < STRIP_ROWS; row++)
            out[row] += sums[row] * unit * strip->units[row];
    else
        for (int row = 0; row < rows; row++)
            out[row] += sums[row] * unit * strip->units[row];
    for (const Remainder *rest = strip->remainders; rest < strip->remainders + strip->remainder_count; rest++)
        out[rest->row] += rest->value * (plane->integers[rest->column] * unit);
}

ALWAYS_INLINE void split_multiply_body(const SplitSlice *operands, int count, const Strip *strip, TileSlice slice,
                                       double *out, size_t stride) {
    Loops loops = choose_loops();
    out += slice.row;
    for (int first = 0; first < count; first += AT_ONCE) {
        const Plane *planes[AT_ONCE];
        for (int i = 0; i < AT_ONCE; i++) {
            int operand = MIN(first + i, count - 1);
            planes[i] = operands[operand].first;
            for (int row = 0; row < STRIP_ROWS; row += 8) /* these arrive while the sums are made */
                __builtin_prefetch(out + operand * stride + row);
            for (size_t byte = 0; byte < sizeof(Plane); byte += 64)
                __builtin_prefetch((const char *)operands[MIN(operand + AT_ONCE, count - 1)].first + byte);
        }
        _Alignas(64) Sums sums[AT_ONCE];
        loops.dense(strip, planes, CEIL_DIV(slice.columns, 2), sums);
        for (int i = 0; i < MIN(AT_ONCE, count - first); i++) {
            double *own = out + (first + i) * stride;
            add_plane(strip, planes[i], sums[i], slice.rows, own);
            for (const Plane *plane = planes[i] + 1; plane < operands[first + i].end; plane++) {
                loops.sparse(strip, plane, sums[i]);
                add_plane(strip, plane, sums[i], slice.rows, own);
            }
        }
    }
}
VECTORISED(extern, split_multiply,
           (const SplitSlice *operands, int count, const Strip *strip, TileSlice slice, double *out, size_t stride),
           (operands, count, strip, slice, out, stride))
