#include "base/numeric.h"
#include "ref/format/dequantize.h"
#include "ref/format/rounding.h"
#include "ref/stage/product.h"
#include "tests/support/check_main.h"
#include "tests/support/generated_case.h"

static void check_tile(const WeightTile *tile, const double *plain, Arena *arena) {
    int columns = tile->columns, picked[] = {0, 1, 33, columns - 1};
    RowSummary summaries[LANES];
    double *out = ARENA_NEW(arena, double, LANES *columns);
    float(*gathered)[LANES] = arena_alloc(arena, (size_t)columns, sizeof *gathered), ones[LANES];
    for (int lane = 0; lane < LANES; lane++)
        ones[lane] = 1;
    summarize_rows(tile, true, summaries);
    dequantize_slice(tile, (TileSlice){0, LANES, 0, columns}, out, summaries);
    dequantize_columns(tile, 0, picked, COUNT_OF(picked), ones, gathered);
    ck_assert_mem_eq(out, plain, sizeof(double) * LANES * columns);
    for (int row = 0; row < LANES; row++, plain += columns) {
        double square_sum = 0, max = 0, grain = INFINITY;
        for (int k = 0; k < columns; k++) {
            square_sum += plain[k] * plain[k];
            max = fmax(max, fabs(plain[k]));
            grain = fmin(grain, grain_of(plain[k]));
        }
        ck_assert_double_eq_tol(summaries[row].square_sum / square_sum, 1, 1e-13);
        ck_assert(summaries[row].max >= max && summaries[row].max <= 4 * max && summaries[row].grain <= grain);
        for (size_t i = 0; i < COUNT_OF(picked); i++)
            ck_assert_float_eq(gathered[picked[i]][row], (float)plain[picked[i]]);
    }
}

START_TEST(every_simd_level_gives_the_same_bytes_and_true_summaries) {
    for (int variant = 0; variant < 2 * format_count(WEIGHT_FORMATS); variant++) {
        const Format *format = &WEIGHT_FORMATS[variant / 2];
        int columns = ROUND_UP(291, format->multiple);
        GeneratedCase generated;
        generated_case_open(&generated, "hidden=%d,intermediate=128,experts=1,top_k=1,weights=%s,data=%s", columns,
                            format->name, variant % 2 ? "lattice" : "normal");
        Arena *arena = &generated.arena;
        ProductScratch scratch = product_scratch(&generated.layer, 1, arena);
        product_load_tile(&scratch, &generated.layer, layer_rows(&generated.layer, 0, MATRIX_UP, 0, LANES));
        Format without_fast_path = *format;
        without_fast_path.fast = FAST_NONE;
        WeightTile tile = scratch.tile, plain = tile;
        plain.format = &without_fast_path;
        for (SimdLevel level = SIMD_PORTABLE; level <= SIMD_AVX512; level++) {
            simd_limit(level);
            check_tile(&tile, plain_matrix(&generated.layer, 0, MATRIX_UP, arena), arena);
            check_tile(&plain, plain_matrix(&generated.layer, 0, MATRIX_UP, arena), arena);
        }
        generated_case_close(&generated);
    }
}
END_TEST

TEST_MAIN(every_simd_level_gives_the_same_bytes_and_true_summaries)
