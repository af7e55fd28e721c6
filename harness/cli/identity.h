/* What tells one run or bisect from another. */
#pragma once

#include "cases/spec/spec.h"

/* Makes moecheck-runs/DATE-TIME, which git ignores, for a command that was given no --out. */
bool make_run_folder(const char **folder, Arena *arena, Error *error);
/* A digest of everything that decides which rows there are and what data they get. NULL if memory ran out. */
const char *digest_rows(const SpecList *rows, Arena *arena);
/* Likewise for a list that ends with NULL. */
const char *digest_texts(const char *const *texts, Arena *arena);
