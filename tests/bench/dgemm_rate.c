/* Prints two rates, in GFLOP/s, at which all cores together multiply fp64 matrices with OpenBLAS: the best for large
 * squares, and the mean for the products that gpt-oss-20b has at 1024 tokens. */
#include "base/arena.h"
#include "base/process/process.h"
#include "harness/cli/blas.h"

#include <cblas.h>
#include <math.h>
#include <omp.h>

enum { SQUARE = 1536, WIDTH = 2880, TOKENS_PER_EXPERT = 128, ELEMENTS = WIDTH * WIDTH };

/* Each thread makes `count` products of rows × size by size × size. */
static double rate(double *matrices, int rows, int size, int count) {
    double start = seconds_now();
#pragma omp parallel
    for (int i = 0; i < count; i++) {
        double *a = matrices + (size_t)3 * ELEMENTS * omp_get_thread_num(), *b = a + ELEMENTS, *c = b + ELEMENTS;
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, rows, size, size, 1, a, size, b, size, 0, c, size);
    }
    return 2e-9 * rows * size * size * count * omp_get_max_threads() / (seconds_now() - start);
}

int main(int argc, char **argv) {
    Error error;
    Arena arena = {0};
    if (!argc || !blas_prepare(argv, &error))
        return 1;
    size_t elements = (size_t)3 * ELEMENTS * omp_get_max_threads();
    double *matrices = ARENA_NEW(&arena, double, elements), best = 0;
    if (!matrices)
        return 1;
    for (size_t i = 0; i < elements; i++)
        matrices[i] = (double)(i % 251) / 251;
    for (int attempt = 0; attempt < 10; attempt++)
        best = fmax(best, rate(matrices, SQUARE, SQUARE, 1));
    printf("%.1f %.1f\n", best, rate(matrices, TOKENS_PER_EXPERT, WIDTH, 48));
    arena_free(&arena);
    return 0;
}
