#include "base/numeric.h"
#include "ref/stage/multiply.h"
#include "tests/support/check_main.h"
#include "tests/support/generated_case.h"

enum { COLUMNS = 512, ROWS = 2 * LANES + 8, OPERANDS = 12 };

typedef enum { BY_WORST_CASE, BY_HOEFFDING, BY_SAME_SIGNS, BOUNDS } Bound;

static void check_operand(const Operand *operand, const double *weights, Spread spread, int index, int *uses) {
    const double *shifts = spread.shift + index * spread.stride, *radii = spread.radius + index * spread.stride;
    double variance = 0;
    int wrong = 0;
    for (int row = 0; row < ROWS; row++, weights += COLUMNS) {
        double shift = 0, signed_sum = 0, worst = 0, squares = 0;
        for (const Straddle *s = operand->straddles; s < operand->straddles + operand->straddle_count; s++) {
            double term = operand->unit * s->radius * weights[s->channel];
            shift += operand->unit * s->shift * weights[s->channel];
            signed_sum += term;
            worst += fabs(term);
            squares += term * term;
        }
        double likely = 7.5 * sqrt(squares);
        Bound bound = worst <= likely                        ? BY_WORST_CASE
                      : fabs(signed_sum) > 5 * sqrt(squares) ? BY_SAME_SIGNS
                                                             : BY_HOEFFDING;
        double radius = bound == BY_HOEFFDING ? likely : worst;
        wrong += !(fabs(shifts[row] - shift) + radius <= radii[row] && radii[row] <= radius * (1 + 1e-4));
        uses[bound]++;
        variance += squares;
    }
    ck_assert_int_eq(wrong, 0);
    ck_assert_double_le(fabs(spread.variance[index] - variance), 1e-5 * variance);
}

static Operand draw_operand(uint64_t *state, const Recipe *recipe, int count, Arena *arena) {
    Operand operand = {.recipe = recipe,
                       .straddles = ARENA_NEW(arena, Straddle, count),
                       .straddle_count = count,
                       .unit = 0.25,
                       .reach_factor = 1,
                       .sorted = {ARENA_NEW(arena, Multiple, straddles_room(count))}};
    for (int k = 0; k < count; k++) {
        float radius = (float)(1 + random_below(state, 100)) / 7;
        operand.straddles[k] =
            (Straddle){2 * k + random_below(state, 2), radius * (float)(random_below(state, 5) - 2) / 2, radius};
    }
    straddles_sort(&operand.sorted, operand.straddles, count);
    return operand;
}

/* With so few straddles that some lists are empty, and so many that every channel is expanded. */
START_TEST(the_spread_is_that_of_plain_sums) {
    uint64_t state = 1;
    int uses[BOUNDS] = {0};
    Recipe recipe = recipe_plain(recipe_unknown());
    GeneratedCase generated;
    generated_case_open(&generated, "hidden=%d,intermediate=96,experts=1,top_k=1,weights=int4_g32", COLUMNS);
    ProductScratch scratch = product_scratch(&generated.layer, OPERANDS, &generated.arena);
    product_load_tile(&scratch, &generated.layer, layer_rows(&generated.layer, 0, MATRIX_UP, 0, ROWS));
    for (int row = 0; row < ROWS; row++) /* each row has more positive weights than the last */
        for (int byte = 0; byte < row * COLUMNS / 2 / ROWS; byte++)
            scratch.tile.codes[row * COLUMNS / 2 + byte] &= 0x77;
    summarize_rows(&scratch.tile, false, scratch.summaries);
    dequantize_slice(&scratch.tile, (TileSlice){0, ROWS, 0, COLUMNS}, scratch.slice, scratch.summaries);
    for (int trial = 0; trial < 6; trial++) {
        simd_limit((SimdLevel)(trial / 2));
        Operand operands[OPERANDS];
        for (int i = 0; i < OPERANDS; i++)
            operands[i] = draw_operand(&state, &recipe, trial % 2 ? COLUMNS / 2 - i : i, &generated.arena);
        ck_assert(spread_compute(&scratch.spread_scratch, &scratch.tile, scratch.summaries, operands, OPERANDS,
                                 scratch.spread));
        for (int i = 0; i < OPERANDS; i++)
            check_operand(&operands[i], scratch.slice, scratch.spread, i, uses);
    }
    for (int bound = 0; bound < BOUNDS; bound++)
        ck_assert_int_gt(uses[bound], 100);
    generated_case_close(&generated);
}
END_TEST

TEST_MAIN(the_spread_is_that_of_plain_sums)
