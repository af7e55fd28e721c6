/* Private to csv_table: finds the header among a file's first lines and matches its cells to a schema. */
#pragma once

#include "base/csv/csv_table.h"

#include <csv.h>

typedef struct {
    const char *at, *end;
    int number; /* of the line last taken */
} CsvLines;

/* Takes a line, which ends with LF, CR or CRLF. `*length` leaves that end out. NULL after the last. */
const char *csv_lines_next(CsvLines *lines, size_t *length);
bool csv_line_is_comment(const char *line, size_t length);
void csv_parser_start(struct csv_parser *parser, char delimiter);

typedef struct {
    char delimiter;
    int width;
} CsvHeader;

/* Fills the table's description of its columns and leaves `lines` after the header. */
bool csv_header_read(CsvTable *table, CsvLines *lines, const CsvSchema *schema, CsvHeader *header, Error *error);
