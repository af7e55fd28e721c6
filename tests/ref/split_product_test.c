#include "base/numeric.h"
#include "ref/moe/pass.h"
#include "tests/support/check_main.h"
#include "tests/support/generated_case.h"

enum { MOST_OPERANDS = 13, BLOCKS = SPLIT_COLUMNS / MX_BLOCK };
#define BESIDE 12345.0

typedef struct {
    uint8_t codes[(STRIP_ROWS + 1) * SPLIT_COLUMNS];
    float scales[STRIP_ROWS * BLOCKS], zeros[STRIP_ROWS * BLOCKS];
    double weights[STRIP_ROWS * SPLIT_COLUMNS], values[MOST_OPERANDS][SPLIT_COLUMNS];
    Strip strip;
} Bench;
static Bench bench;

static bool has_integer_loops(SimdLevel level) {
    simd_limit(level);
    return simd_level() == level && split_pays(WEIGHTS_MXFP4, MOST_OPERANDS);
}

/* Fills the strip, and the weights by the plain decoder. Returns whether the strip holds. */
static bool fills(const Format *format, TileSlice slice) {
    WeightTile tile = {format, slice.rows, slice.columns, bench.codes, bench.scales, bench.zeros};
    RowSummary plain[STRIP_ROWS], fast[STRIP_ROWS];
    summarize_rows(&tile, false, plain);
    summarize_rows(&tile, false, fast);
    dequantize_slice(&tile, slice, bench.weights, plain);
    strip_fill(&bench.strip, &tile, slice, fast);
    int wrong = 0;
    for (int row = 0; bench.strip.holds && row < slice.rows; row++)
        wrong += fast[row].max != plain[row].max || fast[row].grain != plain[row].grain ||
                 !(fabs(fast[row].square_sum - plain[row].square_sum) <= 0x1p-20 * plain[row].square_sum);
    ck_assert_int_eq(wrong, 0);
    return bench.strip.holds;
}

/* The data are such that plain sums are exact too. Returns whether every operand was split. */
static bool multiplies_exactly(const Format *format, TileSlice slice, int count, double scale) {
    Arena arena = {0};
    Split room = split_allocate((size_t)count, slice.columns, &arena);
    SplitSlice operands[MOST_OPERANDS];
    double out[MOST_OPERANDS][STRIP_ROWS + 1];
    bool holds = true;
    for (int i = 0; holds && i < count; i++) {
        Split split = split_at(room, (size_t)i);
        split_row(&split, bench.values[i], slice.columns, &(Splitting){scale, 0, split_limits(format).activations});
        holds = split.holds;
        operands[i] = (SplitSlice){split_plane(&split, 0), bench.values[i]};
        for (int row = 0; row <= STRIP_ROWS; row++)
            out[i][row] = row < slice.rows ? 0 : BESIDE;
    }
    if (holds)
        split_multiply(operands, count, &bench.strip, slice, (double *)out, STRIP_ROWS + 1);
    int wrong = 0;
    for (int i = 0; holds && i < count; i++)
        for (int row = 0; row <= STRIP_ROWS; row++) {
            double sum = 0;
            for (int k = 0; row < slice.rows && k < slice.columns; k++)
                sum += bench.values[i][k] * bench.weights[row * slice.columns + k];
            wrong += out[i][row] != (row < slice.rows ? sum : BESIDE);
        }
    ck_assert_int_eq(wrong, 0);
    arena_free(&arena);
    return holds;
}

/* Parallel vectors reach the bound of Cauchy and Schwarz, and the sizes step through each rounding of the units. */
START_TEST(no_sum_overflows_where_nothing_cancels) {
    const Format *const formats[] = {WEIGHTS_MXFP4, WEIGHTS_MXFP8, format_find(WEIGHT_FORMATS, "int4_g32"),
                                     format_find(WEIGHT_FORMATS, "int8_channel")};
    TileSlice slice = {0, STRIP_ROWS, 0, SPLIT_COLUMNS};
    for (SimdLevel level = SIMD_AVX2; level <= SIMD_AVX512 && has_integer_loops(level); level++)
        for (const Format *const *format = formats; format < formats + COUNT_OF(formats); format++)
            for (int size = 256; size < 512; size += 3) {
                size_t row_bytes = weight_row_bytes(*format, SPLIT_COLUMNS);
                for (int row = 0; row < STRIP_ROWS; row++) {
                    int code = (4 * row + size % 4) % 127 + row % 2 * 128;
                    memset(bench.codes + row * row_bytes, row_bytes < SPLIT_COLUMNS ? row % 16 * 17 : code, row_bytes);
                }
                for (size_t i = 0; i < COUNT_OF(bench.scales); i++)
                    bench.scales[i] = format_is_mx(*format) ? 1 : (float)(129 + size % 64 * 2);
                for (int k = 0; k < SPLIT_COLUMNS; k++) {
                    bench.values[0][k] = size;
                    bench.values[1][k] = k ? 0 : -size;
                }
                ck_assert(fills(*format, slice) && multiplies_exactly(*format, slice, 2, 1));
            }
}
END_TEST

