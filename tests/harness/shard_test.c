#include "cases/workload.h"
#include "harness/selection/selection.h"
#include "harness/selection/shard.h"
#include "tests/support/check_main.h"

static SpecList shard_of(const SpecList *cases, int number, int count) {
    Error error;
    SpecList rows = {0};
    ASSERT_OK(select_rows(cases, &rows, &error));
    ASSERT_OK(shard_keep((Shard){number, count}, &rows, &error));
    return rows;
}

START_TEST(rows_of_a_layer_follow_each_other_once) {
    Error error;
    SpecList cases = {0};
    for (int i = 0; i < 2; i++)
        ASSERT_OK(
            spec_list_parse(&cases, "hidden=64,intermediate=64,experts=4,top_k=2,tokens=1|2|3,bias=0|1", 0, &error));
    SpecList rows = shard_of(&cases, 0, 0);
    ck_assert_uint_eq(rows.count, 3 * 2 * 5);
    for (size_t i = 0; i < rows.count; i++) {
        ck_assert_int_eq(rows.specs[i].tokens, 1 + i % 3);
        ck_assert(workload_same_layer(&rows.specs[i], &rows.specs[i - i % 3]));
    }
    spec_list_free(&rows);
    spec_list_free(&cases);
}
END_TEST

START_TEST(shards_balance_cost_and_keep_cases_whole) {
    Error error;
    SpecList cases = {0};
    ASSERT_OK(spec_list_parse(&cases, "hidden=256,intermediate=96,experts=4,top_k=2,tp=2,tokens=1|8,seed=1|2|3|4", 0,
                              &error));
    ASSERT_OK(spec_list_parse(&cases, "hidden=1024,intermediate=96,experts=4,top_k=2,tp=2,tokens=1|8", 0, &error));
    const size_t rows_per_layer = 2 * 2 * 5; /* token counts, ranks, data families */
    for (int number = 1; number <= 2; number++) {
        SpecList rows = shard_of(&cases, number, 2);
        ck_assert_uint_eq(rows.count, (number == 1 ? 1 : 4) * rows_per_layer);
        for (size_t i = 0; i < rows.count; i++)
            ck_assert_int_eq(rows.specs[i].hidden, number == 1 ? 1024 : 256);
        spec_list_free(&rows);
    }
    spec_list_free(&cases);
}
END_TEST

TEST_MAIN(rows_of_a_layer_follow_each_other_once, shards_balance_cost_and_keep_cases_whole)
