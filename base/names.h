/* Matching what a user typed against a list of names, which ends with NULL. Letter case is ignored, and so are
 * spaces, hyphens and underscores. */
#pragma once

#include "base/error.h"

#include <stddef.h>

bool names_equal(const char *a, const char *b);
/* The index of `typed`, or -1. */
int names_find(const char *const *names, const char *typed);
/* The name that `typed` is most likely a misspelling of, or NULL. */
const char *names_suggest(const char *const *names, const char *typed);
/* Like names_find, but a miss is an error such as "unknown WHAT 'x'; did you mean 'y'? Expected one of: ...". */
bool names_choose(const char *const *names, const char *what, const char *typed, int *index, Error *error);

/* The names of a table's rows, as such a list. Each row begins with its name, and the last has none. */
enum { MOST_NAMED_ROWS = 32 };
typedef struct {
    const char *names[MOST_NAMED_ROWS + 1];
} RowNames;
RowNames names_of_rows(const void *rows, size_t row_size);
#define NAMES_OF(rows) (names_of_rows(rows, sizeof *(rows)).names)
