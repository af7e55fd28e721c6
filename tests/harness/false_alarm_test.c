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
    recipe_amend(&recipe, CHOOSE(state, "", "", "ties=away", "fp8=fnuz", "fp8=fnuz,fp8_max=224", "dequant=bf16",
                                 "output=truncate", "dequant=fp16", "int8=truncate"));
    if (order == ORDER_MATRIX_UNIT)
        recipe_amend(&recipe, CHOOSE(state, "", "bits=14,promote=128", "bits=14", "bits=16"));
    return recipe;
}

/* Keeps only the keys that have no `any`. */
static Recipe undeclared(Recipe recipe) {
    recipe.output = recipe_truncates(&recipe) ? OUTPUT_TRUNCATE : OUTPUT_NEAREST;
    recipe.gemm1 = recipe.gate = recipe.glu = recipe.gemm2 = recipe.weighted = recipe.combine = PRECISION_ANY;
    recipe.x_rule = recipe.mid_rule = RULE_ANY;
    return recipe;
}

/* One or two of the keys that are rarer. */
static void add_rare_keys(uint64_t *state, const Layer *layer, Recipe *recipe) {
    Precision own = precision_of(layer->dtype);
    Precision *stages[] = {&recipe->gemm1, &recipe->gate,     &recipe->glu,
                           &recipe->gemm2, &recipe->weighted, &recipe->combine};
    for (int left = 1 + random_below(state, 2); left > 0; left--) {
        Recipe before = *recipe;
        if (random_below(state, 3))
            recipe_amend(recipe, CHOOSE(state, "tile=128", "tile=128,mid_block=128", "tile=64", "x_block=128",
                                        "mid_max=240", "split_k=2", "split_k=8", "terms=fp8", "bias=late", "glu=none",
                                        "sigmoid_bits=12", "sigmoid_bits=9", "route=bf16"));
        else
            *stages[random_below(state, COUNT_OF(stages))] =
                (Precision[]){own + TO_AWAY, own + TO_TRUNCATE, PRECISION_FP16}[random_below(state, 3)];
        if (!recipe_suits(recipe, layer))
            *recipe = before;
    }
}

/* Only roundings to the layer's type, of which one may truncate, and quantisers that right kernels have. */
static Recipe recipe_in_class(uint64_t *state, const Layer *layer, SummationOrder order) {
    Precision own = precision_of(layer->dtype);
    Recipe recipe = recipe_plain(recipe_unknown());
    Precision *stages[] = {&recipe.gate,  &recipe.glu,     &recipe.gemm2,  &recipe.weighted,
                           &recipe.gemm1, &recipe.combine, &recipe.dequant};
    for (size_t i = 0; i < COUNT_OF(stages); i++)
        *stages[i] = (Precision[]){own, own, own + TO_AWAY, PRECISION_F32, PRECISION_NONE}[random_below(state, 5)];
    if (layer->activations->code != layer->dtype && recipe.glu == PRECISION_NONE)
        recipe.glu = PRECISION_F32;
    if (!random_below(state, 4))
        *stages[random_below(state, 4)] = own + TO_TRUNCATE;
    recipe.route = layer->weight_at != WEIGHT_AT_GEMM1 && random_below(state, 2) ? own : PRECISION_F32;
    recipe.bias = random_below(state, 2);
    recipe.split_k = random_below(state, 3) ? 0 : 2 + random_below(state, 3);
    recipe.tile = random_below(state, 3) ? 0 : 128;
    recipe.x_rule = random_below(state, 3);
    recipe.mid_rule = random_below(state, 3);
    recipe_amend(&recipe, CHOOSE(state, "", "", "", "fp8=fnuz", "int8=truncate", "sigmoid_bits=12"));
    if (order == ORDER_MATRIX_UNIT && layer->dtype == ELEMENT_BF16 && random_below(state, 2))
        recipe_amend(&recipe, "bits=14,promote=128");
    return recipe;
}

typedef struct {
    int64_t elements, tokens, conclusive;
    int alarms, in_class;
} Totals;

static void judge(GeneratedCase *generated, const Recipe *truth, const Recipe *told, const uint16_t *y,
                  Totals *totals) {
    Judgement judgement;
    Error error;
    ASSERT_OK(judge_call(&(Call){.layer = &generated->layer, .batch = &generated->batch}, told, NULL, y,
                         data_shows_drift(generated->workload.spec.data), &judgement, &generated->arena, &error));
    totals->elements += judgement.elements;
    totals->tokens += judgement.tokens;
    totals->conclusive += judgement.conclusive_tokens;
    totals->in_class += judgement.recipe.class;
    if (judgement.cause == CAUSE_NONE)
        return;
    Text text = {0};
    spec_format(&generated->workload.spec, &text);
    text_printf(&text, " is ");
    recipe_format(truth, &text);
    text_printf(&text, " and says ");
    recipe_format(told, &text);
    printf("%s (drift %d), %" PRId64 " outside: %s\n", CAUSE_NAMES[judgement.cause], judgement.drift.kind,
           judgement.outside, text_string(&text));
    text_free(&text);
    totals->alarms++;
}

