#include "reports/known_failures.h"

#include "reports/cells.h"
#include "reports/spec_text.h"

#include <fnmatch.h>
#include <string.h>
#include <strings.h>

enum { LONGEST_PATTERN = 2048 };
enum { KERNEL, ARCH, CASE, REASON, CAUSE, LABEL };
static const CsvColumn COLUMNS[] = {
    {"kernel", "subject", true},
    {"arch", "architecture gpu", false},
    {"case", "case_pattern pattern spec", true},
    {"reason", "why comment", true},
    {"cause", NULL, false},
    {"label", NULL, false},
    {0},
};

static void copy_trimmed(char copy[LONGEST_PATTERN], const char *text, size_t length) {
    text = parse_trim(text, &length);
    snprintf(copy, LONGEST_PATTERN, "%.*s", (int)length, text);
}

/* `patterns` are shell patterns separated by |. None at all matches anything. */
static bool matches(const char *patterns, const char *text) {
    if (parse_is_blank(patterns))
        return true;
    for (;; patterns++) {
        char pattern[LONGEST_PATTERN];
        size_t length = strcspn(patterns, "|");
        copy_trimmed(pattern, patterns, length);
        if (strcasecmp(pattern, text) == 0 || fnmatch(pattern, text, FNM_CASEFOLD) == 0)
            return true;
        patterns += length;
        if (!*patterns)
            return false;
    }
}

/* Takes the next KEY=PATTERN from a list of them. */
static bool next_condition(const char **conditions, char key[LONGEST_PATTERN], char pattern[LONGEST_PATTERN]) {
    const char *item = *conditions;
    size_t length = strcspn(item, ","), key_length = strcspn(item, "=");
    if (key_length >= length)
        return false;
    copy_trimmed(key, item, key_length);
    if (strncmp(key, "opt.", 4) != 0)
        fold_case(key, strlen(key));
    copy_trimmed(pattern, item + key_length + 1, length - key_length - 1);
    *conditions += length + (item[length] == ',');
    return true;
}

static bool meets_conditions(const char *conditions, const ResultRow *row) {
    char key[LONGEST_PATTERN], pattern[LONGEST_PATTERN], value[LONGEST_PATTERN];
    while (next_condition(&conditions, key, pattern)) {
        spec_text_value(row->spec, key, value, sizeof value);
        if (!matches(pattern, strcmp(key, "model") == 0  ? row->model
                              : strcmp(key, "name") == 0 ? row->case_name
                                                         : value))
            return false;
    }
    return !*conditions;
}

static bool covers(const KnownFailure *entry, const ResultRow *row) {
    if (!matches(entry->kernel, row->kernel) || !matches(entry->arch, row->arch) || !matches(entry->label, row->label))
        return false;
    if (row->verdict == VERDICT_FAIL && entry->cause != CAUSE_NONE && entry->cause != row->cause)
        return false;
    const char *pattern = entry->case_pattern;
    if (!strchr(pattern, '='))
        return matches(pattern, row->case_name);
    return meets_conditions(pattern, row) || fnmatch(pattern, row->spec, FNM_CASEFOLD) == 0;
}

/* A blank kernel or case is refused, not taken for *: half a line must not excuse every failure. */
static bool read_entry(const CsvTable *table, size_t row, KnownFailure *entry, Error *error) {
    int cause = CAUSE_NONE;
    if (!csv_table_require(table, row, KERNEL, error) || !csv_table_require(table, row, CASE, error) ||
        !csv_table_require(table, row, REASON, error) ||
        !csv_table_choice(table, row, CAUSE, CAUSE_NAMES, &cause, error))
        return false;
    for (int column = KERNEL; column <= LABEL; column++)
        if (column != REASON && strlen(csv_table_text(table, row, column)) >= LONGEST_PATTERN)
            return CSV_FAIL(table, row, column, error, "a pattern may have at most %d characters", LONGEST_PATTERN - 1);
    *entry = (KnownFailure){.kernel = cell_text(table, row, KERNEL),
                            .arch = cell_text(table, row, ARCH),
                            .label = cell_text(table, row, LABEL),
                            .case_pattern = cell_text(table, row, CASE),
                            .reason = cell_text(table, row, REASON),
                            .cause = (Cause)cause,
                            .line = csv_table_line(table, row)};
    return true;
}

bool known_failures_load(KnownFailures *list, const char *path, Error *error) {
    *list = (KnownFailures){0};
    if (!csv_table_read(&list->table, path, &(CsvSchema){.columns = COLUMNS}, error))
        return false;
    list->entries = ARENA_NEW(&list->arena, KnownFailure, list->table.rows);
    if (!list->entries)
        return FAIL_NO_MEMORY(error);
    for (; list->count < list->table.rows; list->count++)
        if (!read_entry(&list->table, list->count, &list->entries[list->count], error))
            return false;
    return true;
}

const KnownFailure *known_failures_note(KnownFailures *list, const ResultRow *row) {
    const KnownFailure *first = NULL;
    for (size_t i = 0; i < list->count && row_is_judged(row); i++) {
        KnownFailure *entry = &list->entries[i];
        if (!covers(entry, row))
            continue;
        entry->failing += row->verdict == VERDICT_FAIL;
        entry->passing += row->verdict == VERDICT_PASS;
        first = first ? first : entry;
    }
    return first;
}

void known_failures_free(KnownFailures *list) {
    csv_table_free(&list->table);
    arena_free(&list->arena);
    *list = (KnownFailures){0};
}