/* The blocks' scales draw apart until the integers pass their limit, and beyond. */
START_TEST(four_bit_weights_are_declined_before_a_sum_overflows) {
    const Format *const formats[] = {WEIGHTS_MXFP4, format_find(WEIGHT_FORMATS, "int4_g32")};
    TileSlice slice = {0, STRIP_ROWS, 0, SPLIT_COLUMNS};
    for (SimdLevel level = SIMD_AVX2; level <= SIMD_AVX512 && has_integer_loops(level); level++)
        for (const Format *const *format = formats; format < formats + COUNT_OF(formats); format++) {
            int held = 0, spreads = 16;
            for (int spread = 0; spread < spreads; spread++) {
                memset(bench.codes, 0x77, sizeof bench.codes);
                for (size_t i = 0; i < COUNT_OF(bench.scales); i++)
                    bench.scales[i] = i % BLOCKS ? ldexpf(1, spread) : 1;
                if (!fills(*format, slice))
                    continue;
                held++;
                for (int size = 256; size < 512; size += 15) {
                    for (int k = 0; k < SPLIT_COLUMNS; k++)
                        bench.values[0][k] = k < MX_BLOCK ? 0 : size;
                    ck_assert(multiplies_exactly(*format, slice, 1, 1));
                }
            }
            ck_assert(held > 6 && held < spreads);
        }
}
END_TEST

/* Four bits each, and one in three far smaller than the rest. */
static void draw_values(uint64_t *state, double *values, double scale) {
    for (int i = 0; i < SPLIT_COLUMNS; i++)
        values[i] =
            scale * ldexp(random_below(state, 31) - 15, random_below(state, 3) ? 0 : -12 - random_below(state, 6));
}

START_TEST(small_values_on_both_sides_are_exact_at_any_size) {
    uint64_t state = 1;
    int remainders = 0;
    for (SimdLevel level = SIMD_AVX2; level <= SIMD_AVX512 && has_integer_loops(level); level++) {
        for (int trial = 0; trial < 100; trial++) {
            TileSlice slice = {0, 1 + random_below(&state, STRIP_ROWS), 0,
                               MX_BLOCK * (1 + random_below(&state, BLOCKS))};
            int count = 1 + random_below(&state, MOST_OPERANDS);
            double scale = ldexp(3, random_below(&state, 200) - 100);
            for (size_t i = 0; i < sizeof bench.codes; i++)
                bench.codes[i] =
                    (random_below(&state, 300) ? 96 + random_below(&state, 31) : random_below(&state, 16)) +
                    128 * random_below(&state, 2);
            for (size_t i = 0; i < COUNT_OF(bench.scales); i++)
                bench.scales[i] = ldexpf(1, trial - 50 + random_below(&state, 2));
            for (int i = 0; i < count; i++)
                draw_values(&state, bench.values[i], i % 7 == 6 ? 0 : scale);
            ck_assert(fills(WEIGHTS_MXFP8, slice) && multiplies_exactly(WEIGHTS_MXFP8, slice, count, scale));
            remainders += bench.strip.remainder_count;
        }
        ck_assert_int_gt(remainders, 100);
    }
}
END_TEST

START_TEST(codes_give_the_plain_decoders_weights_or_are_declined) {
    static const char *const names[] = {"mxfp4",        "int4_channel", "int4_g32",  "int4_g64",
                                        "int8_channel", "int8_block",   "uint4_g128"};
    uint64_t state = 2;
    for (size_t name = 0;
         name < COUNT_OF(names) && (has_integer_loops(SIMD_AVX512 - name % 2) || has_integer_loops(SIMD_AVX2));
         name++) {
        const Format *format = format_find(WEIGHT_FORMATS, names[name]);
        int held = 0, trials = 60;
        for (int trial = 0; trial < trials; trial++) {
            TileSlice slice = {0, 1 + random_below(&state, STRIP_ROWS), 0, 64 << random_below(&state, 2)};
            for (size_t i = 0; i < sizeof bench.codes; i++)
                bench.codes[i] = trial % 3 ? random_below(&state, 256) : trial % 2 ? 0x88 : 0x77;
            for (size_t i = 0; i < COUNT_OF(bench.scales); i++) {
                bench.scales[i] = ldexpf(format_is_mx(format) ? 1 : (float)(129 + 2 * random_below(&state, 60)),
                                         -random_below(&state, 1 + trial / 4));
                bench.zeros[i] = (float)random_below(&state, 16);
            }
            if (!fills(format, slice))
                continue;
            held++;
            for (int k = 0; k < SPLIT_COLUMNS; k++)
                bench.values[0][k] = 255;
            draw_values(&state, bench.values[1], 1);
            ck_assert(multiplies_exactly(format, slice, 2, 1));
        }
        ck_assert(format->block % SPLIT_COLUMNS ? held > 5 && held < trials : held == trials);
    }
}
END_TEST

