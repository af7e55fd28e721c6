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
    enum { LEAST_FOR_VALUES = 12 }; /* strip_of_values is the slower way */
    bool has_whole_codes = format->fast == FAST_MXFP4 || (element_is_integer(format->code) && !format->has_zeros);
    return choose_loops().dense && operands >= (has_whole_codes ? LEAST_OPERANDS : LEAST_FOR_VALUES) &&
           format_is_scaled(format) && !format->has_tensor_scale;
}

/* Adds the rest of one operand's slice to the sums of its dense plane, and scales them. */
ALWAYS_INLINE void finish_operand(const Strip *strip, const Plane *first, const Plane *end, Loops loops, Sums sums,
                                  int rows, double *restrict out) {
    double totals[STRIP_ROWS];
#pragma omp simd
    for (int row = 0; row < STRIP_ROWS; row++)
        totals[row] = sums[row] * first->unit;
    for (const Plane *plane = first + 1; plane < end; plane++) {
        loops.sparse(strip, plane, sums);
#pragma omp simd
        for (int row = 0; row < STRIP_ROWS; row++)
            totals[row] += sums[row] * plane->unit;
    }
    if (rows == STRIP_ROWS) /* apart, so that it is unrolled */
        for (int row = 0; row < STRIP_ROWS; row++)
            out[row] += totals[row] * strip->units[row];
    else
        for (int row = 0; row < rows; row++)
            out[row] += totals[row] * strip->units[row];
    for (const Remainder *rest = strip->remainders; rest < strip->remainders + strip->remainder_count; rest++) {
        double value = 0;
        for (const Plane *plane = first; plane < end; plane++)
            value += plane->integers[rest->column] * plane->unit;
        out[rest->row] += rest->value * value;
    }
}

ALWAYS_INLINE void split_multiply_body(const Operand *operands, int count, const Strip *strip, TileSlice slice,
                                       bool adds, double *out, size_t stride) {
    Loops loops = choose_loops();
    int index = slice.column / SPLIT_COLUMNS;
    for (int first = 0; first < count; first += AT_ONCE) {
        const Plane *planes[AT_ONCE];
        for (int i = 0; i < AT_ONCE; i++) {
            const Split *split = &operands[MIN(first + i, count - 1)].split;
            planes[i] = split->planes + split->starts[index];
            for (int row = 0; row < STRIP_ROWS; row += 8) /* it arrives while the sums are made */
                __builtin_prefetch(out + MIN(first + i, count - 1) * stride + slice.row + row);
        }
        _Alignas(64) Sums sums[AT_ONCE];
        loops.dense(strip, planes, CEIL_DIV(slice.columns, 2), sums);
        for (int i = 0; i < MIN(AT_ONCE, count - first); i++) {
            const Split *split = &operands[first + i].split;
            double *own = out + (first + i) * stride + slice.row;
            if (!adds)
                memset(own, 0, slice.rows * sizeof *own);
            finish_operand(strip, planes[i], split->planes + split->starts[index + 1], loops, sums[i], slice.rows, own);
        }
    }
}
VECTORISED(extern, split_multiply,
           (const Operand *operands, int count, const Strip *strip, TileSlice slice, bool adds, double *out,
            size_t stride),
           (operands, count, strip, slice, adds, out, stride))
