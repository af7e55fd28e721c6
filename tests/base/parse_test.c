#include "base/numeric.h"
#include "base/parse.h"
#include "tests/support/check_main.h"

#include <math.h>

static int whole(const char *text, NumberStyle style) {
    Error error;
    int value = 0;
    ASSERT_OK(parse_int(text, style, -10000000, 10000000, &value, &error));
    return value;
}

static double real(const char *text, NumberStyle style) {
    Error error;
    double value = 0;
    ASSERT_OK(parse_real(text, style, &value, &error));
    return value;
}

START_TEST(whole_numbers_are_read_as_spreadsheets_write_them) {
    const char *const spellings[] = {"2880",     " 2880\xC2\xA0", "2880.0",   "2880,00", "2,880",   "2 880",
                                     "2'880",    "2,880.00",      "2.880,00", "+2880",   "'2880",   "=\"2880\"",
                                     "2.88E+03", "2,880E+03",     "0xB40",    "02880",   "2880.000"};
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        ck_assert_int_eq(whole(spellings[i], NUMBERS_POINT), 2880);
        ck_assert_int_eq(whole(spellings[i], NUMBERS_EITHER), 2880);
    }
    ck_assert_int_eq(whole("2.880", NUMBERS_EITHER), 2880);
    ck_assert_int_eq(whole("2,000", NUMBERS_POINT), 2000);
    ck_assert_int_eq(whole("2.000", NUMBERS_POINT), 2);
    ck_assert_int_eq(whole("1.000.000", NUMBERS_EITHER), 1000000);
    ck_assert_int_eq(whole("\xE2\x88\x92"
                           "1",
                           NUMBERS_POINT),
                     -1);
}
END_TEST

START_TEST(other_text_is_not_a_whole_number) {
    const char *const texts[] = {"",    "2.5", "2.880", "1,2,3", "12 34", "4k",    "nan",
                                 "inf", "--1", "0x",    "1e30",  "10001", "1,5e0", "99999999999999999999"};
    Error error;
    int value = 0;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        ck_assert_msg(!parse_int(texts[i], NUMBERS_POINT, -5, 10000, &value, &error), "%s", texts[i]);
        ASSERT_CONTAINS(error.message, "from -5 to 10000");
    }
}
END_TEST

START_TEST(seeds_keep_every_digit) {
    Error error;
    uint64_t seed = 0;
    ASSERT_OK(parse_unsigned("18446744073709551615", NUMBERS_POINT, &seed, &error));
    ck_assert_uint_eq(seed, UINT64_MAX);
    ck_assert(!parse_unsigned("18446744073709551616", NUMBERS_POINT, &seed, &error));
    ck_assert(!parse_unsigned("1.23457E+18", NUMBERS_POINT, &seed, &error));
    ck_assert(!parse_unsigned("-1", NUMBERS_POINT, &seed, &error));
}
END_TEST

START_TEST(reals_take_either_decimal_mark) {
    ck_assert_double_eq(real("1,702", NUMBERS_EITHER), 1.702);
    ck_assert_double_eq(real("1.702", NUMBERS_EITHER), 1.702);
    ck_assert_double_eq(real("0,125", NUMBERS_POINT), 0.125);
    ck_assert_double_eq(real("1,5E-03", NUMBERS_POINT), 1.5e-3);
    ck_assert_double_eq(real("1.234,5", NUMBERS_EITHER), 1234.5);
    ck_assert_double_eq(real("50%", NUMBERS_POINT), 0.5);
    ck_assert(isinf(real("Inf", NUMBERS_POINT)));
}
END_TEST

START_TEST(numbers_with_two_readings_are_refused) {
    Error error;
    double number = 0;
    int count = 0;
    ck_assert(!parse_real("1,702", NUMBERS_POINT, &number, &error));
    ASSERT_CONTAINS(error.message, "'1,702' is ambiguous");
    ck_assert(!parse_int("2.000", NUMBERS_EITHER, 0, 10000, &count, &error));
    ASSERT_CONTAINS(error.message, "'2.000' is ambiguous");
}
END_TEST

START_TEST(booleans_are_words_or_digits) {
    const char *const texts[] = {"FALSE", "TRUE", "0", "1.0", " no", "Yes ", "FALSCH", "VRAI"};
    Error error;
    bool value = false;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        ASSERT_OK(parse_bool(texts[i], &value, &error));
        ck_assert_int_eq(value, i % 2);
    }
    ck_assert(!parse_bool("2", &value, &error));
    ck_assert(!parse_bool("", &value, &error));
}
END_TEST

TEST_MAIN(whole_numbers_are_read_as_spreadsheets_write_them, other_text_is_not_a_whole_number, seeds_keep_every_digit,
          reals_take_either_decimal_mark, numbers_with_two_readings_are_refused, booleans_are_words_or_digits)
