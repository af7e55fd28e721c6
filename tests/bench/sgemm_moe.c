/* Prints the least seconds in which all cores do an MoE call's multiplications with sgemm, on weights that are fp32
 * already: sgemm-moe TOKENS HIDDEN INTERMEDIATE EXPERTS, with every token sent to every expert. */
#include "base/arena.h"
#include "base/process/process.h"
#include "harness/cli/blas.h"

#include <cblas.h>
#include <math.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    Error error;
    Arena arena = {0};
    if (argc != 5 || !blas_prepare(argv, &error))
        return 1;
    int tokens = atoi(argv[1]), hidden = atoi(argv[2]), channels = atoi(argv[3]), experts = atoi(argv[4]);
    size_t matrix = (size_t)hidden * channels, each = 3 * matrix + (size_t)tokens * 2 * (hidden + channels);
    float *memory = ARENA_NEW(&arena, float, experts *each);
    for (size_t i = 0; memory && i < experts * each; i++)
        memory[i] = (float)(i % 251) / 251;
    double best = INFINITY;
    for (int attempt = 0; memory && attempt < 20; attempt++) {
        double start = seconds_now();
#pragma omp parallel for
        for (int expert = 0; expert < experts; expert++) {
            float *w1 = memory + expert * each, *w2 = w1 + 2 * matrix, *x = w2 + matrix;
            float *y = x + tokens * hidden, *mid = y + tokens * hidden;
            cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, tokens, 2 * channels, hidden, 1, x, hidden, w1, hidden,
                        0, mid, 2 * channels);
            cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, tokens, hidden, channels, 1, mid, 2 * channels, w2,
                        channels, 0, y, hidden);
        }
        best = fmin(best, seconds_now() - start);
    }
    printf("%.4f\n", best);
    arena_free(&arena);
    return !memory;
}
