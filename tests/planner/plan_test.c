#include "planner/plan.h"

#include "base/numeric.h"
#include "tests/support/check_main.h"

#include <string.h>

typedef struct {
    RuleSet rules;
    SpecList cases;
    Arena arena;
} Fixture;
static Fixture fixture;

static void release(void) {
    rules_free(&fixture.rules);
    spec_list_free(&fixture.cases);
    arena_free(&fixture.arena);
    fixture = (Fixture){0};
}

/* Valid until the next call. */
static Plan plan_for(const char *rules, const char *spec, const char *arch) {
    Error error;
    Plan plan;
    release();
    ASSERT_OK(rules_load(&fixture.rules, rules, &error));
    ASSERT_OK(spec_list_parse(&fixture.cases, spec, 0, &error));
    ASSERT_OK(plan_make(&plan, &fixture.rules, fixture.cases.specs, arch, NULL, &fixture.arena, &error));
    return plan;
}

START_TEST(vllm_chooses_by_arch_activations_and_glu) {
    const char *const cases[][3] = {
        {"model=gpt-oss-120b,tp=2", "gfx950", "ck-w4a16"},
        {"model=gpt-oss-120b", "gfx942", "triton"},
        {"model=gpt-oss-120b", "gfx1201", "triton"},
        {"model=gpt-oss-120b", "gfx908", "emulation"},
        {"model=gpt-oss-120b", "gfx1250", "aiter-w4a16"},
        {"model=gpt-oss-120b,activations=fp8_static", "gfx950", "aiter-w4a8"},
        {"model=gpt-oss-120b,activations=fp8_static", "gfx942", "emulation"},
        {"model=gpt-oss-120b,activations=mxfp4", "gfx950", "ck-w4a4"},
        {"model=Qwen3-30B-A3B,weights=mxfp4,activations=fp8_static", "gfx950", "emulation"},
        {"model=Qwen3-30B-A3B,weights=mxfp4,activations=mxfp8", "gfx1250", "aiter-w4a16"},
        {"model=DeepSeek-R1", "gfx950", "aiter"},
        {"model=DeepSeek-R1,weights=nvfp4,activations=nvfp4", "gfx950", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ck_assert_str_eq(plan_for("vllm", cases[i][0], cases[i][1]).backend, cases[i][2]);
    Plan plan = plan_for("vllm", "model=gpt-oss-20b", "gfx942");
    ck_assert_str_eq(plan.rejected, "ck-w4a16: not on gfx942; aiter-w4a16: not on gfx942; aiter-w4a8: not on gfx942; "
                                    "ck-w4a4: not on gfx942; emulation: would do, but triton comes first");
    release();
}
END_TEST

START_TEST(gpt_oss_is_sharded_and_padded_as_vllm_does_it) {
    const int ranks[][4] = {{1, 2880, 3072, 384}, {2, 1440, 1536, 64}, {4, 736, 768, 0}, {8, 384, 512, 128}};
    for (size_t i = 0; i < COUNT_OF(ranks); i++) {
        char spec[64];
        snprintf(spec, sizeof spec, "model=gpt-oss-20b,tp=%d", ranks[i][0]);
        Plan plan = plan_for("vllm", spec, "gfx950");
        ck_assert_int_eq(plan.verdict, VERDICT_PASS);
        ck_assert_int_eq(plan.finding_count, ranks[i][0] == 1); /* a warning of the doubled pad */
        ck_assert_int_eq(plan.loaded_intermediate, ranks[i][1]);
        ck_assert_int_eq(plan.padded_intermediate, ranks[i][2]);
        ck_assert_int_eq(plan.intermediate_pad, ranks[i][3]);
        ck_assert_int_eq(plan.hidden_pad, 128);
        /* Three matrices of 32 experts, at half a byte a weight and a byte for every 32. */
        int64_t stored = 3LL * 3072 * ranks[i][2] * ranks[i][0] * 17;
        ck_assert_int_eq(plan.weight_bytes, stored);
        ck_assert_int_eq(plan.padding_bytes, stored - 3LL * 2880 * 2880 * 17);
    }
    release();
}
END_TEST

START_TEST(live_channels_counted_as_padding_fail) {
    Plan plan = plan_for("vllm", "model=gpt-oss-20b,activations=fp8_static,tp=4", "gfx950");
    ck_assert_int_eq(plan.cause, CAUSE_PADDING);
    ASSERT_CONTAINS(plan.findings[0].message, "loads 736, but the kernel is told of 720, so 48 of 2880");
    ASSERT_CONTAINS(plan.findings[0].cure, "intermediate_pad=32, not 48");
    plan = plan_for("vllm", "model=gpt-oss-20b,activations=fp8_static,tp=8", "gfx950");
    ASSERT_CONTAINS(plan.findings[0].message, "loads 384, but the kernel is told of 360, so 168 of 2880");
    plan = plan_for("vllm", "hidden=256,intermediate=192,experts=4,top_k=2,activations=mxfp4", "gfx950");
    ck_assert_int_eq(plan.cause, CAUSE_PADDING);
    ASSERT_CONTAINS(plan.findings[0].message, "64 of 192");
    release();
}
END_TEST

START_TEST(incident_3_raises_for_w13_and_scrambles_w2) {
    Plan plan = plan_for("incident-3", "model=gpt-oss-20b,activations=fp8_static,tp=2", "gfx950");
    ck_assert_int_eq(plan.cause, CAUSE_RESHAPE);
    ck_assert_int_eq(plan.finding_count, 2);
    ASSERT_CONTAINS(plan.findings[0].message,
                    "shape '[-1, 90, 2, 16, 11, 2, 4, 1]' is invalid for input of size 8294400");
    ASSERT_CONTAINS(plan.findings[0].cure, "multiples of 256, giving 3072x1536");
    ck_assert_int_eq(plan.findings[1].cause, CAUSE_PADDING);
    ASSERT_CONTAINS(plan.findings[1].message, "misplaces 99.4%");
    release();
}
END_TEST

START_TEST(a_reshape_is_checked_at_each_ranks_number_of_experts) {
    /* Rows of 12 scales are refused for 3 experts, and silently scrambled for 2. */
    Plan plan = plan_for(
        "incident-3", "model=gpt-oss-20b,hidden=256,intermediate=384,experts=5,ep=2,activations=fp8_static", "gfx950");
    ck_assert_int_eq(plan.finding_count, 2);
    ASSERT_CONTAINS(plan.findings[0].message, "refuses w2_scale [3, 256, 12]");
    ASSERT_CONTAINS(plan.findings[1].message, "scrambles w2_scale [2, 256, 12]");
    release();
}
END_TEST

START_TEST(incident_5_shows_each_of_its_three_losses) {
    Plan plan = plan_for("incident-5", "model=gpt-oss-20b", "gfx942");
    ck_assert_str_eq(plan.backend, "ck-w4a16");
    ck_assert_int_eq(plan.cause, CAUSE_RESHAPE);
    ASSERT_CONTAINS(plan.findings[0].message,
                    "shape '[32, 2, 184, 16, 11, 2, 4]' is invalid for input of size 17334272");
    ck_assert_int_eq(plan_for("incident-5", "model=Qwen3-30B-A3B,weights=mxfp4", "gfx942").cause, CAUSE_CRASH);
    plan = plan_for("incident-5", "model=gpt-oss-20b,tp=2", "gfx950");
    ck_assert_int_eq(plan.cause, CAUSE_PADDING);
    ck_assert_str_eq(plan.findings[0].cure, "pass hidden_pad=128 and intermediate_pad=64");
    ck_assert_int_eq(plan_for("incident-5", "model=Qwen3-30B-A3B,weights=mxfp4", "gfx950").verdict, VERDICT_PASS);
    release();
}
END_TEST

START_TEST(a_layout_read_as_another_fails) {
    const char *rules = scratch_file("rules.csv", "backend,archs,round_hidden,round_intermediate,scale_layout,"
                                                  "kernel_scale_layout\n"
                                                  "a,gfx950,256,256,cdna4_scale,cdna4_scale_tk\n"
                                                  "b,gfx1250,256,256,gfx1250_scale_n32k8,gfx1250_scale_n32k4\n");
    ck_assert_int_eq(plan_for(rules, "model=gpt-oss-20b", "gfx950").verdict, VERDICT_PASS);
    ck_assert_int_eq(plan_for(rules, "model=gpt-oss-20b", "gfx1250").cause, CAUSE_MISMATCH);
    ck_assert_int_eq(plan_for("vllm", "model=gpt-oss-20b", "gfx1250").cause, CAUSE_MISMATCH);
    release();
}
END_TEST

START_TEST(conditions_on_ranks_and_sizes_are_explained) {
    const char *rules = scratch_file("rules.csv", "backend,archs,min_tp,max_ep,needs_multiple\n"
                                                  "wide,any,8\nlocal,any,,1\naligned,any,,,256\nlast,any\n");
    Plan plan = plan_for(rules, "model=gpt-oss-20b,tp=4,ep=2", "gfx950");
    ck_assert_str_eq(plan.rejected,
                     "wide: not at tp=4; local: not at ep=2; aligned: a rank's 720 channels are not a multiple of 256");
    ASSERT_CONTAINS(plan.findings[0].message, "allocates 720 channels");
    ASSERT_CONTAINS(plan.findings[0].cure, "multiples of 32, giving 2880x736");
    ck_assert_int_eq(plan_for("vllm", "model=gpt-oss-20b,tp=7", "gfx942").cause, CAUSE_ERROR);
    release();
}
END_TEST

START_TEST(archs_go_by_the_names_that_users_know) {
    const char *const names[][2] = {{"MI355X", "gfx950"},
                                    {"mi-300x", "gfx942"},
                                    {"AMD Instinct MI325X", "gfx942"},
                                    {"GFX90A", "gfx90a"},
                                    {"gfx942:sramecc+:xnack-", "gfx942"}};
    Error error;
    const char *arch = NULL;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        ASSERT_OK(arch_choose(names[i][0], &arch, &error));
        ck_assert_str_eq(arch, names[i][1]);
    }
    ck_assert(!arch_choose("gfx9500", &arch, &error));
    ASSERT_CONTAINS(error.message, "did you mean 'gfx950'");
    ASSERT_OK(rules_load(&fixture.rules, scratch_file("new.csv", "backend,archs\nnext,GFX1300* gfx12*\n"), &error));
    ASSERT_OK(rules_choose_arch(&fixture.rules, "gfx1300", &arch, &error));
    ck_assert(arch_matches(fixture.rules.rules[0].archs, arch));
    ck_assert(!rules_choose_arch(&fixture.rules, "gfx12", &arch, &error));
    release();
}
END_TEST

START_TEST(a_spreadsheets_rules_read_the_same) {
    const char *rules =
        scratch_file("saved.csv", "\xEF\xBB\xBFOur stack\r\n\r\n"
                                  "Round Hidden;Owner;BACKEND;GPU;Activations;Scale Layout\r\n"
                                  "256,0;us;My-Kernel;AMD Instinct MI355X, MI300X;FP8 Static | mxfp4\xC2\xA0mxfp8;"
                                  "CDNA4_Scale\r\n");
    Plan plan = plan_for(rules, "model=gpt-oss-20b,intermediate=512,activations=fp8_static", "gfx942");
    ck_assert_str_eq(plan.backend, "my-kernel");
    ck_assert_int_eq(plan.padded_hidden, 3072);
    ck_assert_int_eq(plan.verdict, VERDICT_PASS);
    release();
}
END_TEST

START_TEST(mistakes_in_rules_are_located) {
    const char *const files[][2] = {
        {"backend,archs\n", "expected 1 to 1000 rules"},
        {"backend,archs\na,gfx950\n,gfx942\n", "bad.csv:3: column 'backend'"},
        {"backend,archs\na,gfx950 gfx924\n", "bad.csv:2: column 'archs': unknown arch 'gfx924'"},
        {"backend,archs\na,gfx950\nTotal\n", "bad.csv:3: column 'archs'"},
        {"backend,archs\na,mi3*\n", "expected a pattern"},
        {"backend,archs,activations\na,any,bf16 fp8_statc\n", "did you mean 'fp8_static'"},
        {"backend,archs,round_hiden\na,any,256\n", "round_hidden"},
        {"backend,archs,round_hidden\na,any,0\n", "bad.csv:2: column 'round_hidden'"},
        {"backend,archs,scale_layout\na,any,a16w4_weight\n", "expected a layout for scales"},
        {"backend,archs,min_tp,max_tp\na,any,4,2\n", "at least min_tp"},
    };
    Error error;
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        ck_assert_msg(!rules_load(&fixture.rules, scratch_file("bad.csv", files[i][0]), &error), "%s", files[i][0]);
        ASSERT_CONTAINS(error.message, files[i][1]);
        release();
    }
    ck_assert(!rules_load(&fixture.rules, "vlm", &error));
    ASSERT_CONTAINS(error.message, "did you mean 'vllm'");
    release();
}
END_TEST

TEST_MAIN(vllm_chooses_by_arch_activations_and_glu, gpt_oss_is_sharded_and_padded_as_vllm_does_it,
          live_channels_counted_as_padding_fail, incident_3_raises_for_w13_and_scrambles_w2,
          a_reshape_is_checked_at_each_ranks_number_of_experts, incident_5_shows_each_of_its_three_losses,
          a_layout_read_as_another_fails, conditions_on_ranks_and_sizes_are_explained,
          archs_go_by_the_names_that_users_know, a_spreadsheets_rules_read_the_same, mistakes_in_rules_are_located)
