/* What every Check program shares. A program ends with TEST_MAIN(test, ...). */
#pragma once

#include "base/error.h"

#include <check.h>
#include <stddef.h>

enum { TEST_SKIPPED = 77 };

/* Fails the test with the message in the local `Error error` if `call` returns false. */
#define ASSERT_OK(call) ck_assert_msg((call), "%s: %s", #call, error.message)
#define ASSERT_CONTAINS(text, part) ck_assert_msg(strstr((text), (part)), "'%s' does not contain '%s'", (text), (part))

int run_tests(const TTest *const *tests, bool needs_vectors);
#define TEST_MAIN(...)                                                                                                 \
    int main(void) {                                                                                                   \
        return run_tests((const TTest *[]){__VA_ARGS__, NULL}, false);                                                 \
    }
/* For tests that read the conformance vectors: reports a skip where they are absent. */
#define CONFORMANCE_MAIN(...)                                                                                          \
    int main(void) {                                                                                                   \
        return run_tests((const TTest *[]){__VA_ARGS__, NULL}, true);                                                  \
    }

/* Paths under the conformance vectors, and under a folder that is removed afterwards. Each is valid for 8 calls. */
const char *vector_path(const char *format, ...) PRINTF_LIKE(1, 2);
const char *scratch_path(const char *format, ...) PRINTF_LIKE(1, 2);
/* Writes `content` to a scratch file and returns its path. */
const char *scratch_file(const char *name, const char *content);
