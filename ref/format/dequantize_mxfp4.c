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

static void transpose_portable(Mxfp4Rows rows, int blocks, float *out, size_t stride, float *squares) {
    for (int row = 0; row < 16; row++) {
        const uint8_t *codes = rows.codes + row * rows.row_blocks * 16;
        const float *scales = rows.scales + row * rows.row_blocks;
        float square_sum = 0;
        for (int i = 0; i < blocks * 16; i++) {
            float even = (float)E2M1_VALUES[codes[i] & 15] * scales[i / 16];
            float odd = (float)E2M1_VALUES[codes[i] >> 4] * scales[i / 16];
            out[2 * i * stride + row] = even;
            out[(2 * i + 1) * stride + row] = odd;
            square_sum += even * even + odd * odd;
        }
        squares[row] = square_sum;
    }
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

/* One block of each of eight rows. words[i] has the i-th eight codes of every row. */
typedef struct {
    __m256i words[4];
    __m256 scales;
} EightBlocks;

TARGET_AVX2 ALWAYS_INLINE EightBlocks eight_blocks(Mxfp4Rows rows, int first_row, int block) {
    size_t step = rows.row_blocks;
    const __m128i *codes = (const __m128i *)rows.codes + first_row * step + block;
    const float *s = rows.scales + first_row * step + block;
    __m256i pairs[4];
    for (int row = 0; row < 4; row++)
        pairs[row] = _mm256_loadu2_m128i(codes + (row + 4) * step, codes + row * step);
    __m256i a = _mm256_unpacklo_epi32(pairs[0], pairs[1]), b = _mm256_unpacklo_epi32(pairs[2], pairs[3]);
    __m256i c = _mm256_unpackhi_epi32(pairs[0], pairs[1]), d = _mm256_unpackhi_epi32(pairs[2], pairs[3]);
    return (EightBlocks){
        {_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b), _mm256_unpacklo_epi64(c, d),
         _mm256_unpackhi_epi64(c, d)},
        _mm256_setr_ps(s[0], s[step], s[2 * step], s[3 * step], s[4 * step], s[5 * step], s[6 * step], s[7 * step])};
}

/* A code's sign goes in by XOR with the whole code, so the table has the code's other bits flipped beforehand. */
TARGET_AVX2 static void transpose_avx2(Mxfp4Rows rows, int blocks, float *out, size_t stride, float *squares) {
    const __m256i table = _mm256_xor_si256(_mm256_castps_si256(_mm256_setr_ps(0, 0.5F, 1, 1.5F, 2, 3, 4, 6)),
                                           _mm256_slli_epi32(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7), 28));
    for (int row = 0; row < 16; row += 8) {
        __m256 sums[2] = {_mm256_setzero_ps(), _mm256_setzero_ps()};
        float *column = out + row;
        for (int block = 0; block < blocks; block++) {
            EightBlocks eight = eight_blocks(rows, row, block);
            for (int word = 0; word < 4; word++)
                for (int i = 0; i < 8; i++, column += stride) {
                    __m256i codes = _mm256_srli_epi32(eight.words[word], 4 * i);
                    __m256i bits = _mm256_permutevar8x32_epi32(table, codes) ^ _mm256_slli_epi32(codes, 28);
                    __m256 values = _mm256_castsi256_ps(bits) * eight.scales;
                    _mm256_storeu_ps(column, values);
                    sums[i % 2] = _mm256_fmadd_ps(values, values, sums[i % 2]);
                }
        }
        _mm256_storeu_ps(squares + row, sums[0] + sums[1]);
    }
}

TARGET_AVX512 static void transpose_avx512(Mxfp4Rows rows, int blocks, float *out, size_t stride, float *squares) {
    const __m256 magnitudes = _mm512_cvtpd_ps(_mm512_loadu_pd(E2M1_VALUES));
    const __m512 table = _mm512_insertf32x8(_mm512_castps256_ps512(magnitudes), -magnitudes, 1);
    __m512 sums[2] = {_mm512_setzero_ps(), _mm512_setzero_ps()};
    for (int block = 0; block < blocks; block++) {
        EightBlocks low = eight_blocks(rows, 0, block), high = eight_blocks(rows, 8, block);
        __m512 scales = _mm512_insertf32x8(_mm512_castps256_ps512(low.scales), high.scales, 1);
        for (int word = 0; word < 4; word++) {
            __m512i codes = _mm512_inserti32x8(_mm512_castsi256_si512(low.words[word]), high.words[word], 1);
            for (int i = 0; i < 8; i++, out += stride) {
                __m512 values = _mm512_permutexvar_ps(_mm512_srli_epi32(codes, 4 * i), table) * scales;
                _mm512_storeu_ps(out, values);
                sums[i % 2] = _mm512_fmadd_ps(values, values, sums[i % 2]);
            }
        }
    }
    _mm512_storeu_ps(squares, sums[0] + sums[1]);
}
#endif

Mxfp4Loops mxfp4_loops(void) {
    switch (simd_level()) {
#ifdef __x86_64__
    case SIMD_AVX512: return (Mxfp4Loops){expand_avx512, transpose_avx512};
    case SIMD_AVX2: return (Mxfp4Loops){expand_avx2, transpose_avx2};
#endif
    default: return (Mxfp4Loops){expand_portable, transpose_portable};
    }
}
