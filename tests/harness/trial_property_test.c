/* A call counts only if it could have failed: whenever a random row passes, it does not if the kernel returns zeros, or
 * 1.25 times its output, at any one of its token counts. */
#include "base/names.h"
#include "base/numeric.h"
#include "cases/tensor_types.h"
#include "harness/selection/random_case.h"
#include "harness/trial/trial.h"
#include "ref/stage/allreduce.h"
#include "tests/support/check_main.h"
#include "tests/support/generated_case.h"

#include <stdlib.h>

/* The reference as a kernel. Its recipe may be another at one size. */
typedef struct {
    LayerCache *cache;
    Message hello;
    const char *recipes[2];
    int odd_size, spoilt_size;
    double factor;
} FakeKernel;

static const Message *greet(void *kernel, Error *why) {
    (void)why;
    return &((FakeKernel *)kernel)->hello;
}

static uint64_t process_number(void *kernel) {
    (void)kernel;
    return 1;
}

static uint16_t *run_layer(const Layer *layer, const Message *request, const Recipe *recipe, Arena *arena) {
    const Tensor *x = message_tensor(request, "x"), *weights = message_tensor(request, "topk_weights");
    Batch batch = {(int)x->shape[0],
                   (uint16_t *)x->data,
                   (int32_t *)message_tensor(request, "topk_ids")->data,
                   ARENA_NEW(arena, double, tensor_elements(weights)),
                   0,
                   NULL};
    for (size_t i = 0; i < tensor_elements(weights); i++)
        batch.weights[i] = ((const float *)weights->data)[i];
    return reference_output(layer, &batch, recipe, arena);
}

static uint16_t *run_allreduce(const Message *request, Arena *arena) {
    const Tensor *parts = message_tensor(request, "parts");
    AllReduce sum = {(Codec)names_find(CODEC_NAMES, message_get(request, "codec")), (int)parts->shape[0],
                     parts->shape[1] * parts->shape[2], parts->data};
    uint16_t *y = ARENA_NEW(arena, uint16_t, sum.count);
    allreduce_apply(&sum, WORKING_EXACT, y);
    return y;
}

static void exchange(void *context, const Message *request, const char *expected_op, size_t most, Reply *reply) {
    (void)most;
    const FakeKernel *kernel = context;
    *reply = (Reply){.kind = REPLY_OK};
    if (strcmp(expected_op, "ready") == 0)
        return;
    const Layer *layer = &kernel->cache->workload.layer;
    const Tensor *parts = message_tensor(request, "parts");
    const size_t *shape = parts ? parts->shape + 1 : message_tensor(request, "x")->shape;
    const char *declared = kernel->recipes[(int)shape[0] == kernel->odd_size];
    Recipe recipe = recipe_plain(recipe_from(declared));
    Arena *arena = &reply->message.arena;
    uint16_t *y = parts ? run_allreduce(request, arena) : run_layer(layer, request, &recipe, arena);
    bool spoils = (int)shape[0] == kernel->spoilt_size && (parts || kernel->cache->workload.spec.tp == 1);
    for (size_t i = 0; spoils && i < shape[0] * shape[1]; i++)
        y[i] = half_from_double(layer->dtype, kernel->factor * half_to_float(layer->dtype, y[i]));
    message_set(&reply->message, "recipe", "%s", declared);
    message_add(&reply->message, (Tensor){"y", element_dtype(layer->dtype), 2, {shape[0], shape[1]}, y, NULL});
}

static Verdict judge(FakeKernel *kernel, const Spec *spec) {
    Trial trial;
    Error error;
    ASSERT_OK(trial_run(kernel->cache, (Respondent){kernel, greet, exchange, process_number}, spec,
                        &(TrialOptions){.skip_diagnosis = true}, &trial, &error));
    Verdict verdict = trial.row.verdict;
    trial_free(&trial);
    return verdict;
}

static const char *draw_recipe(uint64_t *dice, Arena *arena) {
    static const char *const known = "gemm1=f32,glu=bf16,x_rule=rceil,mid_rule=rceil";
    static const char *const extras[] = {
        "",         "",        ",combine=bf16",  ",bits=16",         ",bits=14",
        ",bits=12", ",bits=8", ",scale_floor=8", ",scale_floor=1e6", ",output=truncate"};
    return arena_printf(arena, "%s%s", random_below(dice, 6) ? known : "gemm2=f32",
                        extras[random_below(dice, COUNT_OF(extras))]);
}

