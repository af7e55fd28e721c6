#include "kernels/layouts/layout.h"

#include "base/arena.h"
#include "kernels/layouts/offsets.h"
#include "kernels/layouts/sorting.h"
#include "tests/support/check_main.h"

#include <stdlib.h>
#include <string.h>

static size_t draw(unsigned *seed, size_t most) {
    return 1 + (size_t)rand_r(seed) % most;
}

/* Half of the sizes are whole tiles, so that every outcome is met. */
static size_t draw_size(unsigned *seed, size_t tile) {
    return draw(seed, 2) == 1 ? tile * draw(seed, 3) : draw(seed, 3 * tile);
}

static void round_trip(Layout layout, LayoutShape shape, size_t arranged_bytes, unsigned *seed) {
    Arena arena = {0};
    Error error;
    size_t bytes = shape.experts * shape.rows * shape.columns, padding = 0;
    uint8_t *plain = ARENA_NEW(&arena, uint8_t, bytes), *back = ARENA_NEW(&arena, uint8_t, bytes);
    uint8_t *arranged = ARENA_NEW(&arena, uint8_t, arranged_bytes);
    for (size_t i = 0; i < bytes; i++)
        plain[i] = (uint8_t)(127 + draw(seed, 127));
    memset(arranged, 0xFF, arranged_bytes);
    ASSERT_OK(layout_apply(layout, shape, plain, arranged, &error));
    ASSERT_OK(layout_invert(layout, shape, arranged, back, &error));
    ck_assert_mem_eq(plain, back, bytes);
    ck_assert_ptr_null(memchr(arranged, 0xFF, arranged_bytes));
    for (size_t i = 0; i < arranged_bytes; i++)
        padding += arranged[i] < 128;
    ck_assert_uint_eq(padding, arranged_bytes - bytes);
    arena_free(&arena);
}

START_TEST(every_layout_round_trips_and_writes_every_byte) {
    unsigned seed = 1;
    int seen[FIT_REFUSED + 1] = {0};
    for (Layout layout = 0; layout < LAYOUT_COUNT; layout++)
        for (int accepted = 0; accepted < 40;) {
            LayoutShape shape = {draw(&seed, 4), draw_size(&seed, 32),
                                 draw_size(&seed, layout_is_for_scales(layout) ? 8 : 64), draw(&seed, 2) == 1,
                                 draw(&seed, 2) == 1 ? 32 : 0};
            LayoutOutcome outcome = layout_check(layout, shape);
            seen[outcome.fit]++;
            if (outcome.fit == FIT_REFUSED)
                continue;
            round_trip(layout, shape, outcome.bytes, &seed);
            accepted++;
        }
    for (int fit = 0; fit <= FIT_REFUSED; fit++)
        ck_assert_int_gt(seen[fit], 10);
}
END_TEST

START_TEST(offsets_are_where_the_layouts_put_bytes) {
    enum { ROWS = 64, COLUMNS = 64 };
    static uint8_t plain[2 * ROWS * COLUMNS], arranged[sizeof plain];
    Error error;
    LayoutShape shape = {2, ROWS, COLUMNS, .gate_up = true};
    plain[(ROWS + ROWS / 2 + 19) * COLUMNS + 21] = 1; /* expert 1, the up row of channel 19 */
    ck_assert_uint_eq(layout_interleaved_row(19, 1, 16), 51);
    ASSERT_OK(layout_apply(LAYOUT_A16W4_SCALE, shape, plain, arranged, &error));
    ck_assert_uint_eq(layout_offset_s950(ROWS + 51, 21, COLUMNS), 96 * COLUMNS + 512 + 64 + 12 + 2 + 1);
    ck_assert_int_eq(arranged[layout_offset_s950(ROWS + 51, 21, COLUMNS)], 1);
    ASSERT_OK(layout_apply(LAYOUT_GFX1250_MOE_WEIGHT, shape, plain, arranged, &error));
    ck_assert_uint_eq(layout_offset_w16(ROWS + 39, 21, COLUMNS), 96 * COLUMNS + 256 + 7 * 16 + 5);
    ck_assert_int_eq(arranged[layout_offset_w16(ROWS + 39, 21, COLUMNS)], 1);
}
END_TEST

START_TEST(unpadded_gpt_oss_is_refused_for_w13_and_scrambled_for_w2) {
    Error error;
    ck_assert(!layout_apply(LAYOUT_CDNA4_SCALE, (LayoutShape){32, 2880, .columns = 90}, NULL, NULL, &error));
    ck_assert_str_eq(error.message,
                     "RuntimeError: shape '[-1, 90, 2, 16, 11, 2, 4, 1]' is invalid for input of size 8294400");
    LayoutOutcome w2 = layout_check(LAYOUT_CDNA4_SCALE, (LayoutShape){32, 2880, .columns = 45});
    ck_assert_int_eq(w2.fit, FIT_SILENT);
    ASSERT_CONTAINS(w2.message, "32 experts as 36");
    ck_assert_double_eq_tol(w2.misplaced, 0.994, 0.0005);
}
END_TEST

START_TEST(ragged_rows_are_refused_even_where_the_first_view_succeeds) {
    LayoutOutcome outcome = layout_check(LAYOUT_CDNA4_SCALE, (LayoutShape){2, 48, .columns = 8});
    ck_assert_int_eq(outcome.fit, FIT_REFUSED);
    ck_assert_str_eq(outcome.message, "RuntimeError: shape '[2, 1, 256]' is invalid for input of size 768");
}
END_TEST

START_TEST(sorting_round_trips) {
    unsigned seed = 2;
    Error error;
    for (int trial = 0; trial < 200; trial++) {
        bool present[12];
        int32_t ids[20 * 4], back[20 * 4], entries[20 * 4 + 12 * 8], block_experts[20 * 4 + 12 * 8];
        SortingShape shape = {draw(&seed, 20), draw(&seed, 4), 4 + draw(&seed, 8), draw(&seed, 8), present};
        for (size_t expert = 0; expert < shape.experts; expert++)
            present[expert] = draw(&seed, 4) > 1;
        for (size_t i = 0; i < shape.tokens * shape.top_k; i++)
            ids[i] = (int32_t)draw(&seed, shape.experts + 1) - 2;
        Sorting sorting = {entries, block_experts, 0};
        ASSERT_OK(sorting_apply(shape, ids, &sorting, &error));
        ck_assert_uint_eq(sorting.used % shape.block, 0);
        ASSERT_OK(sorting_invert(shape, &sorting, back, &error));
        for (size_t i = 0; i < shape.tokens * shape.top_k; i++)
            ck_assert_int_eq(back[i], ids[i] >= 0 && present[ids[i]] ? ids[i] : -1);
    }
}
END_TEST

START_TEST(a_damaged_sorting_is_refused) {
    Error error;
    SortingShape shape = {2, 1, 2, .block = 2};
    int32_t ids[2], entries[5] = {0, 7}, block_experts[3] = {0};
    ck_assert(!sorting_invert(shape, &(Sorting){entries, block_experts, 2}, ids, &error));
    ASSERT_CONTAINS(error.message, "token 7");
    ck_assert(!sorting_invert(shape, &(Sorting){entries, block_experts, 6}, ids, &error));
    ASSERT_CONTAINS(error.message, "6 entries");
}
END_TEST

TEST_MAIN(every_layout_round_trips_and_writes_every_byte, offsets_are_where_the_layouts_put_bytes,
          unpadded_gpt_oss_is_refused_for_w13_and_scrambled_for_w2,
          ragged_rows_are_refused_even_where_the_first_view_succeeds, sorting_round_trips, a_damaged_sorting_is_refused)
