#include "base/numeric.h"
#include "cases/generate/routing.h"
#include "ref/machine/simd.h"
#include "tests/support/check_main.h"
#include "tests/support/generated_case.h"

#include <math.h>
#include <omp.h>

static uint64_t fnv1a(uint64_t hash, const void *data, size_t bytes) {
    for (size_t i = 0; i < bytes; i++)
        hash = (hash ^ ((const uint8_t *)data)[i]) * 0x100000001B3;
    return hash;
}

static uint64_t hash_case(uint64_t hash, int format, DataFamily family) {
    GeneratedCase generated;
    generated_case_open(
        &generated,
        "hidden=160,intermediate=96,experts=3,top_k=2,tokens=70,bias=1,seed=7,weights=%s,activations=%s,data=%s",
        WEIGHT_FORMATS[format].name, ACTIVATION_FORMATS[format + 1].name, DATA_FAMILY_NAMES[family]);
    const Layer *layer = &generated.layer;
    for (Matrix matrix = MATRIX_GATE; matrix <= MATRIX_DOWN; matrix++) {
        float bias[96];
        layer_read_bias(layer, 2, matrix, 0, 96, bias);
        hash = fnv1a(fnv1a(hash, bias, sizeof bias), plain_matrix(layer, 2, matrix, &generated.arena),
                     sizeof(double) * 160 * 96);
    }
    hash = fnv1a(fnv1a(hash, &layer->x_scale, sizeof(float)), &layer->mid_scale, sizeof(float));
    hash = fnv1a(hash, generated.batch.x, sizeof(uint16_t) * 70 * 160);
    hash =
        fnv1a(fnv1a(hash, generated.batch.ids, sizeof(int32_t) * 140), generated.batch.weights, sizeof(double) * 140);
    generated_case_close(&generated);
    return hash;
}

/* Stored baselines depend on these bytes. If this has to change, so does GENERATOR_VERSION. */
START_TEST(generated_bytes_are_the_same_everywhere) {
    for (SimdLevel level = SIMD_PORTABLE; level <= SIMD_AVX512; level++) {
        simd_limit(level);
        omp_set_num_threads(1 + (int)level);
        uint64_t hash = 0xCBF29CE484222325;
        for (int format = 0; WEIGHT_FORMATS[format].is_basic; format++)
            for (DataFamily family = 0; family < DATA_ALL; family++)
                hash = hash_case(hash, format, family);
        ck_assert_uint_eq(hash, 7832264520089995115U);
    }
    ck_assert_int_eq(GENERATOR_VERSION, 1);
}
END_TEST

static double clamped_share(const char *family) {
    GeneratedCase generated;
    generated_case_open(&generated, "hidden=1024,intermediate=64,experts=16,top_k=1,limit=7,data=%s", family);
    int clamped = 0;
    for (int expert = 0; expert < 16; expert++) {
        const double *up = plain_matrix(&generated.layer, expert, MATRIX_UP, &generated.arena);
        for (int output = 0; output < 16 * 64; output++) {
            double sum = 0;
            for (int k = 0; k < 1024; k++)
                sum += up[output % 64 * 1024 + k] * bf16_to_float(generated.batch.x[output / 64 * 1024 + k]);
            clamped += fabs(sum) > 7;
        }
    }
    generated_case_close(&generated);
    return clamped / (16.0 * 16 * 64);
}

START_TEST(a_few_pre_activations_reach_the_clamp) {
    ck_assert_double_eq_tol(clamped_share("normal"), 0.035, 0.025);
    ck_assert_double_eq_tol(clamped_share("outliers"), 0.011, 0.009);
}
END_TEST

START_TEST(eight_lattice_tokens_touch_every_k) {
    GeneratedCase generated;
    generated_case_open(&generated, "hidden=2880,intermediate=32,experts=1,top_k=1,tokens=8,data=lattice");
    for (int k = 0; k < 2880; k++) {
        float sum = 0;
        for (int token = 0; token < 8; token++)
            sum += fabsf(bf16_to_float(generated.batch.x[token * 2880 + k]));
        ck_assert_float_eq(sum, 1);
    }
    generated_case_close(&generated);
}
END_TEST

START_TEST(edge_routing_fills_tiles_to_their_edges) {
    GeneratedCase generated;
    generated_case_open(&generated, "hidden=32,intermediate=32,experts=12,top_k=2,tokens=140,routing=edges");
    int counts[12] = {0};
    for (int token = 0; token < 140; token++) {
        const int32_t *ids = generated.batch.ids + 2 * token;
        ck_assert_int_ne(ids[0], ids[1]);
        counts[ids[0]]++;
        counts[ids[1]]++;
    }
    ck_assert_mem_eq(counts, ((int[]){17, 0, 1, 65, 33, 129, 16}), 7 * sizeof(int));
    generated_case_close(&generated);
}
END_TEST

START_TEST(a_pool_index_stands_for_one_token_in_every_call) {
    GeneratedCase generated;
    generated_case_open(&generated, "hidden=64,intermediate=32,experts=8,top_k=2,tokens=5,activations=fp8_token");
    DrawnBatch earlier, later;
    Error error;
    ASSERT_OK(workload_draw(&generated.workload, (CallChoice){0}, false, &earlier, &generated.arena, &error));
    for (int further = 0; further < 2; further++) {
        CallChoice choice = {.call = 1, .further = further};
        ASSERT_OK(workload_draw(&generated.workload, choice, false, &later, &generated.arena, &error));
        for (int token = 0; token < 5; token++) {
            int index = later.pool_index[token];
            ck_assert(index != token && earlier.pool_index[index] == index);
            ck_assert_mem_eq(later.batch.x + 64 * token, earlier.batch.x + 64 * index, 64 * sizeof(uint16_t));
            ck_assert_mem_eq(later.batch.ids + 2 * token, earlier.batch.ids + 2 * index, 2 * sizeof(int32_t));
        }
    }
    generated_case_close(&generated);
}
END_TEST

START_TEST(logits_give_the_batchs_routing) {
    for (int top_k = 1; top_k <= 64; top_k *= 4) {
        GeneratedCase generated;
        generated_case_open(&generated, "hidden=32,intermediate=32,experts=70,top_k=%d,tokens=1", top_k);
        Batch batch;
        float *logits = NULL;
        Error error;
        ASSERT_OK(workload_batch(&generated.workload, 1, &batch, &logits, &generated.arena, &error));
        double total = 0;
        for (int slot = 0; slot < top_k; slot++)
            total += exp((double)logits[batch.ids[slot]]);
        for (int slot = 0; slot < top_k; slot++) {
            int larger = 0;
            for (int expert = 0; expert < 70; expert++)
                larger += logits[expert] >= logits[batch.ids[slot]];
            ck_assert_int_eq(larger, slot + 1);
            ck_assert_double_eq_tol(exp((double)logits[batch.ids[slot]]) / total / batch.weights[slot], 1,
                                    batch.weight_error / 2);
            ck_assert_double_eq(bf16_to_float(bf16_from_double(batch.weights[slot])), batch.weights[slot]);
        }
        generated_case_close(&generated);
    }
}
END_TEST

TEST_MAIN(generated_bytes_are_the_same_everywhere, a_few_pre_activations_reach_the_clamp,
          eight_lattice_tokens_touch_every_k, edge_routing_fills_tiles_to_their_edges,
          a_pool_index_stands_for_one_token_in_every_call, logits_give_the_batchs_routing)
