#include "reports/render/comparison_output.h"

#include "base/numeric.h"
#include "tests/support/check_main.h"

#define HEADER "kernel,arch,case,spec,verdict,cause,rms_error,max_error,noise,recipe,activations,generator,model\n"
#define ROW(rest) "k,gfx950,big,\"hidden=2880,tokens=16,tp=2,seed=0\"," rest "\n"
#define PASSING(error, noise, recipe, activations)                                                                     \
    ROW("pass,," error ",0.01," noise ",\"" recipe "\"," activations ",1,gpt-oss-20b")
#define WITH_ERROR(error, noise) PASSING(error, noise, "any", "bf16")
#define WITH_RECIPE(recipe) PASSING("0.002", "0", recipe, "mxfp8")
#define WITH_ACTIVATIONS(formats) PASSING("0.002", "0", "any", formats)
#define PASS WITH_ERROR("0.002", "0")
#define MISMATCH ROW("fail,mismatch,0.5,1,0,any,bf16,1,gpt-oss-20b")
#define NO_FIGURES(verdict, cause) ROW(verdict "," cause ",,,,,,1,gpt-oss-20b")

typedef struct {
    RunSet before, after;
    KnownFailures known;
    Comparison comparison;
    Decision decision;
} Fixture;

static void load_rows(RunSet *set, const char *name, const char *rows) {
    Text content = {0};
    text_printf(&content, HEADER "%s", rows);
    const char *path = scratch_file(name, text_string(&content));
    text_free(&content);
    Error error;
    ASSERT_OK(run_set_load(set, &path, 1, true, &error));
}

static void compare_rows(Fixture *fixture, const char *before, const char *after, const char *known) {
    Error error;
    *fixture = (Fixture){.comparison = {&fixture->before, &fixture->after, .known = &fixture->known}};
    load_rows(&fixture->before, "before.csv", before);
    load_rows(&fixture->after, "after.csv", after);
    if (known)
        ASSERT_OK(known_failures_load(&fixture->known, scratch_file("known.csv", known), &error));
    ASSERT_OK(comparison_make(&fixture->comparison, &error));
    ASSERT_OK(decide(&fixture->decision, &fixture->after, &fixture->comparison, &error));
}

static void fixture_free(Fixture *fixture) {
    decision_free(&fixture->decision);
    comparison_free(&fixture->comparison);
    known_failures_free(&fixture->known);
    run_set_free(&fixture->before);
    run_set_free(&fixture->after);
}

static void assert_class(const char *before, const char *after, const char *known, ChangeKind expected) {
    Fixture fixture;
    compare_rows(&fixture, before, after, known);
    ck_assert_uint_eq(fixture.comparison.count, 1);
    ChangeKind kind = fixture.comparison.changes[0].kind;
    ck_assert_msg(kind == expected, "%s, not %s, for\n%s%s%s", CHANGE_NAMES[kind], CHANGE_NAMES[expected], before,
                  after, known ? known : "");
    fixture_free(&fixture);
}

START_TEST(every_pair_of_verdicts_has_its_class) {
    const char *const rows[] = {PASS, MISMATCH, NO_FIGURES("inconclusive", ""), NO_FIGURES("unsupported", ""), ""};
    static const ChangeKind classes[5][5] = {
        {CHANGE_UNCHANGED, CHANGE_NEW_FAILURE, CHANGE_LOST, CHANGE_LOST, CHANGE_LOST},
        {CHANGE_FIXED, CHANGE_STILL_FAILING, CHANGE_LOST, CHANGE_LOST, CHANGE_LOST},
        {CHANGE_NEW, CHANGE_NEW_FAILURE, CHANGE_UNCHANGED, CHANGE_CHANGED, CHANGE_UNCHANGED},
        {CHANGE_NEW, CHANGE_NEW_FAILURE, CHANGE_CHANGED, CHANGE_UNCHANGED, CHANGE_UNCHANGED},
        {CHANGE_NEW, CHANGE_NEW_FAILURE, CHANGE_NEW, CHANGE_NEW},
    };
    for (int i = 0; i < 5 * 5 - 1; i++)
        assert_class(rows[i / 5], rows[i % 5], NULL, classes[i / 5][i % 5]);
    assert_class(PASS, MISMATCH PASS, NULL, CHANGE_NEW_FAILURE);
    assert_class(PASS, PASS MISMATCH, NULL, CHANGE_NEW_FAILURE);
}
END_TEST

