#include "reports/compare/known_failures.h"

#include "cases/spec/spec_keys.h"
#include "reports/store/cells.h"
#include "reports/store/spec_text.h"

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

/* Turns KEY=PATTERN into a condition on the key as specs spell it. */
static bool read_condition(const char *item, size_t length, Condition *condition, Arena *arena, Error *error) {
    char key[LONGEST_PATTERN], pattern[LONGEST_PATTERN];
    size_t key_length = strcspn(item, "=");
    if (key_length >= length)
        return FAIL(error, "expected KEY=PATTERN, not '%.*s'", (int)length, item);
    copy_trimmed(key, item, key_length);
    copy_trimmed(pattern, item + key_length + 1, length - key_length - 1);
    int known = csv_columns_find(SPEC_KEY_NAMES, key);
    if (known < 0 && strncasecmp(key, "opt.", 4) != 0) {
        const char *nearest = csv_columns_suggest(SPEC_KEY_NAMES, key);
        return nearest ? FAIL(error, "unknown key '%s'; did you mean '%s'?", key, nearest)
                       : FAIL(error, "unknown key '%s'; expected a key of a case, such as intermediate", key);
    }
    *condition = (Condition){known < 0 ? arena_printf(arena, "opt.%s", key + 4) : SPEC_KEY_NAMES[known].name,
                             arena_strdup(arena, pattern)};
    return *pattern || FAIL(error, "the key '%s' has no pattern", key);
}

/* A pattern with no = in it is about the case's name. */
static bool read_conditions(KnownFailure *entry, Arena *arena, Error *error) {
    const char *item = entry->case_pattern;
    Condition *conditions = ARENA_NEW(arena, Condition, strlen(item) / 2 + 2);
    if (!conditions)
        return FAIL_NO_MEMORY(error);
    entry->conditions = conditions;
    if (!strchr(item, '=')) {
        *conditions = (Condition){"name", item};
        return true;
    }
    for (size_t length; *item; item += length + (item[length] == ',')) {
        length = strcspn(item, ",");
        if (!read_condition(item, length, conditions++, arena, error))
            return false;
    }
    return !arena->failed || FAIL_NO_MEMORY(error);
}

static bool meets(const Condition *condition, const ResultRow *row) {
    if (strcmp(condition->key, "name") == 0)
        return matches(condition->pattern, row->case_name);
    if (strcmp(condition->key, "model") == 0)
        return matches(condition->pattern, row->model);
    char value[LONGEST_PATTERN];
    spec_text_value(row->spec, condition->key, value, sizeof value);
    return matches(condition->pattern, value);
}

static bool covers(const KnownFailure *entry, const ResultRow *row) {
    if (!matches(entry->kernel, row->kernel) || !matches(entry->arch, row->arch) || !matches(entry->label, row->label))
        return false;
    if (row->verdict == VERDICT_FAIL && entry->cause != CAUSE_NONE && entry->cause != row->cause)
        return false;
    for (const Condition *condition = entry->conditions; condition->key; condition++)
        if (!meets(condition, row))
            return false;
    return true;
}

/* A blank kernel or case is refused, not taken for *: half a line must not excuse every failure. */
static bool read_entry(const CsvTable *table, size_t row, KnownFailure *entry, Arena *arena, Error *error) {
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
    return read_conditions(entry, arena, error) || CSV_FAIL_WITHIN(table, row, CASE, error);
}

bool known_failures_load(KnownFailures *list, const char *path, Error *error) {
    *list = (KnownFailures){0};
    if (!csv_table_read(&list->table, path, &(CsvSchema){.columns = COLUMNS}, error))
        return false;
    list->entries = ARENA_NEW(&list->arena, KnownFailure, list->table.rows);
    if (!list->entries)
        return FAIL_NO_MEMORY(error);
    for (; list->count < list->table.rows; list->count++)
        if (!read_entry(&list->table, list->count, &list->entries[list->count], &list->arena, error))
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
