/* Small faults at gpt-oss's unaligned size must fail, in each format that is used with it. */
#include "base/numeric.h"
#include "harness/judge/recipe_search.h"
#include "tests/support/check_main.h"
#include "tests/support/generated_case.h"
#include "tests/support/simulated_kernel.h"

#include <math.h>

typedef enum {
    DROPPED_K,
    WRONG_SCALE_BYTE,
    GAIN,
    ALPHA,
    TRUNCATED,
    NO_CLAMP,
    ONE_ELEMENT,
    FAULT_COUNT,
    NO_FAULT
} Fault;

typedef struct {
    WeightSource right;
    Fault fault;
} Damage;

static void read_damaged(const void *context, WeightWindow window, uint8_t *codes, float *scales) {
    enum { K = 300, ROW = 577 };
    const Damage *damage = context;
    damage->right.read_weights(damage->right.context, window, codes, scales);
    for (int row = 0; window.matrix == MATRIX_DOWN && row < window.rows; row++) {
        if (damage->fault == DROPPED_K)
            codes[row * (window.columns / 2) + K / 2] &= 0xF0;
        if (damage->fault == WRONG_SCALE_BYTE && window.expert == 0 && window.row + row == ROW)
            scales[row * (window.columns / MX_BLOCK) + K / MX_BLOCK] *= 2;
    }
}

static void read_values(const void *context, WeightPart part, WeightWindow window, float *bias) {
    const Damage *damage = context;
    damage->right.read_values(damage->right.context, part, window, bias);
}

/* With `places`, the kernel also rounds where no key says so. */
static uint16_t *faulty_output(GeneratedCase *generated, Recipe recipe, unsigned places, Fault fault) {
    Layer layer = generated->layer;
    Damage damage = {layer.source, fault};
    layer.source = (WeightSource){read_damaged, read_values, &damage};
    layer.alpha = fault == ALPHA ? 1.7 : layer.alpha;
    layer.limit = fault == NO_CLAMP ? INFINITY : layer.limit;
    recipe.output = fault == TRUNCATED ? OUTPUT_TRUNCATE : OUTPUT_NEAREST;
    uint16_t *y =
        places ? simulate_kernel_with(&layer, &generated->batch, &recipe, ORDER_STRIDED, places, 0, &generated->arena)
               : reference_output(&layer, &generated->batch, &recipe, &generated->arena);
    for (int i = 0; fault == GAIN && i < generated->batch.tokens * layer.hidden; i++)
        y[i] = bf16_from_double(1.01 * bf16_to_float(y[i]));
    if (fault == ONE_ELEMENT) /* by 3 to 6% of itself */
        y[5 * layer.hidden + 1234] += 8;
    return y;
}

typedef struct {
    const char *recipe, *size;
    unsigned places; /* if any, it declares nothing */
    Fault first_missed;
} Kernel;

static const Kernel DECLARED = {"gemm1=f32,glu=f32,gemm2=f32,weighted=bf16,combine=f32,x_rule=rceil,mid_rule=rceil",
                                "hidden=2880,intermediate=1440", 0, FAULT_COUNT};
/* It is smaller, since the search for a recipe comes first and takes long. */
static const Kernel IN_CLASS = {
    "gemm1=bf16,gate=bf16,glu=bf16,gemm2=bf16,weighted=bf16,combine=f32,x_rule=rceil,mid_rule=rceil",
    "hidden=736,intermediate=352", EVERY_PLACE, ALPHA};

static void check_format(const Kernel *kernel, const char *activations) {
    static const char *const families[] = {"normal", "lattice"};
    static const double widest[] = {0.007, 0.0015};
    Recipe recipe = recipe_from(kernel->recipe), told = kernel->places ? recipe_unknown() : recipe;
    bool caught[FAULT_COUNT] = {false};
    for (size_t family = 0; family < COUNT_OF(families); family++) {
        GeneratedCase generated;
        generated_case_open(&generated,
                            "%s,experts=2,top_k=2,tokens=8,alpha=1.702,limit=7,beta=1,bias=1,activations=%s,data=%s",
                            kernel->size, activations, families[family]);
        ReferenceCache cache = {0};
        Call call = {&generated.layer, &generated.batch, &cache, (const int[]){0, 1, 2, 3, 4, 5, 6, 7}, 0};
        Judgement judgement;
        Error error;
        for (Fault fault = 0; fault < kernel->first_missed; fault++) {
            if (caught[fault])
                continue;
            ASSERT_OK(judge_call(&call, &told, NULL, faulty_output(&generated, recipe, kernel->places, fault),
                                 family == 0, &judgement, &generated.arena, &error));
            caught[fault] = judgement.cause != CAUSE_NONE;
        }
        ASSERT_OK(judge_call(&call, &told, NULL, faulty_output(&generated, recipe, kernel->places, NO_FAULT),
                             family == 0, &judgement, &generated.arena, &error));
        printf("%s on %s%s: mean half-width %.3f%%\n", activations, families[family],
               judgement.recipe.class ? ", in the class" : "", 100 * judgement.envelope);
        ck_assert_int_eq(judgement.cause, CAUSE_NONE);
        ck_assert(kernel->places ? judgement.recipe.class || family > 0 : judgement.envelope <= widest[family]);
        reference_cache_clear(&cache);
        generated_case_close(&generated);
    }
    for (Fault fault = 0; fault < kernel->first_missed; fault++)
        ck_assert_msg(caught[fault], "fault %d passes with %s activations", fault, activations);
}

START_TEST(small_faults_fail_with_bf16) {
    check_format(&DECLARED, "bf16");
}
END_TEST
START_TEST(small_faults_fail_with_static_fp8) {
    check_format(&DECLARED, "fp8_static");
}
END_TEST
START_TEST(small_faults_fail_with_mxfp8) {
    check_format(&DECLARED, "mxfp8");
}
END_TEST
START_TEST(small_faults_fail_with_mxfp4) {
    check_format(&DECLARED, "mxfp4");
}
END_TEST

START_TEST(some_fail_in_the_class_with_bf16) {
    check_format(&IN_CLASS, "bf16");
}
END_TEST
START_TEST(some_fail_in_the_class_with_static_fp8) {
    check_format(&IN_CLASS, "fp8_static");
}
END_TEST
START_TEST(some_fail_in_the_class_with_mxfp8) {
    check_format(&IN_CLASS, "mxfp8");
}
END_TEST
START_TEST(some_fail_in_the_class_with_mxfp4) {
    check_format(&IN_CLASS, "mxfp4");
}
END_TEST

TEST_MAIN(small_faults_fail_with_bf16, small_faults_fail_with_static_fp8, small_faults_fail_with_mxfp8,
          small_faults_fail_with_mxfp4, some_fail_in_the_class_with_bf16, some_fail_in_the_class_with_static_fp8,
          some_fail_in_the_class_with_mxfp8, some_fail_in_the_class_with_mxfp4)
