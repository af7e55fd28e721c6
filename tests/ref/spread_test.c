#include "base/numeric.h"
#include "ref/stage/multiply.h"
#include "tests/support/check_main.h"
#include "tests/support/generated_case.h"

enum { COLUMNS = 96, ROWS = LANES + 32, OPERANDS = 12 };

/* With so few straddles, the worst case is always less than Hoeffding's bound. */
static void check_operand(const Operand *operand, const double *weights, const double *shifts, const double *radii) {
    int wrong = 0;
    for (int row = 0; row < ROWS; row++, weights += COLUMNS) {
        double shift = 0, worst = 0;
        for (const Straddle *s = operand->straddles; s < operand->straddles + operand->straddle_count; s++) {
            shift += operand->unit * s->shift * weights[s->channel];
            worst += operand->unit * s->radius * fabs(weights[s->channel]);
        }
        wrong += !(fabs(shifts[row] - shift) + worst <= radii[row] && radii[row] <= worst * (1 + 1e-4));
    }
    ck_assert_int_eq(wrong, 0);
}

/* Lists of every length around a run's, so sparse that their channels are listed and so dense that they are not. */
START_TEST(the_spread_is_that_of_plain_sums) {
    static Straddle straddles[OPERANDS][COLUMNS];
    uint64_t state = 1;
    Recipe recipe = recipe_plain(recipe_unknown());
    GeneratedCase generated;
    generated_case_open(&generated, "hidden=%d,intermediate=%d,experts=1,top_k=1,weights=int4_g32", COLUMNS, ROWS);
    const double *weights = plain_matrix(&generated.layer, 0, MATRIX_UP, &generated.arena);
    ProductScratch scratch = product_scratch(&generated.layer, OPERANDS, &generated.arena);
    product_load_tile(&scratch, &generated.layer, layer_rows(&generated.layer, 0, MATRIX_UP, 0, ROWS));
    summarize_rows(&scratch.tile, false, scratch.summaries);
    dequantize_slice(&scratch.tile, (TileSlice){0, ROWS, 0, COLUMNS}, scratch.slice, scratch.summaries);
    for (int trial = 0; trial < 6; trial++) {
        simd_limit((SimdLevel)(trial / 2));
        Operand operands[OPERANDS];
        for (int i = 0; i < OPERANDS; i++) {
            operands[i] = (Operand){
                .recipe = &recipe, .straddles = straddles[i], .straddle_count = trial % 2 * 32 + i, .unit = 0.25};
            for (int k = 0; k < operands[i].straddle_count; k++) {
                float radius = (float)(1 + random_below(&state, 100)) / 7;
                straddles[i][k] =
                    (Straddle){2 * k + random_below(&state, 2), radius * (float)(random_below(&state, 3) - 1), radius};
            }
        }
        ck_assert(spread_compute(&scratch.spread_scratch, &scratch.tile, scratch.summaries, operands, OPERANDS,
                                 scratch.spread));
        for (int i = 0; i < OPERANDS; i++)
            check_operand(&operands[i], weights, scratch.spread.shift + i * TILE_ROWS,
                          scratch.spread.radius + i * TILE_ROWS);
    }
    generated_case_close(&generated);
}
END_TEST

TEST_MAIN(the_spread_is_that_of_plain_sums)