START_TEST(lost_accuracy_is_told_from_noise) {
    static const struct {
        const char *before, *after;
        ChangeKind kind;
    } cases[] = {
        {PASS, WITH_ERROR("0.0024", "0"), CHANGE_UNCHANGED},
        {PASS, WITH_ERROR("0.0027", "0"), CHANGE_DEGRADED},
        {PASS, WITH_ERROR("0.0027", ""), CHANGE_DEGRADED},
        {PASS, WITH_ERROR("0.01", "0.012"), CHANGE_UNCHANGED},
        {WITH_ERROR("0", "0"), WITH_ERROR("0.0002", "0"), CHANGE_UNCHANGED},
        {WITH_RECIPE("combine=f32"), WITH_RECIPE("combine=bf16"), CHANGE_DEGRADED},
        {WITH_RECIPE("combine=bf16"), WITH_RECIPE("combine=f32"), CHANGE_CHANGED},
        {WITH_RECIPE("gemm1=bf16,glu=f32"), WITH_RECIPE("gemm1=f32,glu=bf16"), CHANGE_DEGRADED},
        {WITH_RECIPE("glu=f32"), WITH_RECIPE("glu=f32,bits=14"), CHANGE_DEGRADED},
        {WITH_RECIPE("bits=14,promote=128"), WITH_RECIPE("bits=14"), CHANGE_DEGRADED},
        {WITH_RECIPE("bits=14"), WITH_RECIPE("bits=14,promote=128"), CHANGE_CHANGED},
        {WITH_RECIPE("glu=f32"), WITH_RECIPE("glu=f32,output=truncate"), CHANGE_DEGRADED},
        {WITH_RECIPE("x_rule=even,repeatable=1"), WITH_RECIPE("x_rule=rceil"), CHANGE_CHANGED},
        {WITH_RECIPE("glu=f32"), WITH_RECIPE("glu=f32,from_the_future=1"), CHANGE_DEGRADED},
        {PASSING("0.002", "0", "glu=f32", "bf16"), PASSING("0.002", "0", "glu=bf16", "bf16"), CHANGE_CHANGED},
        {WITH_ACTIVATIONS("bf16"), WITH_ACTIVATIONS("bf16+mxfp8"), CHANGE_DEGRADED},
        {WITH_ACTIVATIONS("bf16+mxfp8"), WITH_ACTIVATIONS("mxfp8"), CHANGE_DEGRADED},
        {WITH_ACTIVATIONS("fp8_static"), WITH_ACTIVATIONS("mxfp4"), CHANGE_DEGRADED},
        {WITH_ACTIVATIONS("mxfp4"), WITH_ACTIVATIONS("mxfp8"), CHANGE_CHANGED},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_class(cases[i].before, cases[i].after, NULL, cases[i].kind);
}
END_TEST

START_TEST(other_data_gives_no_verdict) {
    const char *const others[] = {"k,gfx950,big,\"hidden=2880,tokens=16,tp=2,seed=1\",pass,,0.002,,,,,1,\n",
                                  ROW("pass,,0.002,,,,,2,")};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        Fixture fixture;
        compare_rows(&fixture, PASS, others[i], NULL);
        ck_assert(fixture.comparison.count == 1 && fixture.comparison.changes[0].kind == CHANGE_INCOMPARABLE);
        ck_assert_int_eq(fixture.decision.status, STATUS_NO_VERDICT);
        fixture_free(&fixture);
    }
}
END_TEST

#define KNOWN(line) "kernel,arch,case,cause,reason\n" line ",why\n"

