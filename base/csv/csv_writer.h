/* Writes CSV that a spreadsheet shows as data. Text that would be read as a formula gets an apostrophe before it,
 * which csv_unescape removes again.
 *
 * Cells gather in memory. The first flush replaces the file in one step, and later ones append whole rows or nothing.
 * Every failure, lack of memory included, is reported by a flush. */
#pragma once

#include "base/csv/csv_table.h"
#include "base/text.h"

#include <stdint.h>

typedef struct {
    Text path, pending;
    int descriptor;
    bool created, within_row;
} CsvWriter;

/* Touches no file yet. `columns` is the header, and ends with NULL. */
void csv_writer_init(CsvWriter *writer, const char *path, const char *const *columns);
/* For a file that csv_table will read back with the same columns. */
void csv_writer_init_schema(CsvWriter *writer, const char *path, const CsvColumn *columns);
void csv_put_text(CsvWriter *writer, const char *text);
void csv_put_integer(CsvWriter *writer, int64_t value);
/* With `digits` significant digits, or as many as it takes to read back exactly if that is 0. NaN leaves the cell
 * empty. */
void csv_put_number(CsvWriter *writer, double value, int digits);
void csv_end_row(CsvWriter *writer);

bool csv_writer_flush(CsvWriter *writer, Error *error);
/* Flushes, waits for the disk, and frees. */
bool csv_writer_finish(CsvWriter *writer, Error *error);
/* Drops what was not flushed. Safe on {0} and after csv_writer_finish. */
void csv_writer_free(CsvWriter *writer);

/* The text that csv_put_text was given, from the cell that it wrote. Points into `cell`. */
const char *csv_unescape(const char *cell);
