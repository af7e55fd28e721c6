#include "tests/support/check_main.h"

#include <ftw.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char scratch_folder[] = "/tmp/moecheck-test-XXXXXX";

static const char *path_under(const char *folder, const char *format, va_list arguments) {
    static char paths[8][PATH_MAX];
    static unsigned next;
    char *path = paths[next++ % 8];
    int length = snprintf(path, PATH_MAX, "%s/", folder);
    vsnprintf(path + length, PATH_MAX - length, format, arguments);
    return path;
}

const char *vector_path(const char *format, ...) {
    const char *folder = getenv("MOECHECK_VECTORS");
    va_list arguments;
    va_start(arguments, format);
    const char *path = path_under(folder ? folder : "../shared/vectors", format, arguments);
    va_end(arguments);
    return path;
}

const char *scratch_path(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *path = path_under(scratch_folder, format, arguments);
    va_end(arguments);
    return path;
}

const char *scratch_file(const char *name, const char *content) {
    const char *path = scratch_path("%s", name);
    FILE *file = fopen(path, "wb");
    ck_assert_ptr_nonnull(file);
    fputs(content, file);
    ck_assert_int_eq(fclose(file), 0);
    return path;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position) {
    (void)status, (void)type, (void)position;
    return remove(path);
}

int run_tests(const TTest *const *tests, bool needs_vectors) {
    if (needs_vectors && access(vector_path("models.csv"), R_OK) != 0) {
        printf("skipped: no conformance vectors at %s\n", vector_path("."));
        return TEST_SKIPPED;
    }
    if (!mkdtemp(scratch_folder)) {
        perror(scratch_folder);
        return EXIT_FAILURE;
    }
    Suite *suite = suite_create("moecheck");
    for (; *tests; tests++) { /* a group for each, so that CK_RUN_CASE can pick one */
        TCase *group = tcase_create((*tests)->name);
        tcase_set_timeout(group, 600);
        tcase_add_test(group, *tests);
        suite_add_tcase(suite, group);
    }
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    nftw(scratch_folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
