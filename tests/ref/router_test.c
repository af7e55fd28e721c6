#include "ref/stage/router.h"
#include "tests/support/check_main.h"

#include <math.h>

static int32_t ids[2];
static double weights[2];

static void route(Router router, const double *logits, const double *bias) {
    Error error;
    ASSERT_OK(router_validate(&router, &error));
    ASSERT_OK(router_route(&router, logits, bias, true, ids, weights, &error));
}

START_TEST(softmax_is_over_all_experts_unless_normalised) {
    const double logits[] = {log(1), log(3), log(2), log(4)};
    route((Router){4, 2, SCORE_SOFTMAX, .scale = 1}, logits, NULL);
    ck_assert(ids[0] == 1 && ids[1] == 3);
    ck_assert_double_eq_tol(weights[0], 0.3, 1e-15);
    route((Router){4, 2, SCORE_SOFTMAX, .normalise = true, .scale = 7}, logits, NULL);
    ck_assert_double_eq_tol(weights[0], 3, 1e-14);
}
END_TEST

START_TEST(the_bias_steers_the_choice_but_not_the_weight) {
    route((Router){3, 1, SCORE_SIGMOID, .scale = 1}, (double[]){5, 0, 1}, (double[]){0, 1, 0});
    ck_assert_int_eq(ids[0], 1);
    ck_assert_double_eq(weights[0], 0.5);
}
END_TEST

START_TEST(a_group_counts_as_its_best_two_or_its_best) {
    const double logits[] = {3, -3, 1, 1};
    Router router = {4, 1, SCORE_SIGMOID, .scale = 1, .groups = 2, .kept_groups = 1};
    route(router, logits, NULL);
    ck_assert_int_eq(ids[0], 2);
    router.groups_by_best = true;
    route(router, logits, NULL);
    ck_assert_int_eq(ids[0], 0);
}
END_TEST

START_TEST(large_logits_neither_overflow_nor_tie) {
    route((Router){2, 1, SCORE_SQRT_SOFTPLUS, .scale = 1}, (double[]){900, 1600}, NULL);
    ck_assert_double_eq(weights[0], 40);
    route((Router){2, 1, SCORE_SIGMOID, .scale = 1}, (double[]){900, 1600}, NULL);
    ck_assert_int_eq(ids[0], 1);
    Error error;
    Router router = {2, 1, SCORE_SOFTMAX, .scale = 1};
    ck_assert(!router_route(&router, (double[]){0, NAN}, NULL, true, ids, weights, &error));
}
END_TEST

TEST_MAIN(softmax_is_over_all_experts_unless_normalised, the_bias_steers_the_choice_but_not_the_weight,
          a_group_counts_as_its_best_two_or_its_best, large_logits_neither_overflow_nor_tie)
