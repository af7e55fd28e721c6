#include "base/numeric.h"
#include "ref/moe/pass.h"
#include "tests/support/check_main.h"
#include "tests/support/generated_case.h"

enum { MOST_OPERANDS = 13 };
#define UNWRITTEN 12345.0

typedef struct {
    uint8_t codes[STRIP_ROWS + 1][SPLIT_COLUMNS];
    float scales[STRIP_ROWS][SPLIT_COLUMNS / MX_BLOCK];
    double weights[STRIP_ROWS * SPLIT_COLUMNS], values[MOST_OPERANDS][SPLIT_COLUMNS];
    Strip strip;
} Bench;
static Bench bench;

static bool has_integer_loops(SimdLevel level) {
    simd_limit(level);
    return simd_level() == level && split_pays(WEIGHTS_MXFP4, MOST_OPERANDS);
}

/* The data are such that plain sums are exact too. Returns whether every operand was split. */
static bool multiplies_exactly(const Format *format, TileSlice slice, int count, double scale) {
    Arena arena = {0};
    Split room = split_allocate((size_t)count, slice.columns, &arena);
    Operand operands[MOST_OPERANDS];
    double out[MOST_OPERANDS][STRIP_ROWS + 1];
    bool holds = true;
    for (int i = 0; i < count; i++) {
        operands[i].split = split_at(room, (size_t)i, slice.columns);
        split_row(&operands[i].split, bench.values[i], slice.columns,
                  &(Splitting){scale, 0, split_limits(format).activations});
        holds &= operands[i].split.holds;
        for (int row = 0; row <= STRIP_ROWS; row++)
            out[i][row] = UNWRITTEN;
    }
    if (holds)
        split_multiply(operands, count, &bench.strip, slice, false, (double *)out, STRIP_ROWS + 1);
    int wrong = 0;
    for (int i = 0; holds && i < count; i++)
        for (int row = 0; row <= STRIP_ROWS; row++) {
            double sum = 0;
            for (int k = 0; row < slice.rows && k < slice.columns; k++)
                sum += bench.values[i][k] * bench.weights[row * slice.columns + k];
            wrong += out[i][row] != (row < slice.rows ? sum : UNWRITTEN);
        }
    ck_assert_int_eq(wrong, 0);
    arena_free(&arena);
    return holds;
}

static WeightTile tile_of(const Format *format, TileSlice slice) {
    return (WeightTile){format, slice.rows, slice.columns, (uint8_t *)bench.codes, (float *)bench.scales, NULL};
}

/* Parallel vectors reach the bound of Cauchy and Schwarz, and the sizes step through each rounding of the units. */
START_TEST(no_sum_overflows_where_nothing_cancels) {
    const Format *const formats[] = {WEIGHTS_MXFP4, WEIGHTS_MXFP8, format_find(WEIGHT_FORMATS, "int4_g32")};
    TileSlice slice = {0, STRIP_ROWS, 0, SPLIT_COLUMNS};
    for (SimdLevel level = SIMD_AVX2; level <= SIMD_AVX512 && has_integer_loops(level); level++)
        for (size_t format = 0; format < COUNT_OF(formats); format++)
            for (int size = 256; size < 512; size += 3) {
                for (int k = 0; k < SPLIT_COLUMNS; k++) {
                    for (int row = 0; row < STRIP_ROWS; row++)
                        bench.weights[row * SPLIT_COLUMNS + k] = (row % 2 ? -1 : 1) * (128 + 4 * row + size % 4);
                    bench.values[0][k] = size;
                    bench.values[1][k] = k ? 0 : -size;
                }
                WeightTile tile = tile_of(formats[format], slice);
                strip_of_values(&bench.strip, &tile, slice, bench.weights);
                ck_assert(bench.strip.holds && multiplies_exactly(formats[format], slice, 2, 1));
            }
}
END_TEST

/* Four bits each, and one in `rarity` far smaller than the rest. */
static void fill(uint64_t *state, double *values, int count, int rarity, double scale) {
    for (int i = 0; i < count; i++)
        values[i] =
            scale * ldexp(random_below(state, 31) - 15, random_below(state, rarity) ? 0 : -12 - random_below(state, 6));
}

