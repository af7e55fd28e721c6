#include "base/csv/csv_table_header.h"

#include "base/names.h"
#include "base/numeric.h"
#include "base/text.h"

#include <string.h>

enum { LONGEST_NAME = 128, LONGEST_HEADER = 1 << 16 };

/* Copies the next of some space-separated words. False after the last. */
static bool next_word(const char **words, char word[LONGEST_NAME]) {
    if (!*words || !**words)
        return false;
    size_t length = strcspn(*words, " ");
    *(char *)mempcpy(word, *words, MIN(length, (size_t)LONGEST_NAME - 1)) = '\0';
    *words += length + ((*words)[length] == ' ');
    return true;
}

int csv_columns_find(const CsvColumn *columns, const char *typed) {
    char alias[LONGEST_NAME];
    for (int i = 0; columns[i].name; i++) {
        if (names_equal(columns[i].name, typed))
            return i;
        for (const char *rest = columns[i].aliases; next_word(&rest, alias);)
            if (names_equal(alias, typed))
                return i;
    }
    return -1;
}

const char *csv_columns_suggest(const CsvColumn *columns, const char *typed) {
    Arena arena = {0};
    const char **names = NULL;
    size_t count = 0;
    for (const CsvColumn *column = columns; column->name; column++) {
        char word[LONGEST_NAME];
        snprintf(word, sizeof word, "%s", column->name);
        const char *rest = column->aliases;
        do {
            if ((names = arena.failed ? NULL : arena_grow(&arena, names, count, sizeof *names)))
                names[count++] = arena_strdup(&arena, word);
        } while (next_word(&rest, word));
    }
    names = arena.failed ? NULL : arena_grow(&arena, names, count, sizeof *names);
    const char *nearest = names ? names_suggest(names, typed) : NULL;
    const char *name = nearest ? columns[csv_columns_find(columns, nearest)].name : NULL;
    arena_free(&arena);
    return name;
}

const char *csv_lines_next(CsvLines *lines, size_t *length) {
    const char *line = lines->at, *stop = line;
    if (line == lines->end)
        return NULL;
    while (stop < lines->end && *stop != '\n' && *stop != '\r')
        stop++;
    *length = (size_t)(stop - line);
    stop += stop + 1 < lines->end && stop[0] == '\r' && stop[1] == '\n';
    lines->at = stop + (stop < lines->end);
    lines->number++;
    return line;
}

bool csv_line_is_comment(const char *line, size_t length) {
    while (length && *line == ' ')
        line++, length--;
    return length && *line == '#';
}

static int is_plain_space(unsigned char c) {
    return c == ' ';
}

void csv_parser_start(struct csv_parser *parser, char delimiter) {
    csv_init(parser, CSV_APPEND_NULL);
    csv_set_delim(parser, (unsigned char)delimiter);
    csv_set_blk_size(parser, 1 << 16);
    if (delimiter == '\t')
        csv_set_space_func(parser, is_plain_space);
}

/* One line, split as if it were the header. */
typedef struct {
    const CsvColumn *columns;
    char delimiter;
    const char **cells;
    int width, filled, known;
    CsvLines after;
    Arena arena;
} Candidate;

static void take_cell(void *text, size_t length, void *context) {
    Candidate *candidate = context;
    if (candidate->arena.failed || candidate->width > CSV_MAX_COLUMNS)
        return;
    const char *trimmed = parse_trim(length ? text : "", &length);
    const char *cell = arena_printf(&candidate->arena, "%.*s", (int)length, trimmed);
    candidate->cells = arena_grow(&candidate->arena, candidate->cells, (size_t)candidate->width, sizeof cell);
    if (!cell || !candidate->cells)
        return;
    candidate->cells[candidate->width++] = cell;
    candidate->filled += length > 0;
    candidate->known += length && csv_columns_find(candidate->columns, cell) >= 0;
}

static void split(Candidate *candidate, const char *line, size_t length) {
    struct csv_parser parser;
    csv_parser_start(&parser, candidate->delimiter);
    csv_parse(&parser, line, MIN(length, (size_t)LONGEST_HEADER), take_cell, NULL, candidate);
    csv_fini(&parser, take_cell, NULL, candidate);
    csv_free(&parser);
}

/* Without its #, and without the empty cells that a spreadsheet adds. */
static const char *comment_text(const char *line, size_t length, Arena *arena) {
    while (length && strchr(" #", *line))
        line++, length--;
    while (length && strchr(" ,;\t", line[length - 1]))
        length--;
    return arena_printf(arena, "%.*s", (int)length, line);
}

/* A first column may be headed "#", for row numbers. */
static bool is_comment_above_header(const char *line, size_t length) {
    return csv_line_is_comment(line, length) && !(length > 1 && line[0] == '#' && strchr(",;\t", line[1]));
}

