#include "base/numeric.h"
#include "ref/machine/simd.h"
#include "ref/moe/reference.h"
#include "tests/support/check_main.h"
#include "tests/support/generated_case.h"

#include <math.h>
#include <omp.h>

static void plain_product(const Layer *layer, int expert, Matrix matrix, const double *in, double bias_factor,
                          double *out, Arena *arena) {
    int rows = layer_matrix_rows(layer, matrix), columns = layer_matrix_columns(layer, matrix);
    const double *weights = plain_matrix(layer, expert, matrix, arena);
    float *bias = ARENA_NEW(arena, float, rows);
    layer_read_bias(layer, expert, matrix, 0, rows, bias);
    for (int row = 0; row < rows; row++) {
        out[row] = bias_factor * bias[row];
        for (int k = 0; k < columns; k++)
            out[row] += weights[row * columns + k] * in[k];
    }
}

/* y += the layer's formula for one token and one expert, with nothing rounded. */
static void add_plain_expert(const Layer *layer, int expert, const uint16_t *codes, double weight, double *y) {
    Arena arena = {0};
    double *x = ARENA_NEW(&arena, double, layer->hidden), *z = ARENA_NEW(&arena, double, layer->hidden);
    double *gate = ARENA_NEW(&arena, double, layer->intermediate), *up = ARENA_NEW(&arena, double, layer->intermediate);
    double at[] = {1, 1, 1, 1};
    at[layer->weight_at] = weight;
    for (int k = 0; k < layer->hidden; k++)
        x[k] = at[WEIGHT_AT_INPUT] * at[WEIGHT_AT_GEMM1] * bf16_to_float(codes[k]);
    plain_product(layer, expert, MATRIX_GATE, x, 1, gate, &arena);
    plain_product(layer, expert, MATRIX_UP, x, 1, up, &arena);
    for (int i = 0; i < layer->intermediate; i++) {
        double g = fmin(gate[i], layer->limit), u = fmax(-layer->limit, fmin(up[i], layer->limit));
        double activated = layer->glu == GLU_GEGLU ? g * (1 + erf(g / sqrt(2))) / 2 : g / (1 + exp(-layer->alpha * g));
        gate[i] = at[WEIGHT_AT_GLU] * activated * (u + layer->beta);
    }
    plain_product(layer, expert, MATRIX_DOWN, gate, at[WEIGHT_AT_GLU], z, &arena);
    for (int i = 0; i < layer->hidden; i++)
        y[i] += at[WEIGHT_AT_OUTPUT] * z[i];
    arena_free(&arena);
}

static Envelope evaluate(GeneratedCase *generated, const char *recipe_text) {
    Recipe recipe = recipe_plain(recipe_from(recipe_text));
    Envelope envelope;
    Error error;
    ASSERT_OK(envelope_allocate(&envelope, generated->batch.tokens, &generated->layer, &generated->arena, &error));
    ASSERT_OK(reference_evaluate(&generated->layer, &generated->batch, &recipe, &envelope, &error));
    return envelope;
}

static double largest_difference(const double *a, const double *b, int count) {
    double largest = 0;
    for (int i = 0; i < count; i++)
        largest = fabs(a[i] - b[i]) <= largest ? largest : fabs(a[i] - b[i]);
    return largest;
}

static const char *const CASES[] = {
    "hidden=416,intermediate=224,weights=mxfp4,alpha=1.702,limit=7,beta=1,bias=1,tokens=30",
    "hidden=96,intermediate=448,weights=mxfp8,glu=geglu,weight_at=glu,bias=1,tokens=3",
    "hidden=401,intermediate=37,weights=fp8_tensor,weight_at=input,routing=masked,tokens=7",
    "hidden=50,intermediate=200,weights=fp8_channel,routing=repeated,limit=10,weight_at=gemm1,bias=1,tokens=5",
    "hidden=4200,intermediate=130,weights=fp8_block,ep=2,rank=1,tokens=3",
    "hidden=77,intermediate=390,weights=bf16,tp=3,rank=2,bias=1,shared=1,tokens=20",
    /* Enough tokens to be packed, and on one thread enough rows for tall tiles. */
    "hidden=800,intermediate=160,weights=mxfp4,bias=1,tokens=340",
    "hidden=160,intermediate=800,weights=mxfp4,bias=1,tokens=340",
};

