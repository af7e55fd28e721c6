#include "base/numeric.h"
#include "ref/moe/pass.h"
#include "tests/support/check_main.h"
#include "tests/support/generated_case.h"

enum { ROWS = 83, COLUMNS = 2 * SPLIT_COLUMNS + 64, BLOCKS = COLUMNS / MX_BLOCK, MOST_OPERANDS = 90 };
#define UNWRITTEN 12345.0
#define SCALE 0.37F

typedef struct {
    uint8_t weight_codes[ROUND_UP(ROWS, LANES)][COLUMNS / 2];
    float weight_scales[ROUND_UP(ROWS, LANES)][BLOCKS];
    double codes[MOST_OPERANDS][COLUMNS]; /* the activations, before SCALE */
    double out[MOST_OPERANDS][ROWS + 1];
    RowSummary summaries[ROWS];
} Bench;
static Bench bench;

static double weight(int row, int column) {
    unsigned code = bench.weight_codes[row][column / 2] >> (column % 2 * 4) & 15;
    return element_decode(ELEMENT_E2M1, code) * bench.weight_scales[row][column / MX_BLOCK];
}

/* Even rows are the worst case: nothing cancels, and one block in a slice has the finest step. Odd rows are random. */
static void fill_weights(uint64_t *state, float top) {
    for (int row = 0; row < ROWS; row++)
        for (int byte = 0; byte < COLUMNS / 2; byte++) {
            int block = byte / (MX_BLOCK / 2);
            bool fine = block % (SPLIT_COLUMNS / MX_BLOCK) == row / 2 % 6;
            bench.weight_codes[row][byte] = row % 2 ? random_below(state, 256) : fine ? 0x13 : 0x77;
            bench.weight_scales[row][block] = fine ? top / 4 : top;
        }
}

/* Positive multiples of 2^-bits, one in five of them tiny and a multiple of 2^-fine_bits. */
static void fill_codes(uint64_t *state, double *codes, int bits, int fine_bits) {
    for (int i = 0; i < COLUMNS; i++)
        codes[i] = i % 5 ? ldexp(random_below(state, 1 << bits), -bits)
                         : ldexp(random_below(state, 1 << (fine_bits - 14)), -fine_bits);
}

static bool multiply(int count) {
    Arena arena = {0};
    WeightTile tile = {WEIGHTS_MXFP4, ROWS, COLUMNS, (uint8_t *)bench.weight_codes, (float *)bench.weight_scales, NULL};
    SplitScratch scratch = split_scratch(ROWS, count, count % 2, &arena);
    Split room = split_allocate((size_t)count, COLUMNS, &arena);
    Operand operands[MOST_OPERANDS];
    for (int i = 0; i < count; i++) {
        double values[COLUMNS], max = 0;
        for (int k = 0; k < COLUMNS; k++) {
            values[k] = bench.codes[i][k] * SCALE;
            max = fmax(max, fabs(values[k]));
        }
        operands[i].split = split_at(room, (size_t)i, COLUMNS);
        split_row(&operands[i].split, values, COLUMNS, SCALE, max);
        for (int row = 0; row <= ROWS; row++)
            bench.out[i][row] = UNWRITTEN;
    }
    summarize_rows(&tile, false, bench.summaries);
    bool done = split_multiply(&scratch, &tile, bench.summaries, operands, count, (double *)bench.out, ROWS + 1);
    arena_free(&arena);
    return done;
}

/* The plain sums are exact too: they need fewer than 53 bits. */
static bool multiplies_exactly(int count) {
    bool done = multiply(count);
    int wrong = 0;
    for (int row = 0; row < ROWS; row++) {
        double weights[COLUMNS], squares = 0;
        for (int k = 0; done && k < COLUMNS; k++) {
            weights[k] = weight(row, k);
            squares += weights[k] * weights[k];
        }
        wrong += bench.summaries[row].square_sum != squares;
        for (int i = 0; i < count; i++) {
            double sum = 0;
            for (int k = 0; done && k < COLUMNS; k++)
                sum += bench.codes[i][k] * weights[k];
            wrong += bench.out[i][row] != (done ? sum * SCALE : UNWRITTEN) || bench.out[i][ROWS] != UNWRITTEN;
        }
    }
    ck_assert_int_eq(wrong, 0);
    return done;
}

