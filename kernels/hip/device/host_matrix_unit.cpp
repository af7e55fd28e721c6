/* AMD's matrix instructions on the CPU, a tile's worth at a time, on registers laid out as the hardware has them:
 *
 *     lane 16·g + i of A and lane 16·g + j of B hold the same k of row i and of column j;
 *     with n = 256 / wave size, D[i][j] is element i mod n of lane 16·⌊i/n⌋ + j.
 *
 * A product of two bf16 values is exact in fp32 unless it underflows, so fusing it with its addition changes nothing.
 */
#include "kernels/hip/device/matrix_tile.h"

namespace {

constexpr int PAIRS = SLICE / 2, GROUP_PAIRS = TILE * PAIRS;

struct Registers {
    int wave;
    float *sums;
    const Slice *a, *b;
    const float *row_scales, *column_scales;
};

DEVICE void interleave_halves(uint32_t *__restrict to, const uint32_t *__restrict from) {
    for (int i = 0; i < GROUP_PAIRS / 2; i++) {
        to[2 * i] = from[i];
        to[2 * i + 1] = from[i + GROUP_PAIRS / 2];
    }
}

/* [lane][pair] to [pair][lane], as four perfect shuffles, which every vector unit can do. */
DEVICE void transpose_group(uint32_t *to, const Slice *lanes) {
    alignas(64) uint32_t between[GROUP_PAIRS];
    interleave_halves(between, reinterpret_cast<const uint32_t *>(lanes));
    interleave_halves(to, between);
    interleave_halves(between, to);
    interleave_halves(to, between);
}

template <int WIDTH> struct VectorsOf {
    typedef float Floats __attribute__((vector_size(4 * WIDTH)));
    typedef uint32_t Words __attribute__((vector_size(4 * WIDTH), may_alias));
};

/* Even and odd k have their own sums, so that a single row still keeps two additions in flight. */
template <int WIDTH, int ROWS> DEVICE void multiply_rows(const Registers &registers, const uint32_t *b, int first) {
    using Floats = typename VectorsOf<WIDTH>::Floats;
    using Words = typename VectorsOf<WIDTH>::Words;
    constexpr int VECTORS = TILE / WIDTH;
    alignas(64) float a[ROWS][2][K_STEP / 2];
    for (int row = 0; row < ROWS; row++)
        for (int group = 0; group < STEP_SLICES; group++)
            for (int pair = 0; pair < PAIRS; pair += WIDTH) {
                Words words;
                memcpy(&words, &registers.a[16 * group + first + row].pairs[pair], sizeof words);
                *(Words *)&a[row][0][PAIRS * group + pair] = words << 16;
                *(Words *)&a[row][1][PAIRS * group + pair] = words & 0xFFFF0000;
            }
    Floats even[ROWS][VECTORS] = {}, odd[ROWS][VECTORS] = {};
    for (int pair = 0; pair < K_STEP / 2; pair++)
        _Pragma("GCC unroll 4") for (int vector = 0; vector < VECTORS; vector++) {
            Words words = *(const Words *)&b[TILE * pair + WIDTH * vector];
            _Pragma("GCC unroll 8") for (int row = 0; row < ROWS; row++) {
                even[row][vector] += a[row][0][pair] * (Floats)(words << 16);
                odd[row][vector] += a[row][1][pair] * (Floats)(words & 0xFFFF0000);
            }
        }
    int elements = TILE * TILE / registers.wave;
    _Pragma("GCC unroll 8") for (int row = 0; row < ROWS; row++) {
        int i = first + row;
        float *sums = registers.sums + registers.wave * (i & (elements - 1)) + 16 * (i / elements);
        for (int vector = 0; vector < VECTORS; vector++) {
            Floats sum, column_scales;
            memcpy(&sum, sums + WIDTH * vector, sizeof sum);
            memcpy(&column_scales, registers.column_scales + WIDTH * vector, sizeof column_scales);
            sum += (even[row][vector] + odd[row][vector]) * column_scales * registers.row_scales[i];
            memcpy(sums + WIDTH * vector, &sum, sizeof sum);
        }
    }
}

template <int WIDTH, int ROWS>
DEVICE void multiply_from(const Registers &registers, const uint32_t *b, int first, int rows) {
    for (; first + ROWS <= rows; first += ROWS)
        multiply_rows<WIDTH, ROWS>(registers, b, first);
    if constexpr (ROWS > 1)
        multiply_from<WIDTH, ROWS / 2>(registers, b, first, rows);
}

template <int WIDTH, int ROWS> DEVICE void multiply(const Registers &registers, int rows) {
    alignas(64) uint32_t b[STEP_SLICES * GROUP_PAIRS];
    for (int group = 0; group < STEP_SLICES; group++)
        transpose_group(b + group * GROUP_PAIRS, registers.b + 16 * group);
    multiply_from<WIDTH, ROWS>(registers, b, 0, rows);
}

FOR_AVX2 void multiply_avx2(const Registers &registers, int rows) {
    multiply<8, 2>(registers, rows);
}

FOR_AVX512 void multiply_avx512(const Registers &registers, int rows) {
    multiply<16, 8>(registers, rows);
}

} // namespace

void emulate_tile(int wave, float *sums, const Slice *a, const Slice *b, const float *row_scales,
                  const float *column_scales, int rows) {
    Registers registers = {wave, sums, a, b, row_scales, column_scales};
    if (vector_unit == VectorUnit::AVX512)
        multiply_avx512(registers, rows);
    else if (vector_unit == VectorUnit::AVX2)
        multiply_avx2(registers, rows);
    else
        multiply<4, 1>(registers, rows);
}