START_TEST(the_tuned_reference_matches_plain_loops_at_every_simd_level) {
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        GeneratedCase generated;
        generated_case_open(&generated, "experts=4,top_k=2,%s", CASES[i]);
        const Layer *layer = &generated.layer;
        const Batch *batch = &generated.batch;
        double *plain = ARENA_NEW(&generated.arena, double, batch->tokens * layer->hidden);
        for (int route = 0; route < batch->tokens * layer->top_k; route++) {
            int expert = layer_local_expert(layer, batch->ids[route]), offset = route / layer->top_k * layer->hidden;
            if (expert >= 0)
                add_plain_expert(layer, expert, batch->x + offset, batch->weights[route], plain + offset);
        }
        for (SimdLevel level = SIMD_PORTABLE; level <= SIMD_AVX512; level++) {
            simd_limit(level);
            omp_set_num_threads(1 + (int)level);
            ck_assert_double_lt(
                largest_difference(evaluate(&generated, "exact").y, plain, batch->tokens * layer->hidden), 1e-12);
        }
        ck_assert_double_gt(largest_difference(plain, plain + 1, batch->tokens * layer->hidden - 1), 0.1);
        generated_case_close(&generated);
    }
}
END_TEST

START_TEST(envelopes_do_not_depend_on_threads_or_simd_level) {
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        GeneratedCase generated;
        generated_case_open(&generated, "experts=4,top_k=2,activations=%s,%s", i < 2 ? "mxfp8" : "bf16", CASES[i]);
        size_t bytes = (size_t)generated.batch.tokens * generated.layer.hidden * sizeof(float);
        Envelope first = {0};
        for (SimdLevel level = SIMD_PORTABLE; level <= SIMD_AVX512; level++) {
            simd_limit(level);
            omp_set_num_threads(1 + (int)level);
            Envelope envelope = evaluate(&generated, "weighted=bf16");
            first = first.lo ? first : envelope;
            ck_assert(memcmp(envelope.lo, first.lo, bytes) == 0 && memcmp(envelope.hi, first.hi, bytes) == 0);
        }
        generated_case_close(&generated);
    }
}
END_TEST

/* With one expert, most threads only help; with many, each has its own. */
START_TEST(envelopes_do_not_depend_on_how_threads_share_the_experts) {
    static const char *const cases[] = {"experts=1,top_k=1,tokens=40,activations=fp8_static",
                                        "experts=24,top_k=3,tokens=300,activations=fp8_tensor,routing=skewed",
                                        "experts=24,top_k=3,tokens=300,activations=fp8_block,routing=repeated"};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        GeneratedCase generated;
        generated_case_open(&generated, "hidden=448,intermediate=416,weights=mxfp4,%s", cases[i]);
        int count = generated.batch.tokens * generated.layer.hidden;
        omp_set_num_threads(1);
        Envelope alone = evaluate(&generated, "");
        omp_set_num_threads(13);
        Envelope shared = evaluate(&generated, "");
        ck_assert_double_lt(largest_difference(alone.y, shared.y, count), 1e-12);
        ck_assert_mem_eq(alone.lo, shared.lo, count * sizeof(float));
        ck_assert_mem_eq(alone.hi, shared.hi, count * sizeof(float));
        generated_case_close(&generated);
    }
}
END_TEST

START_TEST(the_ranks_add_up_to_the_whole_layer) {
    static const char layer[] = "hidden=64,intermediate=352,experts=5,top_k=3,tokens=6,bias=1";
    GeneratedCase whole, part;
    generated_case_open(&whole, "%s", layer);
    double sum[6 * 64] = {0};
    for (int rank = 0; rank < 8; rank++) {
        generated_case_open(&part, "%s,tp=4,ep=2,rank=%d", layer, rank);
        ck_assert_int_eq(part.layer.intermediate, rank % 4 == 3 ? 64 : 96);
        Envelope envelope = evaluate(&part, "exact");
        for (size_t i = 0; i < COUNT_OF(sum); i++)
            sum[i] += envelope.y[i];
        generated_case_close(&part);
    }
    ck_assert_double_lt(largest_difference(evaluate(&whole, "exact").y, sum, COUNT_OF(sum)), 1e-12);
    generated_case_close(&whole);
}
END_TEST

START_TEST(a_selection_keeps_the_batchs_per_tensor_scale) {
    GeneratedCase generated;
    generated_case_open(&generated, "hidden=64,intermediate=64,experts=2,top_k=1,tokens=300,activations=fp8_tensor");
    Envelope whole = evaluate(&generated, ""), one;
    Recipe recipe = recipe_plain(recipe_unknown());
    Error error;
    ASSERT_OK(envelope_allocate(&one, 1, &generated.layer, &generated.arena, &error));
    ASSERT_OK(reference_evaluate_many(&generated.layer, (Selection){&generated.batch, (int[]){299}, 1}, &recipe, 1,
                                      &one, &error));
    ck_assert_double_lt(largest_difference(one.y, whole.y + 299 * 64, 64), 1e-12);
    generated_case_close(&generated);
}
END_TEST

TEST_MAIN(the_tuned_reference_matches_plain_loops_at_every_simd_level, envelopes_do_not_depend_on_threads_or_simd_level,
          envelopes_do_not_depend_on_how_threads_share_the_experts, the_ranks_add_up_to_the_whole_layer,
          a_selection_keeps_the_batchs_per_tensor_scale)
