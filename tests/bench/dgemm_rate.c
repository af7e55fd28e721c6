/* Prints two rates, in GFLOP/s, at which all cores together multiply large fp64 matrices with OpenBLAS: that of the
 * best product, and the mean. On a shared machine they differ, since no job of seconds keeps up the best burst. */
#include "base/arena.h"
#include "base/process/process.h"
#include "harness/cli/blas.h"

#include <cblas.h>
#include <math.h>
#include <omp.h>

/* On two cores, as many multiplications as gpt-oss-20b has at 1024 tokens. */
enum { SIZE = 1536, TRIES = 14 };

int main(int argc, char **argv) {
    Error error;
    Arena arena = {0};
    if (!argc || !blas_prepare(argv, &error))
        return 1;
    int threads = omp_get_max_threads();
    size_t elements = (size_t)SIZE * SIZE;
    double *matrices = ARENA_NEW(&arena, double, 3 * elements * threads), best = INFINITY, total = 0;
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
        double seconds = seconds_now() - start;
        best = fmin(best, seconds);
        total += seconds;
    }
    double gigaflops = 2e-9 * (double)elements * SIZE * threads;
    printf("%.1f %.1f\n", gigaflops / best, gigaflops * TRIES / total);
    arena_free(&arena);
    return 0;
}
