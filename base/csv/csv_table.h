/* The one reader of CSV files, for tables as people and spreadsheets save them: UTF-8 or UTF-16 with or without a
 * byte-order mark; any line ends; commas, semicolons or tabs; a title above the header; blank rows and rows that begin
 * with #; columns in any order, letter case and spacing; extra columns; rows that stop short.
 *
 * A column is addressed by its index in the schema, wherever the file has it. A cell's text is exact, except that
 * spaces around an unquoted one are dropped. It lives until csv_table_free. Errors give file, line and column. */
#pragma once

#include "base/arena.h"
#include "base/parse.h"

enum { CSV_MAX_BYTES = 1 << 30, CSV_MAX_COLUMNS = 1024, CSV_MAX_TITLE_LINES = 200 };

typedef struct {
    const char *name;
    const char *aliases; /* other names, separated by spaces; may be NULL */
    bool required;       /* the header must have it */
} CsvColumn;

/* The index of the column that `typed` names, or -1. The list ends with {0}. */
int csv_columns_find(const CsvColumn *columns, const char *typed);
/* The name of the column that `typed` is most likely a misspelling of, or NULL. */
const char *csv_columns_suggest(const CsvColumn *columns, const char *typed);

typedef struct {
    const CsvColumn *columns; /* ends with {0} */
    /* For files that moecheck wrote, where no row may be lost unseen: a short row is an error, a full row that begins
     * with # is data, and an unfinished last row is left out and reported as `torn`. */
    bool whole_rows;
    /* Optional: columns that are newer than some files, where a name like theirs is therefore no misspelling. */
    const char *const *late_names;
} CsvSchema;

typedef struct {
    const char *path;
    const char *description; /* the first comment above the header, without its #; "" if none */
    size_t rows;
    /* The schema's columns, then the file's other named ones. One that looks like a misspelling of a column that is
     * absent is an error instead. */
    int known_columns, columns;
    const char **names;
    int header_line;
    NumberStyle numbers;
    bool torn, ends_with_newline;

    int *positions; /* of each column in the file, or -1 */
    struct CsvRow *row_index;
    uint32_t *cell_offsets;
    char *cell_text;
    Arena arena;
} CsvTable;

/* Call csv_table_free after either, whatever they return. `path` may be a pipe. */
bool csv_table_read(CsvTable *table, const char *path, const CsvSchema *schema, Error *error);
bool csv_table_parse(CsvTable *table, const char *path, const char *bytes, size_t count, const CsvSchema *schema,
                     Error *error);
void csv_table_free(CsvTable *table);

/* Valid once `columns` is above 0, even if reading went on to fail. */
bool csv_table_has(const CsvTable *table, int column);
/* "" if the file lacks the column or the row stops short of it. */
const char *csv_table_text(const CsvTable *table, size_t row, int column);
int csv_table_line(const CsvTable *table, size_t row);

/* A blank cell leaves *value as it was. */
bool csv_table_whole(const CsvTable *table, size_t row, int column, int64_t least, int64_t most, int64_t *value,
                     Error *error);
bool csv_table_int(const CsvTable *table, size_t row, int column, int least, int most, int *value, Error *error);
bool csv_table_bool(const CsvTable *table, size_t row, int column, bool *value, Error *error);
/* The index in `names`, which ends with NULL. */
bool csv_table_choice(const CsvTable *table, size_t row, int column, const char *const *names, int *value,
                      Error *error);
/* An error if the cell is blank. */
bool csv_table_require(const CsvTable *table, size_t row, int column, Error *error);

/* Puts "FILE:LINE: column 'NAME': " before the error, without the column if that is -1. */
void csv_table_locate(const CsvTable *table, size_t row, int column, Error *error);
#define CSV_FAIL_WITHIN(table, row, column, error) (csv_table_locate(table, row, column, error), false)
#define CSV_FAIL(table, row, column, error, ...)                                                                       \
    (error_format(error, __VA_ARGS__), CSV_FAIL_WITHIN(table, row, column, error))
