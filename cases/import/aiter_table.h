/* Reads aiter's tuned and untuned fmoe CSV files as aiter does: rows tagged flydsl_fallback are dropped, and of rows
 * with one key the first counts. A row with a format that moecheck lacks becomes a case with `unsupported` set. */
#pragma once

#include "base/csv/csv_table.h"
#include "cases/spec/spec.h"

extern const CsvSchema AITER_SCHEMA;

/* Whether a table that was parsed with that schema, successfully or not, has aiter's header. */
bool aiter_table_recognise(const CsvTable *table);
/* With `before`, only rows that were added, changed or removed. New timings alone are no change. */
bool aiter_table_add(SpecList *list, const CsvTable *table, const CsvTable *before, uint64_t seed, Error *error);