START_TEST(small_values_on_both_sides_are_exact_at_any_size) {
    uint64_t state = 1;
    int remainders = 0;
    for (SimdLevel level = SIMD_AVX2; level <= SIMD_AVX512 && has_integer_loops(level); level++) {
        for (int trial = 0; trial < 100; trial++) {
            TileSlice slice = {0, 1 + random_below(&state, STRIP_ROWS), 0, 1 + random_below(&state, SPLIT_COLUMNS)};
            int count = 1 + random_below(&state, MOST_OPERANDS);
            double scale = ldexp(3, random_below(&state, 200) - 100);
            fill(&state, bench.weights, slice.rows * slice.columns, 300, 0x1p-30);
            for (int i = 0; i < count; i++)
                fill(&state, bench.values[i], slice.columns, 3, i % 7 == 6 ? 0 : scale);
            WeightTile tile = tile_of(WEIGHTS_MXFP8, slice);
            strip_of_values(&bench.strip, &tile, slice, bench.weights);
            ck_assert(bench.strip.holds && multiplies_exactly(WEIGHTS_MXFP8, slice, count, scale));
            remainders += bench.strip.remainder_count;
        }
        ck_assert_int_gt(remainders, 100);
    }
}
END_TEST

START_TEST(codes_give_the_plain_decoders_weights_or_are_declined) {
    static const char *const names[] = {"mxfp4", "int4_channel", "int4_g32", "int4_g64", "int8_channel", "int8_block"};
    uint64_t state = 2;
    for (size_t name = 0;
         name < COUNT_OF(names) && (has_integer_loops(SIMD_AVX512 - name % 2) || has_integer_loops(SIMD_AVX2));
         name++) {
        const Format *format = format_find(WEIGHT_FORMATS, names[name]);
        int held = 0, trials = 60;
        for (int trial = 0; trial < trials; trial++) {
            TileSlice slice = {0, 1 + random_below(&state, STRIP_ROWS), 0, 64 << random_below(&state, 2)};
            for (size_t i = 0; i < sizeof bench.codes; i++)
                ((uint8_t *)bench.codes)[i] = trial % 3 ? random_below(&state, 256) : trial % 2 ? 0x88 : 0x77;
            for (size_t i = 0; i < sizeof bench.scales / sizeof(float); i++)
                ((float *)bench.scales)[i] =
                    ldexpf(format_is_mx(format) ? 1 : (float)(129 + 2 * random_below(&state, 60)),
                           -random_below(&state, 1 + trial / 5));
            WeightTile tile = tile_of(format, slice);
            RowSummary plain[STRIP_ROWS], fast[STRIP_ROWS];
            summarize_rows(&tile, false, plain);
            summarize_rows(&tile, false, fast);
            dequantize_slice(&tile, slice, bench.weights, plain);
            strip_of_codes(&bench.strip, &tile, slice, fast);
            if (!bench.strip.holds)
                continue;
            held++;
            ck_assert_mem_eq(plain, fast, slice.rows * sizeof *plain);
            for (int k = 0; k < SPLIT_COLUMNS; k++)
                bench.values[0][k] = 255;
            fill(&state, bench.values[1], SPLIT_COLUMNS, 3, 1);
            ck_assert(multiplies_exactly(format, slice, 2, 1));
        }
        ck_assert(format->block % SPLIT_COLUMNS ? held > 5 && held < trials : held == trials);
    }
}
END_TEST

START_TEST(what_integers_cannot_hold_is_declined) {
    static const double odd_ones[] = {NAN, INFINITY, 0x1p500};
    TileSlice slice = {0, STRIP_ROWS, 0, SPLIT_COLUMNS};
    WeightTile tile = tile_of(WEIGHTS_MXFP8, slice);
    uint64_t state = 3;
    for (size_t i = 0; i <= COUNT_OF(odd_ones); i++) {
        for (int k = 0; k < STRIP_ROWS * SPLIT_COLUMNS; k++)
            bench.weights[k] = i < COUNT_OF(odd_ones) ? k == 5 ? odd_ones[i] : 0 : 1.0 / (3 + random_below(&state, 99));
        memcpy(bench.values, bench.weights, sizeof bench.values[0]);
        strip_of_values(&bench.strip, &tile, slice, bench.weights);
        ck_assert(!bench.strip.holds && !multiplies_exactly(WEIGHTS_MXFP8, slice, 1, 1));
    }
}
END_TEST