static const Format *draw_format(const Format *formats, uint64_t *dice) {
    int count = 1;
    while (formats[count].name)
        count++;
    const Format *format = &formats[random_below(dice, count)];
    return format == ACTIVATIONS_AUTO ? ACTIVATIONS_BF16 : format;
}

/* Small layers and calls, and ranks that most tokens miss, are where a call proves least. */
static bool draw_case(uint64_t seed, uint64_t *dice, SpecList *list) {
    Error error;
    if (!random_case_draw(list, seed, draw_format(WEIGHT_FORMATS, dice), draw_format(ACTIVATION_FORMATS, dice), &error))
        return false;
    Spec *spec = list->specs;
    spec->hidden = 32 << random_below(dice, 3);
    spec->intermediate = 32 << random_below(dice, 3);
    spec->tokens = 1 + random_below(dice, 3);
    spec->nan_rows = MIN(spec->nan_rows, spec->tokens - 1);
    for (int call = 0; call < spec->call_count; call++)
        spec->calls[call] = random_below(dice, 2) ? 64 : random_below(dice, 4);
    spec->reduce = random_below(dice, 6) ? REDUCE_NONE : REDUCE_FP + random_below(dice, REDUCE_FP8);
    spec->tp = spec->reduce ? 2 : 1;
    spec->ep = spec->reduce ? 1 : 1 + random_below(dice, spec->experts);
    spec->rank = random_below(dice, spec->ep);
    return spec_validate(spec, &error);
}

static void assert_no_size_can_be_spoilt(FakeKernel *kernel, const Spec *spec) {
    static const double factors[] = {0, 1.25};
    for (int call = 0; call <= spec->call_count; call++)
        for (size_t i = 0; i < COUNT_OF(factors); i++) {
            kernel->spoilt_size = workload_call_tokens(spec, call);
            kernel->factor = factors[i];
            ck_assert_msg(!kernel->spoilt_size || judge(kernel, spec) != VERDICT_PASS,
                          "seed %d passes with %g times its output at %d tokens", (int)spec->seed, kernel->factor,
                          kernel->spoilt_size);
        }
}

START_TEST(a_row_that_passes_could_have_failed_at_every_size) {
    const char *asked = getenv("ROUNDS");
    int rounds = asked ? (int)strtol(asked, NULL, 10) : 200, verdicts[VERDICT_UNSUPPORTED + 1] = {0};
    for (uint64_t seed = 0, dice = 1; seed < (uint64_t)rounds; seed++) {
        SpecList list = {0};
        if (draw_case(seed, &dice, &list)) {
            Error error;
            FakeKernel kernel = {.cache = layer_cache_create(&error), .spoilt_size = -1};
            message_set(&kernel.hello, "name", "fake");
            message_set(&kernel.hello, "arch", "test");
            for (size_t i = 0; i < COUNT_OF(kernel.recipes); i++)
                kernel.recipes[i] = draw_recipe(&dice, &list.arena);
            kernel.odd_size = random_below(&dice, 2) ? list.specs->tokens : -1;
            Verdict verdict = judge(&kernel, list.specs);
            verdicts[verdict]++;
            if (verdict == VERDICT_PASS)
                assert_no_size_can_be_spoilt(&kernel, list.specs);
            layer_cache_destroy(kernel.cache);
            message_free(&kernel.hello);
        }
        spec_list_free(&list);
    }
    printf("%d pass, %d inconclusive, %d fail\n", verdicts[VERDICT_PASS], verdicts[VERDICT_INCONCLUSIVE],
           verdicts[VERDICT_FAIL]);
    ck_assert(verdicts[VERDICT_PASS] > rounds / 4 && verdicts[VERDICT_INCONCLUSIVE] > 0);
    ck_assert_int_eq(verdicts[VERDICT_FAIL], 0);
}
END_TEST

TEST_MAIN(a_row_that_passes_could_have_failed_at_every_size)
