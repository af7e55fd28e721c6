#include "harness/selection/random_case.h"
#include "harness/shrink/shrink.h"
#include "tests/support/check_main.h"
#include "tests/support/generated_case.h"

typedef bool Bug(const Spec *spec);

static bool ask_bug(void *context, const Spec *spec, bool *fails, Error *error) {
    *fails = (*(Bug **)context)(spec);
    return spec_validate(spec, error);
}

static Spec shrunk(Spec spec, Bug *bug) {
    Error error;
    spec.data = DATA_NORMAL;
    ck_assert(bug(&spec));
    ASSERT_OK(shrink_spec(&spec, (ShrinkTest){ask_bug, (void *)&bug}, &error));
    ck_assert(bug(&spec));
    return spec;
}

static Spec large_case(void) {
    Spec spec = spec_with_defaults(2880, 2880, 32, 4, 300);
    spec.tp = 2;
    spec.rank = 1;
    spec.bias = true;
    spec.call_count = 3;
    spec.calls[0] = 1000;
    spec.calls[1] = 4;
    spec.calls[2] = 20;
    return spec;
}

static bool has_tail(const Spec *spec) {
    Layer layer;
    return spec_layer_shape(spec, &layer) && layer.intermediate > 256 && layer.intermediate % 256;
}

START_TEST(a_bug_of_alignment_reaches_the_least_ragged_size) {
    Spec spec = shrunk(large_case(), has_tail);
    ck_assert(spec.intermediate == 288 && spec.hidden == 32 && spec.tokens == 1 && spec.experts == 1);
    ck_assert(spec.tp == 1 && spec.call_count == 0 && spec.repeats == 1 && !spec.bias);
}
END_TEST

static bool passes_a_threshold(const Spec *spec) {
    return spec->tokens * spec->top_k >= 700 && spec->bias && spec->rank > 0;
}

START_TEST(what_the_bug_needs_is_kept_and_thresholds_are_exact) {
    Spec spec = shrunk(large_case(), passes_a_threshold);
    ck_assert(spec.tokens == 175 && spec.top_k == 4 && spec.experts == 4 && spec.bias && spec.tp == 2);
}
END_TEST

static bool has_call_of_four(const Spec *spec) {
    bool found = spec->tokens == 4;
    for (int call = 0; call < spec->call_count; call++)
        found = found || spec->calls[call] == 4;
    return found;
}

static bool follows_larger_call(const Spec *spec) {
    for (int call = 0; call < spec->call_count; call++)
        if (spec->calls[call] > spec->tokens)
            return true;
    return false;
}

START_TEST(sequences_shrink_to_the_calls_that_matter) {
    Spec spec = shrunk(large_case(), has_call_of_four);
    ck_assert(spec.tokens == 4 && spec.call_count == 0);
    spec = shrunk(large_case(), follows_larger_call);
    ck_assert(spec.tokens == 1 && spec.call_count == 1 && spec.calls[0] == 2);
}
END_TEST

static bool always(const Spec *spec) {
    return spec->tokens > 0;
}

START_TEST(fuzz_cases_are_valid_and_shrink_to_nothing) {
    for (int seed = 0; seed < 480; seed++) {
        SpecList list = {0};
        Error error;
        ASSERT_OK(random_case_draw(&list, seed, &WEIGHT_FORMATS[seed % format_count(WEIGHT_FORMATS)],
                                   &ACTIVATION_FORMATS[seed * format_count(ACTIVATION_FORMATS) / 480], &error));
        Spec spec = shrunk(list.specs[0], always);
        int least = spec.weights->multiple > 32 ? spec.weights->multiple : 32;
        ck_assert(spec.tokens == 1 && spec.experts == 1 && spec.hidden <= least && spec.intermediate <= least);
        spec_list_free(&list);
    }
}
END_TEST

START_TEST(fuzz_cases_repeat_and_reach_both_sides_of_a_boundary) {
    SpecList list = {0};
    Error error;
    unsigned tokens_seen = 0, sizes_seen = 0, routings_seen = 0;
    for (int seed = 0; seed < 400; seed++) {
        ASSERT_OK(random_case_draw(&list, seed, WEIGHTS_MXFP4, ACTIVATIONS_BF16, &error));
        ASSERT_OK(random_case_draw(&list, seed, WEIGHTS_MXFP4, ACTIVATIONS_BF16, &error));
        const Spec *spec = &list.specs[list.count - 1];
        Text first = {0}, second = {0};
        spec_format(spec - 1, &first);
        spec_format(spec, &second);
        ck_assert_str_eq(text_string(&first), text_string(&second));
        text_free(&first);
        text_free(&second);
        for (int side = 0; side < 3; side++) {
            tokens_seen |= (unsigned)(spec->tokens == 63 + side) << side;
            sizes_seen |= (unsigned)(spec->intermediate == 224 + 32 * side) << side;
        }
        routings_seen |= 1U << spec->routing;
    }
    ck_assert(tokens_seen == 7 && sizes_seen == 7 && routings_seen == 63);
    spec_list_free(&list);
}
END_TEST

TEST_MAIN(a_bug_of_alignment_reaches_the_least_ragged_size, what_the_bug_needs_is_kept_and_thresholds_are_exact,
          sequences_shrink_to_the_calls_that_matter, fuzz_cases_are_valid_and_shrink_to_nothing,
          fuzz_cases_repeat_and_reach_both_sides_of_a_boundary)
