/* Prints the best rate, in GFLOP/s, at which all cores together multiply large fp64 matrices with OpenBLAS. */
#include "base/arena.h"
#include "base/process.h"
#include "harness/cli/blas.h"

#include <cblas.h>
#include <math.h>
#include <omp.h>

enum { SIZE = 1536, TRIES = 5 };

int main(int argc, char **argv) {
    Error error;
    Arena arena = {0};
    if (!argc || !blas_prepare(argv, &error))
        return 1;
    int threads = omp_get_max_threads();
    size_t elements = (size_t)SIZE * SIZE;
    double *matrices = ARENA_NEW(&arena, double, 3 * elements * threads), best = INFINITY;
    if (!matrices)
        return 1;
    for (size_t i = 0; i < 3 * elements * threads; i++)
        matrices[i] = (double)(i % 251) / 251;
    for (int attempt = 0; attempt < TRIES; attempt++) {
        double start = seconds_now();
#pragma omp parallel
        {
            double *a = matrices + 3 * elements * omp_get_thread_num(), *b = a + elements, *c = b + elements;
            cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, SIZE, SIZE, SIZE, 1, a, SIZE, b, SIZE, 0, c, SIZE);
        }
        best = fmin(best, seconds_now() - start);
    }
    printf("%.1f\n", 2e-9 * (double)elements * SIZE * threads / best);
    arena_free(&arena);
    return 0;
}