START_TEST(a_known_failure_excuses_only_what_it_names) {
    const char *const covering[] = {KNOWN("k,gfx950,big,"), KNOWN("K,,B*,mismatch"), KNOWN("j|k,gfx9*,*,"),
                                    KNOWN("*,*,\"model=gpt-oss*, hidden_size = 2880,tp=2|4\",")};
    const char *const others[] = {KNOWN("j,*,*,"),    KNOWN("k,gfx942,*,"),   KNOWN("k,*,bi,"),
                                  KNOWN("k,*,*,nan"), KNOWN("k,*,tokens=1,"), KNOWN("k,*,\"tp=2,hidden=288\",")};
    for (size_t i = 0; i < COUNT_OF(covering); i++)
        assert_class(PASS, MISMATCH, covering[i], CHANGE_KNOWN_FAILURE);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_class(PASS, MISMATCH, others[i], CHANGE_NEW_FAILURE);
    assert_class(PASS, "", KNOWN("*,*,*,"), CHANGE_LOST);
    assert_class(PASS, WITH_ERROR("0.01", "0"), KNOWN("*,*,*,"), CHANGE_DEGRADED);
}
END_TEST

START_TEST(mistakes_in_known_failures_are_refused) {
    static const char *const cases[][2] = {
        {KNOWN("k,*,hiden=2880,"), "known.csv:2: column 'case': unknown key 'hiden'; did you mean 'hidden'?"},
        {KNOWN("k,*,,"), "known.csv:2: column 'case'"},
        {KNOWN("k,*,tp=,"), "has no pattern"},
        {KNOWN("k,*,*,crush"), "did you mean 'crash'"},
        {"kernel,case,reason\nk,*,\n", "column 'reason'"},
        {"kernel,ach,case,reason\nk,gfx942,*,why\n", "'arch'"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Error error;
        KnownFailures known;
        ck_assert(!known_failures_load(&known, scratch_file("known.csv", cases[i][0]), &error));
        ASSERT_CONTAINS(error.message, cases[i][1]);
        known_failures_free(&known);
    }
}
END_TEST

/* Ampersands grow the most when they are escaped. */
START_TEST(the_summary_always_fits_a_comment) {
    char filler[1500] = "";
    memset(filler, '&', sizeof filler - 1);
    Text before = {0}, after = {0};
    for (int i = 0; i < 60; i++) {
        text_printf(&before, "%s,a,c,seed=%d%s,%s,,,,,,,1,\n", filler, i, filler, i % 2 ? "pass" : "fail");
        text_printf(&after, "%s,a,c,seed=%d%s,%s,,,,,,,1,\n", filler, i, filler, i % 3 ? "pass" : "fail");
    }
    Fixture fixture;
    compare_rows(&fixture, before.data, after.data, NULL);
    for (int i = 0; i < 60; i++) {
        char key[200];
        snprintf(key, sizeof key, "%d%.150s", i, filler);
        environment_set(&fixture.before.environment, "", "", key, filler);
        environment_set(&fixture.after.environment, "", "", key, key);
    }
    Document summary = {.style = DOCUMENT_MARKDOWN};
    document_comparison(&summary, &fixture.decision);
    ck_assert_uint_lt(summary.text.length, SUMMARY_MAX_BYTES);
    ASSERT_CONTAINS(summary.text.data, "New failures (10)");
    text_free(&summary.text);
    text_free(&before);
    text_free(&after);
    fixture_free(&fixture);
}
END_TEST

START_TEST(text_stays_text_in_markdown) {
    Document document = {.style = DOCUMENT_MARKDOWN};
    document_item(&document, "- <b>[a](b)</b> `c` fp8_static _d_", "1. e|f\n# g\x1b", "a ``` b");
    ck_assert_str_eq(document.text.data, "- \\- &lt;b&gt;\\[a\\](b)&lt;/b&gt; \\`c\\` fp8_static \\_d\\_\\\n"
                                         "  1\\. e\\|f \\# g?\n\n      a ``` b\n\n");
    text_free(&document.text);
}
END_TEST

TEST_MAIN(every_pair_of_verdicts_has_its_class, lost_accuracy_is_told_from_noise, other_data_gives_no_verdict,
          a_known_failure_excuses_only_what_it_names, mistakes_in_known_failures_are_refused,
          the_summary_always_fits_a_comment, text_stays_text_in_markdown)
