#include "harness/scores/tolerances.h"
#include "ref/format/element.h"
#include "tests/support/check_main.h"

#include <math.h>

enum { COUNT = 1000 };
enum {
    COSINE = 1 << TOLERANCE_COSINE,
    AITER_COSINE = 1 << TOLERANCE_AITER_COSINE,
    TRITON = 1 << TOLERANCE_TRITON,
    AITER_FP8 = 1 << TOLERANCE_AITER_FP8,
    ALLCLOSE = 1 << TOLERANCE_ALLCLOSE,
    ALL = (1 << TOLERANCE_COUNT) - 1
};

/* Every expected value is `right`; the first `wrong_count` outputs are `wrong`. */
static unsigned rejecting(double right, double wrong, int wrong_count) {
    uint16_t got[COUNT], expected[COUNT];
    for (int i = 0; i < COUNT; i++) {
        expected[i] = bf16_from_double(right);
        got[i] = bf16_from_double(i < wrong_count ? wrong : right);
    }
    return tolerances_rejecting(got, expected, COUNT);
}

START_TEST(each_check_turns_at_its_own_limit) {
    ck_assert_uint_eq(rejecting(1, 1, 0), 0);
    ck_assert_uint_eq(rejecting(0, 0, 0), 0);
    ck_assert_uint_eq(rejecting(1, 1 + 2 / 128.0, 1), 0);
    ck_assert_uint_eq(rejecting(1, 1 + 3 / 128.0, 1), TRITON);   /* largest error past 2e-2 */
    ck_assert_uint_eq(rejecting(1, 1 + 1 / 128.0, 250), 0);      /* RMS 3.9e-3 */
    ck_assert_uint_eq(rejecting(1, 1 + 1 / 128.0, 280), TRITON); /* RMS 4.1e-3 */
    ck_assert_uint_eq(rejecting(1, 1.375, 1), TRITON);
    ck_assert_uint_eq(rejecting(1, 1.4375, 1), TRITON | AITER_FP8); /* largest error past 0.4 */
    ck_assert_uint_eq(rejecting(1, 1.125, 50), TRITON);
    ck_assert_uint_eq(rejecting(1, 1.125, 51), TRITON | ALLCLOSE);
    ck_assert_uint_eq(rejecting(1, 0, 19), TRITON | AITER_FP8);
    ck_assert_uint_eq(rejecting(1, 0, 21), ALL & ~ALLCLOSE);
}
END_TEST

START_TEST(known_blind_spots_are_reproduced) {
    ck_assert_uint_eq(rejecting(1, 2.5, COUNT), ALL & ~COSINE);
    ck_assert_uint_eq(rejecting(1e-3, -1e-3, COUNT), ALL & ~ALLCLOSE & ~AITER_COSINE);
    ck_assert_uint_eq(rejecting(1, NAN, 1), ALL & ~ALLCLOSE);
}
END_TEST

START_TEST(padding_is_left_out) {
    uint16_t got[] = {bf16_from_double(1), bf16_from_double(7)}, expected[] = {bf16_from_double(1), 0xFFFF};
    ck_assert_uint_eq(tolerances_rejecting(got, expected, 2), 0);
}
END_TEST

TEST_MAIN(each_check_turns_at_its_own_limit, known_blind_spots_are_reproduced, padding_is_left_out)