/* The header is the first line that is mostly column names, or else the one with the most. Failing any, it is the
 * first of the widest, whose cells may be misspelt names. */
static void find_header(CsvTable *table, CsvLines lines, const CsvColumn *columns, Candidate *best) {
    size_t length = 0;
    for (const char *line; lines.number < CSV_MAX_TITLE_LINES && (line = csv_lines_next(&lines, &length));) {
        if (is_comment_above_header(line, length)) {
            if (!table->description && !best->known)
                table->description = comment_text(line, length, &table->arena);
            continue;
        }
        for (const char *delimiter = ",;\t"; *delimiter; delimiter++) {
            Candidate candidate = {.columns = columns, .delimiter = *delimiter, .after = lines};
            split(&candidate, line, length);
            table->arena.failed |= candidate.arena.failed;
            bool better = candidate.known > best->known || (!best->known && candidate.filled > best->filled);
            arena_free(better ? &best->arena : &candidate.arena);
            if (better)
                *best = candidate;
        }
        if (best->known >= 2 && 2 * best->known > best->filled)
            return;
    }
}

static bool is_annotation(const char *name) {
    static const char *const usual[] = {"date", "note", "notes", "id", "time", "link", "tag", "tags", NULL};
    return *name == '#' || names_find(usual, name) >= 0;
}

static bool check_spelling(const CsvTable *table, const CsvSchema *schema, const char *name, Error *error) {
    const CsvColumn *columns = schema->columns;
    const char *meant = is_annotation(name) ? NULL : csv_columns_suggest(columns, name);
    if (!meant || csv_table_has(table, csv_columns_find(columns, meant)) ||
        (schema->late_names && names_find(schema->late_names, meant) >= 0))
        return true;
    return FAIL(error, "unknown column '%.100s'; did you mean '%s'? To have it ignored, begin its name with #", name,
                meant);
}

static bool fail_without_header(const CsvColumn *columns, Error *error) {
    Text names = {0};
    for (int i = 0; columns[i].name && i < 8; i++)
        text_printf(&names, "%s%s", i ? ", " : "", columns[i].name);
    error_format(error, "expected a header row with column names such as %s", text_string(&names));
    text_free(&names);
    return false;
}

static bool place_columns(CsvTable *table, const CsvColumn *columns, const Candidate *header, Error *error) {
    while (columns[table->known_columns].name)
        table->known_columns++;
    table->names = ARENA_NEW(&table->arena, const char *, table->known_columns + header->width);
    table->positions = ARENA_NEW(&table->arena, int, table->known_columns + header->width);
    if (table->arena.failed)
        return FAIL_NO_MEMORY(error);
    for (; table->columns < table->known_columns; table->columns++) {
        table->names[table->columns] = columns[table->columns].name;
        table->positions[table->columns] = -1;
    }
    for (int position = 0; position < header->width; position++) {
        const char *name = header->cells[position];
        if (!*name)
            continue;
        int column = csv_columns_find(columns, name);
        if (column >= 0 && csv_table_has(table, column))
            return FAIL(error, "columns '%.100s' and '%.100s' both mean '%s'; keep one",
                        header->cells[table->positions[column]], name, columns[column].name);
        if (column < 0) {
            column = table->columns++;
            table->names[column] = arena_strdup(&table->arena, name);
        }
        table->positions[column] = position;
    }
    return !table->arena.failed || FAIL_NO_MEMORY(error);
}

static bool match_columns(CsvTable *table, const CsvSchema *schema, const Candidate *header, Error *error) {
    const CsvColumn *columns = schema->columns;
    if (header->width > CSV_MAX_COLUMNS)
        return FAIL(error, "more than %d columns", CSV_MAX_COLUMNS);
    if (!place_columns(table, columns, header, error))
        return false;
    for (int column = table->known_columns; column < table->columns; column++)
        if (!check_spelling(table, schema, table->names[column], error))
            return false;
    if (!header->known)
        return fail_without_header(columns, error);
    for (int column = 0; column < table->known_columns; column++)
        if (columns[column].required && !csv_table_has(table, column))
            return FAIL(error, "the header has no column '%s'", columns[column].name);
    return true;
}

bool csv_header_read(CsvTable *table, CsvLines *lines, const CsvSchema *schema, CsvHeader *header, Error *error) {
    Candidate best = {.after.number = 1};
    find_header(table, *lines, schema->columns, &best);
    if (!table->description)
        table->description = "";
    table->header_line = best.after.number;
    table->numbers = best.delimiter == ',' ? NUMBERS_POINT : NUMBERS_EITHER;
    *header = (CsvHeader){.delimiter = best.delimiter, .width = best.width};
    *lines = best.after;
    bool ok = match_columns(table, schema, &best, error);
    arena_free(&best.arena);
    return ok || FAIL_WITHIN(error, "%s:%d", table->path, table->header_line);
}
