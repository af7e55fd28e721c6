#include "ref/format/dequantize_mxfp4.h"

#include "ref/machine/simd.h"

#include <string.h>

static const double E2M1_VALUES[16] = {0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6};

static double expand_portable(const uint8_t *codes, const float *scales, int blocks, double *out) {
    double square_sum = 0;
    for (int i = 0; i < blocks * 16; i++) {
        double even = E2M1_VALUES[codes[i] & 15] * scales[i / 16], odd = E2M1_VALUES[codes[i] >> 4] * scales[i / 16];
        out[2 * i] = even;
        out[2 * i + 1] = odd;
        square_sum += even * even + odd * odd;
    }
    return square_sum;
}

#ifdef __x86_64__
#include <immintrin.h>

ALWAYS_INLINE int eight_codes(const uint8_t *codes) {
    int word;
    memcpy(&word, codes, sizeof word);
    return word;
}

/* An E2M1 value times a power of two has zeros in the low half of its double, so only high halves are looked up. */
TARGET_AVX2 static double expand_avx2(const uint8_t *codes, const float *scales, int blocks, double *out) {
    const __m256i high_halves =
        _mm256_setr_epi32(0, 0x3FE00000, 0x3FF00000, 0x3FF80000, 0x40000000, 0x40080000, 0x40100000, 0x40180000);
    const __m256i shifts = _mm256_setr_epi32(0, 4, 16, 20, 8, 12, 24, 28); /* undoes the unpacks' order */
    const __m256i zero = _mm256_setzero_si256();
    __m256d sums[4] = {_mm256_setzero_pd(), _mm256_setzero_pd(), _mm256_setzero_pd(), _mm256_setzero_pd()};
    for (int block = 0; block < blocks; block++) {
        __m256d scale = _mm256_set1_pd(scales[block]);
        for (int part = 0; part < 4; part++, codes += 4, out += 8) {
            __m256i nibbles = _mm256_srlv_epi32(_mm256_set1_epi32(eight_codes(codes)), shifts);
            __m256i signs = _mm256_slli_epi32(_mm256_srli_epi32(nibbles, 3), 31);
            __m256i halves = _mm256_or_si256(_mm256_permutevar8x32_epi32(high_halves, nibbles), signs);
            __m256d first = _mm256_mul_pd(_mm256_castsi256_pd(_mm256_unpacklo_epi32(zero, halves)), scale);
            __m256d second = _mm256_mul_pd(_mm256_castsi256_pd(_mm256_unpackhi_epi32(zero, halves)), scale);
            _mm256_storeu_pd(out, first);
            _mm256_storeu_pd(out + 4, second);
            sums[part] = _mm256_fmadd_pd(second, second, _mm256_fmadd_pd(first, first, sums[part]));
        }
    }
    __m256d sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    return (sum[0] + sum[1]) + (sum[2] + sum[3]);
}

/* A two-register permute is a 16-entry table, which each block scales once. */
TARGET_AVX512 static double expand_avx512(const uint8_t *codes, const float *scales, int blocks, double *out) {
    const __m512d positive = _mm512_loadu_pd(E2M1_VALUES), negative = _mm512_loadu_pd(E2M1_VALUES + 8);
    const __m512i shifts = _mm512_setr_epi64(0, 4, 8, 12, 16, 20, 24, 28);
    __m512d sums[4] = {_mm512_setzero_pd(), _mm512_setzero_pd(), _mm512_setzero_pd(), _mm512_setzero_pd()};
    for (int block = 0; block < blocks; block++) {
        __m512d scale = _mm512_set1_pd(scales[block]), low = positive * scale, high = negative * scale;
        for (int part = 0; part < 4; part++, codes += 4, out += 8) {
            __m512i nibbles = _mm512_srlv_epi64(_mm512_set1_epi32(eight_codes(codes)), shifts);
            __m512d values = _mm512_permutex2var_pd(low, nibbles, high);
            _mm512_storeu_pd(out, values);
            sums[part] = _mm512_fmadd_pd(values, values, sums[part]);
        }
    }
    return _mm512_reduce_add_pd((sums[0] + sums[1]) + (sums[2] + sums[3]));
}
#endif

Mxfp4Expander *mxfp4_expander(void) {
    switch (simd_level()) {
#ifdef __x86_64__
    case SIMD_AVX512: return expand_avx512;
    case SIMD_AVX2: return expand_avx2;
#endif
    default: return expand_portable;
    }
}