typedef enum { KERNELS_USUAL, KERNELS_RARE, KERNELS_IN_CLASS } Kernels;

static void judge_right_kernel(Kernels kind, uint64_t seed, Totals *totals) {
    uint64_t state = seed << 16;
    GeneratedCase generated;
    open_random_case(&generated, &state, seed);
    const Layer *layer = &generated.layer;
    SummationOrder order = random_below(&state, ORDER_COUNT);
    Recipe truth = (kind == KERNELS_IN_CLASS ? recipe_in_class : random_recipe)(&state, layer, order);
    if (kind == KERNELS_RARE)
        add_rare_keys(&state, layer, &truth);
    unsigned places = kind == KERNELS_IN_CLASS ? random_below(&state, 1 << PLACE_COUNT) : 0;
    const uint16_t *y = simulate_kernel_with(layer, &generated.batch, &truth, order, places, seed, &generated.arena);
    Recipe partly = undeclared(truth), nothing = recipe_unknown();
    judge(&generated, &truth, kind == KERNELS_IN_CLASS ? &nothing : &truth, y, totals);
    if (kind == KERNELS_USUAL)
        judge(&generated, &truth, &partly, y, totals);
    generated_case_close(&generated);
}

/* Returns how many were held to the class. */
static int assert_no_alarm(Kernels kind, uint64_t count) {
    char *seeds = getenv("MOECHECK_TEST_SEEDS");
    uint64_t first = seeds ? strtoull(seeds, &seeds, 10) : 0;
    count = seeds ? strtoull(seeds, NULL, 10) : count;
    Totals totals = {0};
    for (uint64_t seed = first; seed < first + count; seed++)
        judge_right_kernel(kind, seed, &totals);
    printf("%" PRIu64 " kernels, %" PRId64 " elements, %d alarms, %d in the class, %.1f%% of tokens conclusive\n",
           count, totals.elements, totals.alarms, totals.in_class,
           100.0 * (double)totals.conclusive / (double)totals.tokens);
    fflush(stdout);
    ck_assert_int_eq(totals.alarms, 0);
    ck_assert_int_gt(10 * totals.conclusive, 8 * totals.tokens); /* an envelope that held everything would pass too */
    return totals.in_class;
}

START_TEST(right_kernels_raise_no_alarm) {
    assert_no_alarm(KERNELS_USUAL, 200);
}
END_TEST

START_TEST(nor_do_those_that_declare_rarer_keys) {
    ck_assert_int_eq(assert_no_alarm(KERNELS_RARE, 100), 0);
}
END_TEST

START_TEST(nor_do_those_that_round_anywhere_and_declare_nothing) {
    ck_assert_int_gt(assert_no_alarm(KERNELS_IN_CLASS, 40), 0);
}
END_TEST

static void assert_seed_passes(Kernels kind, uint64_t seed) {
    Totals totals = {0};
    judge_right_kernel(kind, seed, &totals);
    ck_assert_int_eq(totals.alarms, 0);
}

START_TEST(truncating_a_value_that_is_bf16_already_is_no_drift) {
    assert_seed_passes(KERNELS_USUAL, 2383);
    assert_seed_passes(KERNELS_USUAL, 3632);
}
END_TEST

START_TEST(the_error_of_a_scale_that_all_tokens_share_is_no_drift) {
    assert_seed_passes(KERNELS_USUAL, 3516);
    assert_seed_passes(KERNELS_RARE, 4346);
}
END_TEST

START_TEST(a_combine_that_truncates_may_lose_less_in_another_order) {
    assert_seed_passes(KERNELS_RARE, 8700);
}
END_TEST

START_TEST(a_quantiser_that_is_not_the_nearest_is_found_in_the_class) {
    assert_seed_passes(KERNELS_IN_CLASS, 1185);
    assert_seed_passes(KERNELS_IN_CLASS, 3819);
    assert_seed_passes(KERNELS_IN_CLASS, 9615);
}
END_TEST

TEST_MAIN(right_kernels_raise_no_alarm, nor_do_those_that_declare_rarer_keys,
          nor_do_those_that_round_anywhere_and_declare_nothing, truncating_a_value_that_is_bf16_already_is_no_drift,
          the_error_of_a_scale_that_all_tokens_share_is_no_drift,
          a_combine_that_truncates_may_lose_less_in_another_order,
          a_quantiser_that_is_not_the_nearest_is_found_in_the_class)
