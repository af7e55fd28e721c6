#include "base/numeric.h"
#include "cases/factors/design.h"
#include "harness/cli/identity.h"
#include "tests/support/check_main.h"

#include <stdlib.h>
#include <string.h>

static const Budget GATE = {8e9, true};

static Design *make(const Format *weights, const char *options, const char *pins) {
    Error error;
    Design *design = calloc(1, sizeof *design);
    design->factors = (Factors){.weights = weights, .activations = ACTIVATIONS_BF16, .options = options, .pins = pins};
    ASSERT_OK(factors_read(&design->factors, &error) && design_make(design, GATE, &error));
    return design;
}

static void discard(Design *design) {
    factors_free(&design->factors);
    free(design);
}

/* Of its first rows. */
static SpecList cases_of(const Design *design, size_t rows) {
    Error error;
    SpecList list = {0};
    for (size_t row = 0; row < rows; row++)
        ASSERT_OK(factors_make_case(&design->factors, &design->rows[row], &list, &error));
    return list;
}

static bool meet(const Design *design, int a, int b) {
    for (size_t row = 0; row < design->row_count; row++)
        if (design->rows[row].values.has[a] && design->rows[row].values.has[b])
            return true;
    return false;
}

START_TEST(every_two_values_meet_unless_they_cannot) {
    const Format *const formats[] = {WEIGHTS_MXFP4, WEIGHTS_FP8_BLOCK, WEIGHTS_BF16};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        Design *design = make(formats[i], "tile=16 mode=a tile=64", NULL);
        const Factors *factors = &design->factors;
        for (int a = 0; a < factors->value_count; a++)
            for (int b = 0; b < a; b++) {
                ValueSet both = {0};
                both.has[a] = both.has[b] = true;
                bool can = factors->values[a].factor != NO_FACTOR && factors->values[b].factor != NO_FACTOR &&
                           !values_clash(&factors->values[a], &factors->values[b]) &&
                           factors_cost(factors, &both) <= GATE.row;
                if (can && !meet(design, a, b))
                    ck_abort_msg("%s does not meet %s", factors->values[a].text, factors->values[b].text);
            }
        ck_assert_uint_lt(design->row_count, 170);
        discard(design);
    }
}
END_TEST

START_TEST(one_more_option_only_adds_rows) {
    Design *few = make(WEIGHTS_MXFP4, "tile=16 mode=a", NULL),
           *more = make(WEIGHTS_MXFP4, "tile=16 mode=a tile=64", NULL);
    ck_assert_uint_gt(more->row_count, few->row_count);
    SpecList before = cases_of(few, few->row_count), after = cases_of(more, few->row_count);
    ck_assert_str_eq(digest_rows(&before, &before.arena), digest_rows(&after, &after.arena));
    spec_list_free(&before);
    spec_list_free(&after);
    discard(few);
    discard(more);
}
END_TEST

START_TEST(a_named_row_may_ask_for_every_two_options) {
    Design *design = make(WEIGHTS_MXFP4, "tile=16 mode=a tile=64", NULL);
    Text names = {0};
    for (size_t row = 0; row < design->row_count; row++)
        if (design->rows[row].pairs_options)
            text_printf(&names, "%.*s ", (int)(strlen(design->rows[row].name) - strlen("padded-decode")),
                        design->rows[row].name);
    ck_assert_str_eq(text_string(&names), " tile=16- mode=a- mode=a-tile=16- tile=64- tile=64-mode=a- ");
    text_free(&names);
    discard(design);
}
END_TEST

START_TEST(a_pinned_key_has_one_value) {
    Design *design = make(WEIGHTS_BF16, "tile=16 tile=64", "opt.tile=32,Has Bias=1");
    SpecList list = cases_of(design, design->row_count);
    for (const Spec *spec = list.specs; spec < list.specs + list.count; spec++)
        ck_assert(spec->bias && spec->option_count == 1 && strcmp(spec->options->value, "32") == 0);
    spec_list_free(&list);
    discard(design);
}
END_TEST

/* Stored baselines pair with these very rows. */
START_TEST(the_rows_are_those_that_were_released) {
    static const struct {
        const Format *weights;
        const char *digest;
    } released[] = {{WEIGHTS_MXFP4, "3961d419987254d7"}, {WEIGHTS_BF16, "a69d304bc3fdd49e"}};
    for (size_t i = 0; i < COUNT_OF(released); i++) {
        Design *design = make(released[i].weights, "tile=16 mode=a", NULL);
        size_t kept = 0;
        for (size_t row = 0; row < design->row_count; row++)
            if (!design->rows[row].pairs_options) /* added since */
                design->rows[kept++] = design->rows[row];
        SpecList all = cases_of(design, kept);
        ck_assert_str_eq(digest_rows(&all, &all.arena), released[i].digest);
        spec_list_free(&all);
        discard(design);
    }
}
END_TEST

TEST_MAIN(every_two_values_meet_unless_they_cannot, one_more_option_only_adds_rows,
          a_named_row_may_ask_for_every_two_options, a_pinned_key_has_one_value, the_rows_are_those_that_were_released)
