#include "harness/bisect/benches.h"

#include "harness/ops/layer_cache.h"
#include "harness/selection/selection.h"
#include "tests/support/check_main.h"

typedef struct {
    SpecList cases, rows;
    Chase chase;
    Benches benches;
} Fixture;

static void plan(Fixture *fixture, const char *spec) {
    Error error;
    *fixture = (Fixture){0};
    ASSERT_OK(spec_list_parse(&fixture->cases, spec, 0, &error) &&
              select_rows(&fixture->cases, &fixture->rows, &error));
    ASSERT_OK(chase_every_row(&fixture->chase, &fixture->rows, NULL, &error));
    ASSERT_OK(benches_plan(&fixture->benches, &fixture->chase, &error));
}

static void fixture_free(Fixture *fixture) {
    benches_free(&fixture->benches);
    chase_free(&fixture->chase);
    spec_list_free(&fixture->rows);
    spec_list_free(&fixture->cases);
}

START_TEST(every_data_family_keeps_its_layer_between_candidates) {
    Error error;
    Fixture fixture;
    plan(&fixture, "hidden=64,intermediate=64,experts=4,top_k=2,tokens=2|4");
    ck_assert_uint_eq(fixture.benches.count, 5);
    for (const Spec *row = fixture.rows.specs; row < fixture.rows.specs + fixture.rows.count; row++)
        ASSERT_OK(layer_cache_select(benches_for(&fixture.benches, row), row, &error));

    Chase narrowed = {.targets = fixture.chase.targets + 4, .count = 6};
    ASSERT_OK(benches_plan(&fixture.benches, &narrowed, &error));
    ck_assert_uint_eq(fixture.benches.count, 3);
    for (const Target *target = narrowed.targets; target < narrowed.targets + narrowed.count; target++) {
        const Workload *kept = &benches_for(&fixture.benches, target->spec)->workload;
        ck_assert(kept->generator && workload_same_layer(&kept->spec, target->spec));
    }
    fixture_free(&fixture);
}
END_TEST

/* Each of these five references takes 189 MB. */
START_TEST(large_references_are_not_all_kept) {
    Fixture fixture;
    plan(&fixture, "model=gpt-oss-20b,tokens=4096");
    ck_assert_uint_eq(fixture.benches.count, 2);
    ck_assert_ptr_eq(benches_for(&fixture.benches, &fixture.rows.specs[4]), fixture.benches.shared);
    fixture_free(&fixture);
}
END_TEST

TEST_MAIN(every_data_family_keeps_its_layer_between_candidates, large_references_are_not_all_kept)
