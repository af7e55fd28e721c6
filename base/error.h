/* A function that can fail returns false (or NULL) and leaves one sentence for the user in its Error. */
#pragma once

#include <stdbool.h>

#define PRINTF_LIKE(format_index, first_argument) __attribute__((format(printf, format_index, first_argument)))

typedef struct {
    char message[1024];
} Error;

void error_format(Error *error, const char *format, ...) PRINTF_LIKE(2, 3);
/* Puts "CONTEXT: " before the message. */
void error_add_context(Error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* Both are false, so that a failure is `return FAIL(error, ...)`. As macros they let analysers see that. */
#define FAIL(error, ...) (error_format(error, __VA_ARGS__), false)
#define FAIL_WITHIN(error, ...) (error_add_context(error, __VA_ARGS__), false)
#define FAIL_NO_MEMORY(error) FAIL(error, "out of memory")
