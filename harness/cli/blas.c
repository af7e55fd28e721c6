#include "harness/cli/blas.h"

#include "base/names.h"
#include "base/numeric.h"
#include "ref/machine/simd.h"

#include <cblas.h>
#include <limits.h>
#include <omp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* With OMP_PROC_BIND or OMP_PLACES, OpenMP has bound this thread to one place before main. A restart and every subject
 * would inherit that. */
static void unbind_main_thread(void) {
    cpu_set_t all;
    CPU_ZERO(&all);
    for (int place = 0; place < omp_get_num_places(); place++) {
        int cpus[CPU_SETSIZE], count = omp_get_place_num_procs(place);
        if (count > CPU_SETSIZE)
            return;
        omp_get_place_proc_ids(place, cpus);
        for (int i = 0; i < count; i++)
            CPU_SET(cpus[i], &all);
    }
    if (CPU_COUNT(&all))
        sched_setaffinity(0, sizeof all, &all);
}

/* OpenBLAS and OpenMP read their settings before main, so those that the user has not made are made by starting again.
 * The marker lists them, so that they can be removed and subjects do not inherit them. */
static void restart_with_settings(char **argv) {
    static const char marker[] = "MOECHECK_OWN_SETTINGS";
    /* OpenBLAS chooses by CPU model, and gives one that it does not know a kernel for SSE3 or, at best, AVX2. */
    bool keeps_kernel = simd_level() == SIMD_PORTABLE || simd_level() == openblas_simd_level();
    const char *settings[][2] = {
        {"OMP_WAIT_POLICY", "passive"}, /* spinning threads would starve a subject on the same cores */
        {"OPENBLAS_NUM_THREADS", "1"},
        {"OPENBLAS_CORETYPE", keeps_kernel                  ? NULL
                              : simd_level() == SIMD_AVX512 ? "SkylakeX"
                                                            : "Haswell"},
    };
    char made[128] = "", program[PATH_MAX] = "";
    if (!getenv(marker) && readlink("/proc/self/exe", program, sizeof program - 1) > 0) {
        for (size_t i = 0; i < COUNT_OF(settings); i++)
            if (settings[i][1] && !getenv(settings[i][0]) && setenv(settings[i][0], settings[i][1], 1) == 0)
                snprintf(made + strlen(made), sizeof made - strlen(made), "%s ", settings[i][0]);
        if (*made && setenv(marker, made, 1) == 0)
            execv(program, argv);
    }
    const char *ours = getenv(marker);
    for (size_t i = 0; ours && i < COUNT_OF(settings); i++)
        if (strstr(ours, settings[i][0]))
            unsetenv(settings[i][0]);
    unsetenv(marker);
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

bool blas_prepare(char **argv, Error *error) {
    const char *simd = getenv("MOECHECK_SIMD");
    int level = SIMD_AVX512;
    if (simd && *simd && !names_choose(SIMD_LEVEL_NAMES, "level", simd, &level, error))
        return FAIL_WITHIN(error, "MOECHECK_SIMD");
    simd_limit((SimdLevel)level);
    unbind_main_thread();
    restart_with_settings(argv);

    enum { MOST_THREADS = 48 }; /* each has megabytes of scratch, and OpenBLAS a limit on callers */
    long threads = MIN(omp_get_max_threads(), MOST_THREADS), quota = cpu_quota();
    if (quota > 0 && !getenv("OMP_NUM_THREADS"))
        threads = MIN(threads, quota);
    if (threads > 1 && openblas_get_parallel() == OPENBLAS_SEQUENTIAL &&
        !strstr(openblas_get_config(), "USE_LOCKING")) {
        fprintf(stderr, "moecheck: this OpenBLAS may not be thread-safe, so the reference uses one thread\n");
        threads = 1;
    }
    omp_set_num_threads((int)threads);
    return true;
}
