#include "base/csv/csv_table.h"

#include "base/csv/csv_table_header.h"
#include "base/files.h"
#include "base/names.h"
#include "base/text.h"

#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>

struct CsvRow {
    uint32_t first_cell, width;
    int line;
};

typedef struct {
    CsvTable *table;
    const CsvSchema *schema;
    CsvHeader header;
    struct CsvRow row; /* being read */
    uint32_t text_used, row_text_start;
    uint32_t filled, last_filled; /* how many of its cells are not blank, and the last of them, from 1 */
    bool row_ended;
} Reader;

static void take_cell(void *text, size_t length, void *context) {
    Reader *reader = context;
    char *copy = reader->table->cell_text + reader->text_used;
    if (length)
        memcpy(copy, text, length);
    copy[length] = '\0';
    reader->table->cell_offsets[reader->row.first_cell + reader->row.width++] = reader->text_used;
    reader->text_used += (uint32_t)length + 1;
    parse_trim(copy, &length);
    if (length) {
        reader->filled++;
        reader->last_filled = reader->row.width;
    }
}

static void end_row(int terminator, void *context) {
    (void)terminator;
    ((Reader *)context)->row_ended = true;
}

/* Joining files with `cat` repeats the header. */
static bool repeats_header(const Reader *reader) {
    const CsvTable *table = reader->table;
    for (int column = 0; column < table->known_columns; column++)
        if (csv_table_has(table, column)) {
            const char *text = csv_table_text(table, table->rows, column);
            if (!*text || (*text >= '0' && *text <= '9') || csv_columns_find(reader->schema->columns, text) != column)
                return false;
        }
    return true;
}

/* Keeps or drops the row just read, and gets ready for the next. */
static bool finish_row(Reader *reader, bool is_last, Error *error) {
    CsvTable *table = reader->table;
    uint32_t width = (uint32_t)reader->header.width;
    table->row_index[table->rows] = reader->row;
    bool whole_rows = reader->schema->whole_rows, is_short = reader->row.width < width;
    bool comment = reader->filled && table->cell_text[reader->row_text_start] == '#' &&
                   (reader->filled == 1 || (whole_rows && is_short));
    bool keep = reader->filled && !comment && !repeats_header(reader);
    if (keep && whole_rows && is_short && is_last && !table->ends_with_newline) {
        table->torn = true;
        keep = false;
    }
    if (keep && whole_rows && is_short)
        return CSV_FAIL(table, table->rows, -1, error, "%u cells, but the header has %u", reader->row.width, width);
    if (keep && reader->last_filled > width)
        return CSV_FAIL(table, table->rows, -1, error,
                        "%u cells, but the header has %u; put quotes around a value that contains '%c'",
                        reader->last_filled, width, reader->header.delimiter);
    table->rows += keep;
    reader->row = (struct CsvRow){.first_cell = reader->row.first_cell + (keep ? reader->row.width : 0)};
    reader->row_text_start = reader->text_used = keep ? reader->text_used : reader->row_text_start;
    reader->filled = reader->last_filled = 0;
    reader->row_ended = false;
    return true;
}

static bool is_skipped(const Reader *reader, const char *line, size_t length) {
    if (csv_line_is_comment(line, length))
        return !reader->schema->whole_rows || length == 1 || line[1] == ' ' || line[1] == '#';
    parse_trim(line, &length);
    return !length;
}

/* libcsv gets one line at a time, so that every row knows its line and comments may hold anything. */
static bool read_rows(Reader *reader, struct csv_parser *parser, CsvLines *lines, Error *error) {
    CsvTable *table = reader->table;
    size_t length = 0;
    for (const char *line; (line = csv_lines_next(lines, &length));) {
        bool continued = reader->row.line != 0, is_last = lines->at == lines->end;
        if (!continued && is_skipped(reader, line, length))
            continue;
        if (!continued)
            reader->row.line = lines->number;
        /* Stray quotes are forgiven within a line. Across lines they would swallow rows. */
        csv_set_opts(parser, CSV_APPEND_NULL | (continued ? CSV_STRICT : 0));
        size_t count = (size_t)(lines->at - line);
        if (csv_parse(parser, line, count, take_cell, end_row, reader) != count)
            break;
        if (count == length)
            csv_parse(parser, "\n", 1, take_cell, end_row, reader);
        if (reader->row_ended && !finish_row(reader, is_last, error))
            return false;
    }
    if (csv_error(parser) > CSV_EPARSE)
        return FAIL_NO_MEMORY(error);
    if (reader->row.line && reader->schema->whole_rows && !csv_error(parser))
        table->torn = true;
    else if (reader->row.line)
        return FAIL(error, "%s:%d: a quote opens here and is not closed", table->path, reader->row.line);
    return true;
}

static bool allocate_cells(CsvTable *table, const CsvLines *lines, char delimiter) {
    size_t line_ends = 1, delimiters = 0;
    for (const char *at = lines->at; at < lines->end; at++) {
        line_ends += *at == '\n' || *at == '\r';
        delimiters += *at == delimiter;
    }
    table->row_index = ARENA_NEW(&table->arena, struct CsvRow, line_ends);
    table->cell_offsets = ARENA_NEW(&table->arena, uint32_t, line_ends + delimiters);
    table->cell_text = ARENA_NEW(&table->arena, char, (size_t)(lines->end - lines->at) + 1);
    return !table->arena.failed;
}

