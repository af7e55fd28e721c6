/* Reads cases from a CSV file: one with a case's keys as columns, or one of aiter's fmoe tuning tables. Columns that
 * are ignored, and rows that can never apply, are mentioned in the list's `notes`. */
#pragma once

#include "cases/spec/spec.h"

enum { CASE_FILE_MAX_BYTES = 64 << 20 };

/* With `changed_from`, an earlier version of the file, only what differs is appended, which may be nothing. */
bool case_file_read(SpecList *list, const char *path, const char *changed_from, uint64_t default_seed, Error *error);