START_TEST(a_product_is_exact_or_declined_on_both_sides_of_each_limit) {
    uint64_t state = 1;
    int accepted = 0, declined = 0;
    for (int bits = 9; bits <= 16; bits++)
        for (int fine_bits = 24; fine_bits <= 34; fine_bits++) {
            simd_limit((SimdLevel)random_below(&state, 3));
            fill_weights(&state, ldexpf(1, random_below(&state, 80) - 50));
            fill_codes(&state, bench.codes[0], bits, fine_bits);
            *(multiplies_exactly(1) ? &accepted : &declined) += 1;
        }
    ck_assert(accepted >= 10 && declined >= 10);
}
END_TEST

START_TEST(many_operands_of_any_magnitude_are_exact_at_every_simd_level) {
    uint64_t state = 2;
    fill_weights(&state, 0x1p-7F);
    for (int i = 0; i < MOST_OPERANDS; i++) {
        fill_codes(&state, bench.codes[i], 8, 22);
        double magnitude = i % 7 ? ldexp(1, random_below(&state, 400) - 200) : 0;
        for (int k = 0; k < COLUMNS; k++)
            bench.codes[i][k] *= random_below(&state, 2) ? magnitude : -magnitude;
    }
    for (SimdLevel level = SIMD_PORTABLE; level <= SIMD_AVX512; level++) {
        simd_limit(level);
        ck_assert(multiplies_exactly(MOST_OPERANDS) && multiplies_exactly(MOST_OPERANDS - 1));
    }
}
END_TEST

START_TEST(what_fp32_cannot_hold_is_declined) {
    uint64_t state = 3;
    static const float scales[] = {0.125F, 2, 0.75F, 0, NAN, INFINITY};
    static const float tops[] = {0x1p-100F, 0x1p100F};
    static const double codes[] = {1 + 0x1p-25, 0x1p-100, 0x1p-200, NAN, INFINITY};
    fill_codes(&state, bench.codes[0], 8, 22);
    fill_codes(&state, bench.codes[1], 8, 22);
    for (size_t i = 0; i < COUNT_OF(tops); i++) {
        fill_weights(&state, tops[i]);
        ck_assert(!multiplies_exactly(2));
    }
    for (size_t i = 0; i < COUNT_OF(scales); i++) {
        fill_weights(&state, 1);
        bench.weight_scales[ROWS - 1][BLOCKS - 1] = scales[i];
        ck_assert(!multiplies_exactly(2));
    }
    fill_weights(&state, 1);
    ck_assert(multiplies_exactly(2));
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        memset(bench.codes[1], 0, sizeof bench.codes[1]);
        bench.codes[1][0] = 1;
        bench.codes[1][COLUMNS - 1] = codes[i];
        ck_assert(!multiplies_exactly(2));
    }
}
END_TEST

static void count_split_groups(const Pass *pass, Group group, const Workspace *space, void *context) {
    ProductScratch *scratch = &pass_scratch(pass)->product;
    product_load_tile(scratch, pass->layer, layer_rows(pass->layer, group.expert, MATRIX_DOWN, 0, TILE_ROWS));
    summarize_rows(&scratch->tile, false, scratch->summaries);
    bool done = split_multiply(&scratch->split_scratch, &scratch->tile, scratch->summaries, space->operands,
                               group.count, pass_scratch(pass)->gate.nominal, TILE_ROWS);
#pragma omp atomic
    *(int *)context += done;
}

/* Declining is always right, so no other test would notice if it became the rule. */
START_TEST(generated_layers_with_quantised_activations_are_not_declined) {
    static const char *const formats[] = {"fp8_static", "fp8_tensor", "fp8_token", "mxfp8", "mxfp4"};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        GeneratedCase generated;
        generated_case_open(&generated, "model=gpt-oss-20b,hidden=384,experts=4,tokens=8,activations=%s", formats[i]);
        Recipe recipe = recipe_plain(recipe_unknown());
        Pass pass;
        Error error;
        int groups = 0;
        ASSERT_OK(pass_open(&pass, &generated.layer, (Selection){&generated.batch, NULL, 8}, &recipe, 1, &error));
        pass_run(&pass, 0, 8, count_split_groups, &groups);
        ck_assert_msg(groups == 4, "%s: %d groups of 4", formats[i], groups);
        pass_close(&pass);
        generated_case_close(&generated);
    }
}
END_TEST

TEST_MAIN(a_product_is_exact_or_declined_on_both_sides_of_each_limit,
          many_operands_of_any_magnitude_are_exact_at_every_simd_level, what_fp32_cannot_hold_is_declined,
          generated_layers_with_quantised_activations_are_not_declined)
