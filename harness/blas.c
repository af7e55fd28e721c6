#include "harness/blas.h"

#include "base/names.h"
#include "base/numeric.h"
#include "ref/simd.h"

#include <cblas.h>
#include <limits.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Only some builds of OpenBLAS have these. */
void gotoblas_dynamic_init(void) __attribute__((weak));
void gotoblas_dynamic_quit(void) __attribute__((weak));
int blas_thread_shutdown_(void) __attribute__((weak));

const char *blas_kernel_name(void) {
    return openblas_get_corename();
}

/* OpenBLAS chooses by CPU model, and gives one that it does not know a kernel for SSE3 or, at best, AVX2. */
static bool kernel_suits_cpu(void) {
    static const char *const avx512[] = {"SkylakeX", "Cooperlake", "SapphireRapids", NULL};
    static const char *const avx2[] = {"Haswell", "Zen", "Excavator", NULL};
    return names_find(simd_level() == SIMD_AVX512 ? avx512 : avx2, blas_kernel_name()) >= 0;
}

static void choose_vector_kernel(void) {
    if (simd_level() == SIMD_PORTABLE || !gotoblas_dynamic_init || !gotoblas_dynamic_quit ||
        getenv("OPENBLAS_CORETYPE") || kernel_suits_cpu())
        return;
    setenv("OPENBLAS_CORETYPE", simd_level() == SIMD_AVX512 ? "SkylakeX" : "Haswell", 1);
    gotoblas_dynamic_quit();
    gotoblas_dynamic_init();
    unsetenv("OPENBLAS_CORETYPE"); /* subjects must not inherit it */
}

/* The file's first two numbers; 0 for one that is missing or "max". */
static void read_numbers(const char *path, long *first, long *second) {
    char line[64] = "", *rest = line;
    FILE *file = fopen(path, "r");
    if (file) {
        if (!fgets(line, sizeof line, file))
            line[0] = '\0';
        fclose(file);
    }
    *first = strtol(line, &rest, 10);
    *second = strtol(rest, NULL, 10);
}

/* The CPUs that the container's quota amounts to, or 0. */
static long cpu_quota(void) {
    long quota = 0, period = 0, unused = 0;
    read_numbers("/sys/fs/cgroup/cpu.max", &quota, &period);
    if (quota <= 0) {
        read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", &quota, &unused);
        read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_period_us", &period, &unused);
    }
    return quota > 0 && period > 0 ? CEIL_DIV(quota, period) : 0;
}

void blas_restart_with_passive_threads(char **argv) {
    static const char marker[] = "MOECHECK_RESTARTED";
    char program[PATH_MAX] = "";
    if (!getenv("OMP_WAIT_POLICY") && readlink("/proc/self/exe", program, sizeof program - 1) > 0) {
        setenv("OMP_WAIT_POLICY", "passive", 1);
        setenv(marker, "1", 1);
        execv(program, argv);
    }
    if (getenv(marker)) {
        unsetenv("OMP_WAIT_POLICY");
        unsetenv(marker);
    }
}

bool blas_prepare(Error *error) {
    enum { MOST_THREADS = 48 }; /* each has megabytes of scratch, and OpenBLAS a limit on callers */
    long threads = MIN(omp_get_max_threads(), MOST_THREADS), quota = cpu_quota();
    if (quota > 0 && !getenv("OMP_NUM_THREADS"))
        threads = MIN(threads, quota);
    openblas_set_num_threads(1);
    if (blas_thread_shutdown_) /* its idle threads spin for a while */
        blas_thread_shutdown_();
    omp_set_num_threads((int)threads);

    const char *simd = getenv("MOECHECK_SIMD");
    int level = SIMD_AVX512;
    if (simd && *simd && !names_choose(SIMD_LEVEL_NAMES, "level", simd, &level, error))
        return FAIL_WITHIN(error, "MOECHECK_SIMD");
    simd_limit((SimdLevel)level);
    choose_vector_kernel();
    return true;
}