/* Checkpoints pad with scales of 0, and may hold any number as a zero point. */
START_TEST(odd_scales_and_zero_points_are_exact_or_declined) {
    static const struct {
        const char *format;
        float scale, zero;
        bool holds;
    } ODD[] = {{"int4_g32", 0, 0, true},      {"int4_g32", -3, 0, true},     {"mxfp8", 0, 0, true},
               {"mxfp4", 0x1p120F, 0, true},  {"mxfp4", INFINITY, 0, false}, {"uint4_g32", 1, 16, true},
               {"uint4_g32", 1, 7.5F, false}, {"uint4_g32", 1, -1, false},   {"uint4_g32", 1, 200, false}};
    TileSlice slice = {0, STRIP_ROWS, 0, SPLIT_COLUMNS};
    uint64_t state = 3;
    for (size_t odd = 0; odd < COUNT_OF(ODD) && has_integer_loops(SIMD_AVX2); odd++) {
        const Format *format = format_find(WEIGHT_FORMATS, ODD[odd].format);
        memset(bench.codes, 0x73, sizeof bench.codes);
        for (size_t i = 0; i < COUNT_OF(bench.scales); i++) {
            bench.scales[i] = i < BLOCKS ? ODD[odd].scale : 1;
            bench.zeros[i] = i < BLOCKS ? ODD[odd].zero : 0;
        }
        draw_values(&state, bench.values[0], 1);
        ck_assert_msg(fills(format, slice) == ODD[odd].holds, "row %zu", odd);
        ck_assert(!ODD[odd].holds || multiplies_exactly(format, slice, 1, 1));
    }
}
END_TEST

START_TEST(what_integers_cannot_hold_is_declined) {
    static const struct {
        double value;
        float scale;
        uint8_t code;
    } ODD[] = {{NAN, NAN, 1}, {INFINITY, INFINITY, 1}, {0x1p500, 0x1p40F, 1}, {1.0 / 3, 1, 0x7F}};
    TileSlice slice = {0, STRIP_ROWS, 0, SPLIT_COLUMNS};
    for (size_t odd = 0; odd < COUNT_OF(ODD); odd++) {
        memset(bench.codes, 1, sizeof bench.codes);
        for (size_t i = 0; i < COUNT_OF(bench.scales); i++)
            bench.scales[i] = 1;
        for (int k = 0; k < SPLIT_COLUMNS; k++)
            bench.values[0][k] = ODD[odd].value / (k + 1);
        ck_assert(fills(WEIGHTS_MXFP8, slice) && !multiplies_exactly(WEIGHTS_MXFP8, slice, 1, 1));
        bench.codes[5] = ODD[odd].code;
        bench.scales[5] = ODD[odd].scale;
        ck_assert(!fills(WEIGHTS_MXFP8, slice));
    }
}
END_TEST

/* Each value is too small to share a plane with the one before it. */
START_TEST(a_slice_takes_planes_until_there_is_no_room) {
    enum { ROWS = 3, COLUMNS = 2 * SPLIT_COLUMNS };
    for (int count = 1; count <= MOST_PLANES + 1; count++) {
        Arena arena = {0};
        Split room = split_allocate(ROWS, COLUMNS, &arena);
        double values[ROWS][COLUMNS] = {0};
        for (int row = 0; row < ROWS; row++) {
            for (int k = 0; k < count; k++) {
                values[row][k] = ldexp(1 + row, -20 * k);
                values[row][SPLIT_COLUMNS + k] = -values[row][k];
            }
            Split split = split_at(room, (size_t)row);
            split_row(&split, values[row], COLUMNS, &(Splitting){1, 0, INT16_MAX});
            ck_assert(split.holds == (count <= MOST_PLANES));
        }
        for (int place = 0; count <= MOST_PLANES && place < ROWS * COLUMNS; place += SPLIT_COLUMNS) {
            Split split = split_at(room, (size_t)place / COLUMNS);
            int column = place % COLUMNS, depth = 0;
            for (const Plane *plane = split_plane(&split, column); plane; plane = plane->next, depth++)
                ck_assert((plane->integers[0] + plane->integers[1]) * plane->unit ==
                          values[place / COLUMNS][column + depth]);
            ck_assert_int_eq(depth, count);
        }
        arena_free(&arena);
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
    strip_fill(&strip, &scratch->tile, slice, scratch->summaries);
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

TEST_MAIN(no_sum_overflows_where_nothing_cancels, four_bit_weights_are_declined_before_a_sum_overflows,
          odd_scales_and_zero_points_are_exact_or_declined, small_values_on_both_sides_are_exact_at_any_size,
          codes_give_the_plain_decoders_weights_or_are_declined, what_integers_cannot_hold_is_declined,
          a_slice_takes_planes_until_there_is_no_room, every_pair_of_formats_gives_what_dgemm_does,
          the_usual_pairs_are_not_declined)
