/* The tile of matrix_tile.h on FP8 and FP4 codes as they are stored, for the two archs that multiply those.
 *
 * A lane's Slice holds codes, and its place in K is not free, since formats mix and scales apply inside gfx950's
 * instruction. Lane group g has FP4 values 32g to 32g + 31, or FP8 values 16g to 16g + 15 and the same of the second
 * 64. Its scale is that of values 32g to 32g + 31 in either case, whichever lanes hold them. */
#pragma once

#include "kernels/hip/device/matrix_tile.h"
#include "kernels/hip/device/weight_row.h"

constexpr int RUN_WORDS = 4, FP8_RUN = 4 * RUN_WORDS;

/* Where a lane group's first or second run of FP8 values begins in a step. */
DEVICE int fp8_run_start(int group, int run) {
    return FP8_RUN * group + K_STEP / 2 * run;
}

using CodeProduct = float __attribute__((vector_size(16)));

#if defined(__gfx950__)
DEVICE CodeProduct multiply_codes(const Slice &a, Codes a_format, const Slice &b, Codes b_format) {
    constexpr int FP8 = 0, FP4 = 4; /* the instruction's names for the formats, which must be constants */
    int __attribute__((ext_vector_type(8))) left, right;
    __builtin_memcpy(&left, &a, sizeof left);
    __builtin_memcpy(&right, &b, sizeof right);
#define SCALED(A, B)                                                                                                   \
    __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(left, right, CodeProduct{}, A, B, 0, a.pairs[SCALE_WORD], 0,      \
                                                     b.pairs[SCALE_WORD])
    if (a_format == CODES_E2M1)
        return b_format == CODES_E2M1 ? SCALED(FP4, FP4) : SCALED(FP4, FP8);
    return b_format == CODES_E2M1 ? SCALED(FP8, FP4) : SCALED(FP8, FP8);
#undef SCALED
}

#elif defined(__gfx942__)
/* Eight E4M3FN codes as FNUZ, in which the same bits mean half as much. Only NaN and the negative zero move. */
DEVICE uint64_t halved_in_fnuz(const uint32_t *words) {
    constexpr uint64_t ONES = 0x0101010101010101, SIGNS = 0x80 * ONES;
    uint64_t codes = words[0] | uint64_t(words[1]) << 32, magnitudes = codes & ~SIGNS;
    uint64_t nonzero = (magnitudes + ~SIGNS) & SIGNS, nan = (magnitudes + ONES) & SIGNS;
    return (codes & nonzero) | nan | (magnitudes & ~(nan - (nan >> 7)));
}

/* FP8 alone, with no MX scales. */
DEVICE CodeProduct multiply_codes(const Slice &a, Codes, const Slice &b, Codes) {
    CodeProduct product = {};
    UNROLL for (int word = 0; word < 2 * RUN_WORDS; word += 2) {
        product = __builtin_amdgcn_mfma_f32_16x16x32_fp8_fp8(halved_in_fnuz(a.pairs + word),
                                                             halved_in_fnuz(b.pairs + word), product, 0, 0, 0);
    }
    return 4 * product;
}

#else
/* No other arch is given codes. */
DEVICE CodeProduct multiply_codes(const Slice &, Codes, const Slice &, Codes) {
    __builtin_trap();
}
#endif

/* How GemmWorkgroup fills its operands and multiplies them. */
struct CodedOperands {
    DEVICE static void read_weights(Slice &slice, const WeightRow &row, const GemmStage &stage, int first, int group) {
        bool fp4 = stage.weights.format == CODES_E2M1;
        UNROLL for (int run = 0; run < 2; run++) {
            int column = !fp4 ? first + fp8_run_start(group, run) : run ? stage.columns : first + SLICE * group;
            row.read_run(slice.pairs + RUN_WORDS * run, stage.weights, column, stage.columns);
        }
        slice.pairs[SCALE_WORD] = row.scale_byte(stage.weights, first + SLICE * group, stage.columns);
    }

    template <class Cell>
    DEVICE static void read_input(Slice &slice, const Cell *row, const GemmStage &stage, int group) {
        UNROLL for (int word = 0; word < 2 * RUN_WORDS; word++) {
            int start = stage.input.format == CODES_E2M1 ? SLICE * group : fp8_run_start(group, word / RUN_WORDS);
            slice.pairs[word] = row[start / SLICE].slice.pairs[start % SLICE / 4 + word % RUN_WORDS];
        }
        slice.pairs[SCALE_WORD] = row[group].slice.pairs[SCALE_WORD];
    }

    template <class Lanes, int WAVE>
    DEVICE static void multiply(Sums<WAVE> &sums, const GemmStage &stage, const Operand<WAVE> &input,
                                const Operand<WAVE> &weights, const float *row_scales, const float *column_scales,
                                int) {
        if constexpr (WAVE == 64)
            add_scaled<Lanes>(
                sums,
                multiply_codes(input.slices[0][0], stage.input.format, weights.slices[0][0], stage.weights.format),
                row_scales, column_scales);
    }
};