static bool parse_utf8(CsvTable *table, const char *bytes, size_t count, const CsvSchema *schema, Error *error) {
    if (memchr(bytes, '\0', count))
        return FAIL(error, "%s: not a text file; save it as CSV", table->path);
    table->ends_with_newline = count && (bytes[count - 1] == '\n' || bytes[count - 1] == '\r');
    CsvLines lines = {.at = bytes + (count >= 3 && !memcmp(bytes, "\xEF\xBB\xBF", 3) ? 3 : 0), .end = bytes + count};
    Reader reader = {.table = table, .schema = schema};
    if (!csv_header_read(table, &lines, schema, &reader.header, error))
        return false;
    if (!allocate_cells(table, &lines, reader.header.delimiter))
        return FAIL(error, "%s: out of memory", table->path);
    struct csv_parser parser;
    csv_parser_start(&parser, reader.header.delimiter);
    bool ok = read_rows(&reader, &parser, &lines, error);
    csv_free(&parser);
    return ok;
}

/* What Excel calls Unicode text, and what PowerShell's > writes. */
static bool parse_utf16(CsvTable *table, const char *bytes, size_t count, const CsvSchema *schema, Error *error) {
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return FAIL(error, "%s: cannot convert UTF-16 here; save it as UTF-8", table->path);
    size_t room = 2 * count;
    char *utf8 = malloc(room), *from = (char *)bytes, *to = utf8;
    bool ok = utf8 && iconv(converter, &from, &count, &to, &room) != (size_t)-1;
    ok = ok ? parse_utf8(table, utf8, (size_t)(to - utf8), schema, error)
            : FAIL(error, "%s: cannot read it as UTF-16: %s", table->path, strerror(errno));
    free(utf8);
    iconv_close(converter);
    return ok;
}

bool csv_table_parse(CsvTable *table, const char *path, const char *bytes, size_t count, const CsvSchema *schema,
                     Error *error) {
    *table = (CsvTable){0};
    if (!(table->path = arena_strdup(&table->arena, path)))
        return FAIL_NO_MEMORY(error);
    if (count > CSV_MAX_BYTES)
        return FAIL(error, "%s: larger than the limit of %d MiB", path, CSV_MAX_BYTES >> 20);
    bool utf16 = count >= 2 && (!memcmp(bytes, "\xFF\xFE", 2) || !memcmp(bytes, "\xFE\xFF", 2));
    return (utf16 ? parse_utf16 : parse_utf8)(table, bytes, count, schema, error);
}

bool csv_table_read(CsvTable *table, const char *path, const CsvSchema *schema, Error *error) {
    *table = (CsvTable){0};
    Text content = {0};
    bool ok = file_read(path, CSV_MAX_BYTES, &content, error) &&
              csv_table_parse(table, path, text_string(&content), content.length, schema, error);
    text_free(&content);
    return ok;
}

void csv_table_free(CsvTable *table) {
    arena_free(&table->arena);
    *table = (CsvTable){0};
}

bool csv_table_has(const CsvTable *table, int column) {
    return table->positions[column] >= 0;
}

const char *csv_table_text(const CsvTable *table, size_t row, int column) {
    const struct CsvRow *cells = &table->row_index[row];
    int position = table->positions[column];
    if (position < 0 || (uint32_t)position >= cells->width)
        return "";
    return table->cell_text + table->cell_offsets[cells->first_cell + (uint32_t)position];
}

int csv_table_line(const CsvTable *table, size_t row) {
    return table->row_index[row].line;
}

void csv_table_locate(const CsvTable *table, size_t row, int column, Error *error) {
    if (column >= 0)
        error_add_context(error, "column '%.100s'", table->names[column]);
    error_add_context(error, "%s:%d", table->path, csv_table_line(table, row));
}

bool csv_table_whole(const CsvTable *table, size_t row, int column, int64_t least, int64_t most, int64_t *value,
                     Error *error) {
    const char *text = csv_table_text(table, row, column);
    return parse_is_blank(text) || parse_whole(text, table->numbers, least, most, value, error) ||
           CSV_FAIL_WITHIN(table, row, column, error);
}

bool csv_table_int(const CsvTable *table, size_t row, int column, int least, int most, int *value, Error *error) {
    const char *text = csv_table_text(table, row, column);
    return parse_is_blank(text) || parse_int(text, table->numbers, least, most, value, error) ||
           CSV_FAIL_WITHIN(table, row, column, error);
}

bool csv_table_bool(const CsvTable *table, size_t row, int column, bool *value, Error *error) {
    const char *text = csv_table_text(table, row, column);
    return parse_is_blank(text) || parse_bool(text, value, error) || CSV_FAIL_WITHIN(table, row, column, error);
}

bool csv_table_choice(const CsvTable *table, size_t row, int column, const char *const *names, int *value,
                      Error *error) {
    const char *text = csv_table_text(table, row, column);
    size_t length = strlen(text);
    text = parse_trim(text, &length);
    char word[256];
    snprintf(word, sizeof word, "%.*s", (int)length, text);
    return !length || names_choose(names, "value", word, value, error) || CSV_FAIL_WITHIN(table, row, column, error);
}

bool csv_table_require(const CsvTable *table, size_t row, int column, Error *error) {
    return !parse_is_blank(csv_table_text(table, row, column)) ||
           CSV_FAIL(table, row, column, error, "expected a value, but the cell is empty");
}
