/* Right kernels, with random shapes, formats, recipes and summation orders, must never fail.
 * MOECHECK_TEST_SEEDS=FIRST+COUNT runs other seeds. */
#include "base/numeric.h"
#include "harness/judge/recipe_search.h"
#include "tests/support/check_main.h"
#include "tests/support/generated_case.h"
#include "tests/support/simulated_kernel.h"

#include <inttypes.h>
#include <stdlib.h>

#define CHOOSE(state, ...)                                                                                             \
    ((const char *[]){__VA_ARGS__}[random_below(state, COUNT_OF(((const char *[]){__VA_ARGS__})))])

static void open_random_case(GeneratedCase *generated, uint64_t *state, uint64_t seed) {
    const Format *weights = &WEIGHT_FORMATS[random_below(state, format_count(WEIGHT_FORMATS))];
    int choice = random_below(state, format_count(ACTIVATION_FORMATS) - 1);
    const Format *activations = &ACTIVATION_FORMATS[choice + (&ACTIVATION_FORMATS[choice] >= ACTIVATIONS_AUTO)];
    int step = MAX(weights->multiple, activations->multiple);
    int hidden = ROUND_UP(24 + random_below(state, 300), step),
        intermediate = ROUND_UP(24 + random_below(state, 300), step);
    if (seed % 16 == 0)
        *(seed % 32 ? &hidden : &intermediate) = ROUND_UP(2880, step);
    int top_k = 1 + random_below(state, 5), experts = top_k + random_below(state, 3),
        tokens = 2 + random_below(state, 10);
    const char *glu = CHOOSE(state, "glu=swiglu", "alpha=1.702,limit=7,beta=1", "limit=10", "glu=geglu");
    char other_glu[64];
    snprintf(other_glu, sizeof other_glu, "glu=%s%s", GLUS[random_below(state, glu_count())].name,
             CHOOSE(state, "", "", ",limit=5"));
    glu = random_below(state, 2) ? glu : other_glu;
    const char *types = CHOOSE(state, "", "", "", ",dtype=fp16", ",dtype=fp16", ",smooth=1");
    const char *weight_at = CHOOSE(state, "output", "output", "glu", "input", "gemm1");
    const char *routing =
        CHOOSE(state, "uniform", "skewed", "single", "edges", "masked", top_k > 1 ? "repeated" : "uniform");
    const char *extra = CHOOSE(state, "bias=0", "bias=1", "bias=1,nan_rows=1", experts > 1 ? "ep=2,rank=1" : "bias=1",
                               intermediate > 128 ? "bias=1,tp=2,rank=1" : "bias=0");
    generated_case_open(generated,
                        "hidden=%d,intermediate=%d,experts=%d,top_k=%d,tokens=%d,weights=%s,activations=%s,%s,weight_"
                        "at=%s,routing=%s,%s,data=%s,seed=%" PRIu64 "%s",
                        hidden, intermediate, experts, top_k, tokens, weights->name, activations->name, glu, weight_at,
                        routing, extra, DATA_FAMILY_NAMES[random_below(state, DATA_ALL)], seed, types);
}

static Recipe random_recipe(uint64_t *state, const Layer *layer, SummationOrder order) {
    Recipe recipe = recipe_unknown();
    Precision *keys[] = {&recipe.gemm1, &recipe.gate, &recipe.glu, &recipe.gemm2, &recipe.weighted, &recipe.combine};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        *keys[i] = random_below(state, 2) ? precision_of(layer->dtype) : PRECISION_F32;
    recipe.x_rule = random_below(state, 3);
    recipe.mid_rule = random_below(state, 3);
    Error error;
    ASSERT_OK(recipe_amend(&recipe,
                           CHOOSE(state, "", "", "ties=away", "fp8=fnuz", "fp8=fnuz,fp8_max=224", "dequant=bf16",
                                  "output=truncate", "dequant=fp16", "int8=truncate"),
                           &error));
    if (order == ORDER_MATRIX_UNIT)
        ASSERT_OK(recipe_amend(&recipe, CHOOSE(state, "", "bits=14,promote=128", "bits=14", "bits=16"), &error));
    return recipe;
}

/* Keeps only the keys that have no `any`. */
static Recipe undeclared(Recipe recipe) {
    recipe.output = recipe_truncates(&recipe) ? OUTPUT_TRUNCATE : OUTPUT_NEAREST;
    recipe.gemm1 = recipe.gate = recipe.glu = recipe.gemm2 = recipe.weighted = recipe.combine = PRECISION_ANY;
    recipe.x_rule = recipe.mid_rule = RULE_ANY;
    return recipe;
}

typedef struct {
    int64_t elements, tokens, conclusive;
    int alarms;
} Totals;

static void judge_right_kernel(uint64_t seed, Totals *totals) {
    uint64_t state = seed << 16;
    GeneratedCase generated;
    open_random_case(&generated, &state, seed);
    SummationOrder order = random_below(&state, ORDER_COUNT);
    Recipe truth = random_recipe(&state, &generated.layer, order), told[] = {truth, undeclared(truth)};
    const uint16_t *y = simulate_kernel(&generated.layer, &generated.batch, &truth, order, seed, &generated.arena);
    DataFamily family = generated.workload.spec.data;
    for (size_t i = 0; i < COUNT_OF(told); i++) {
        Judgement judgement;
        Error error;
        ASSERT_OK(judge_call(&(Call){.layer = &generated.layer, .batch = &generated.batch}, &told[i], NULL, y,
                             family == DATA_NORMAL || family == DATA_OUTLIERS, &judgement, &generated.arena, &error));
        totals->elements += judgement.elements;
        totals->tokens += judgement.tokens;
        totals->conclusive += judgement.conclusive_tokens;
        if (judgement.cause == CAUSE_NONE)
            continue;
        Text text = {0};
        spec_format(&generated.workload.spec, &text);
        text_printf(&text, " ");
        recipe_format(&truth, &text);
        printf("%s, %" PRId64 " outside, %s, order %d: %s\n", CAUSE_NAMES[judgement.cause], judgement.outside,
               i ? "undeclared" : "declared", order, text_string(&text));
        text_free(&text);
        totals->alarms++;
    }
    generated_case_close(&generated);
}

START_TEST(right_kernels_raise_no_alarm) {
    char *seeds = getenv("MOECHECK_TEST_SEEDS");
    uint64_t first = seeds ? strtoull(seeds, &seeds, 10) : 0, count = seeds ? strtoull(seeds, NULL, 10) : 200;
    Totals totals = {0};
    for (uint64_t seed = first; seed < first + count; seed++)
        judge_right_kernel(seed, &totals);
    printf("%" PRIu64 " kernels, %" PRId64 " elements, %d alarms, %.1f%% of tokens conclusive\n", count,
           totals.elements, totals.alarms, 100.0 * (double)totals.conclusive / (double)totals.tokens);
    fflush(stdout);
    ck_assert_int_eq(totals.alarms, 0);
    ck_assert_int_gt(10 * totals.conclusive, 8 * totals.tokens); /* an envelope that held everything would pass too */
}
END_TEST

START_TEST(truncating_a_value_that_is_bf16_already_is_no_drift) {
    Totals totals = {0};
    judge_right_kernel(2383, &totals);
    judge_right_kernel(3632, &totals);
    ck_assert_int_eq(totals.alarms, 0);
}
END_TEST

TEST_MAIN(right_kernels_raise_no_alarm, truncating_a_value_that_is_bf16_already_is_no_drift)