/* Runs GEMM 2's first tile both ways, and counts the strips and operands that took the fast one. */
static void compare_paths(const Pass *pass, Group group, const Workspace *space, void *context) {
    ThreadScratch *own = pass_scratch(pass);
    ProductScratch *scratch = &own->product;
    product_load_tile(scratch, pass->layer, layer_rows(pass->layer, group.expert, MATRIX_DOWN, 0, TILE_ROWS));
    Intervals outs[] = {own->gate, own->up};
    int fast = 1, wrong = 0;
    for (int plain = 0; plain < 2; plain++) {
        for (int i = 0; i < group.count; i++) {
            fast &= plain || space->operands[i].split.holds;
            space->operands[i].split.holds &= !plain;
        }
        summarize_rows(&scratch->tile, false, scratch->summaries);
        multiply_operands(scratch, &(Product){space->operands, space->mid.nominal, group.count,
                                              pass->layer->intermediate, outs[plain], TILE_ROWS, NULL, NULL});
    }
    for (int i = 0; i < group.count; i++)
        for (int row = 0; row < scratch->tile.rows; row++)
            wrong += !(fabs(own->gate.nominal[i * TILE_ROWS + row] - own->up.nominal[i * TILE_ROWS + row]) <=
                       0x1p-48 * space->operands[i].norm * sqrt(scratch->summaries[row].square_sum));
    ck_assert_int_eq(wrong, 0);
    TileSlice slice = {0, STRIP_ROWS, 0, SPLIT_COLUMNS};
    Strip strip;
    dequantize_slice(&scratch->tile, slice, scratch->slice, scratch->summaries);
    strip_of_values(&strip, &scratch->tile, slice, scratch->slice);
#pragma omp atomic
    *(int *)context += fast && strip.holds;
}

static int fast_groups(const char *weights, const char *activations) {
    GeneratedCase generated;
    generated_case_open(&generated, "hidden=128,intermediate=384,experts=2,top_k=2,tokens=14,weights=%s,activations=%s",
                        weights, activations);
    Recipe recipe = recipe_plain(recipe_unknown());
    Pass pass;
    Error error;
    int groups = 0;
    ASSERT_OK(pass_open(&pass, &generated.layer, (Selection){&generated.batch, NULL, 14}, &recipe, 1, &error));
    pass_run(&pass, 0, 14, compare_paths, &groups);
    pass_close(&pass);
    generated_case_close(&generated);
    return groups;
}

START_TEST(every_pair_of_formats_gives_what_dgemm_does) {
    for (const Format *weights = WEIGHT_FORMATS; weights->name; weights++)
        for (const Format *activations = ACTIVATION_FORMATS; activations->name; activations++)
            if (activations != ACTIVATIONS_AUTO && activations->code != ELEMENT_FP16 && weights->code != ELEMENT_FP16)
                fast_groups(weights->name, activations->name);
}
END_TEST

/* Declining is always right, so no other test would notice if it became the rule. */
START_TEST(the_usual_pairs_are_not_declined) {
    static const KeyValue pairs[] = {{"mxfp4", "mxfp4"},
                                     {"mxfp4", "fp8_static"},
                                     {"mxfp4", "bf16"},
                                     {"mxfp8", "mxfp8"},
                                     {"fp8_block", "fp8_block"},
                                     {"fp8_channel", "fp8_token"},
                                     {"int8_channel", "int8_token"},
                                     {"int8_block", "int8_block"},
                                     {"int4_g32", "bf16"},
                                     {"uint4_g128", "bf16"}};
    for (size_t i = 0; i < COUNT_OF(pairs) && has_integer_loops(SIMD_AVX2); i++)
        ck_assert_msg(fast_groups(pairs[i].key, pairs[i].value) == 2, "%s with %s", pairs[i].key, pairs[i].value);
}
END_TEST

TEST_MAIN(no_sum_overflows_where_nothing_cancels, small_values_on_both_sides_are_exact_at_any_size,
          codes_give_the_plain_decoders_weights_or_are_declined, what_integers_cannot_hold_is_declined,
          every_pair_of_formats_gives_what_dgemm_does, the_usual_pairs_are_not_declined)
