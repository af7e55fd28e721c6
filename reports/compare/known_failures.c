#include "reports/compare/known_failures.h"

#include "base/numeric.h"
#include "cases/spec/sweep.h"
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

/* Further columns that narrow, besides the keys of a case. They may stand beside the columns above. */
static const CsvColumn FURTHER_COLUMNS[] = {
    {"arch", "gfx gfx_arch gpu_arch archs device gpu_model gpu_name target hardware platform card chip", false},
    {"cause", "failure failure_mode failure_type failure_kind failure_cause error_type", false},
    {"diagnosis", "fault", false},
    {"dispatch", NULL, false},
    {"recipe", NULL, false},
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

/* A single value as specs spell it, such as 2 for a spreadsheet's 2.0; anything else as it is. */
static const char *as_in_specs(SpecKey key, const char *pattern, NumberStyle numbers, Arena *arena) {
    Spec spec = spec_with_defaults(1, 1, 1, 1, 1);
    Text text = {0};
    Error not_a_value;
    char value[LONGEST_PATTERN] = "";
    spec.operation = spec_key_matters(&spec, key) ? OPERATION_MOE
                     : key == KEY_SORT_BLOCK      ? OPERATION_SORT
                                                  : OPERATION_ROUTE;
    if (!spec_key_is_text(key) && spec_key_set(&spec, key, pattern, numbers, &not_a_value)) {
        spec_format(&spec, &text);
        spec_text_value(text_string(&text), SPEC_KEY_NAMES[key].name, value, sizeof value);
    }
    text_free(&text);
    return arena_strdup(arena, *value ? value : pattern);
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
                             known < 0 ? arena_strdup(arena, pattern)
                                       : as_in_specs((SpecKey)known, pattern, NUMBERS_POINT, arena)};
    return *pattern || FAIL(error, "the key '%s' has no pattern", key);
}

/* A pattern with no = in it is about the case's name. */
static bool read_case_pattern(const char *item, Condition **next, Arena *arena, Error *error) {
    if (!strchr(item, '=')) {
        *(*next)++ = (Condition){"name", item};
        return true;
    }
    for (size_t length; *item; item += length + (item[length] == ',')) {
        length = strcspn(item, ",");
        if (!read_condition(item, length, (*next)++, arena, error))
            return false;
    }
    return true;
}

/* The key that a column outside the schema narrows by, or NULL if it is a note. */
static const char *further_key(const char *column, Arena *arena) {
    int own = csv_columns_find(FURTHER_COLUMNS, column), key = csv_columns_find(SPEC_KEY_NAMES, column);
    if (own >= 0)
        return FURTHER_COLUMNS[own].name;
    if (sweep_option_key(column)) {
        char *option = arena_printf(arena, "opt.%s", sweep_option_key(column));
        fold_case(option, option ? strlen(option) : 0);
        return option;
    }
    return key >= 0 && key != KEY_EXPECT ? SPEC_KEY_NAMES[key].name : NULL;
}

static bool read_cause(const CsvTable *table, size_t row, int column, KnownFailure *entry, Error *error) {
    int cause = (int)entry->cause;
    if (!csv_table_choice(table, row, column, CAUSE_NAMES, &cause, error))
        return false;
    if (entry->cause && entry->cause != (Cause)cause)
        return CSV_FAIL(table, row, column, error, "another column gives the cause %s", CAUSE_NAMES[entry->cause]);
    entry->cause = (Cause)cause;
    return true;
}

static bool read_column(const CsvTable *table, size_t row, int column, KnownFailure *entry, Condition **next,
                        Arena *arena, Error *error) {
    const char *text = cell_text(table, row, column);
    const char *key = column < table->known_columns ? table->names[column] : further_key(table->names[column], arena);
    if (!key || column == REASON || parse_is_blank(text))
        return true;
    if (strlen(text) >= LONGEST_PATTERN)
        return CSV_FAIL(table, row, column, error, "a pattern may have at most %d characters", LONGEST_PATTERN - 1);
    if (column == CASE)
        return read_case_pattern(text, next, arena, error) || CSV_FAIL_WITHIN(table, row, CASE, error);
    if (strcmp(key, "cause") == 0)
        return read_cause(table, row, column, entry, error);
    int of_case = csv_columns_find(SPEC_KEY_NAMES, key);
    if (!spec_value_is_remark(of_case, text))
        *(*next)++ = (Condition){key, of_case < 0 ? text : as_in_specs((SpecKey)of_case, text, table->numbers, arena)};
    return true;
}

static bool meets(const Condition *condition, const ResultRow *row) {
    /* A row that passes has no diagnosis, and is still one that the entry was about. */
    const char *diagnosis = row->verdict == VERDICT_FAIL ? row->diagnosis : condition->pattern;
    const KeyValue columns[] = {{"kernel", row->kernel},     {"arch", row->arch},    {"label", row->label},
                                {"name", row->case_name},    {"model", row->model},  {"diagnosis", diagnosis},
                                {"dispatch", row->dispatch}, {"recipe", row->recipe}};
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        if (strcmp(condition->key, columns[i].key) == 0)
            return matches(condition->pattern, columns[i].value);
    char value[LONGEST_PATTERN];
    spec_text_value(row->spec, condition->key, value, sizeof value);
    /* A spec leaves out these keys where they have their default. */
    const char *unsaid = !strcmp(condition->key, "op") ? "moe" : !strcmp(condition->key, "dtype") ? "bf16" : "";
    return matches(condition->pattern, *value ? value : unsaid);
}

static bool covers(const KnownFailure *entry, const ResultRow *row) {
    if (row->verdict == VERDICT_FAIL && entry->cause != CAUSE_NONE && !row_has_cause(row, entry->cause))
        return false;
    for (const Condition *condition = entry->conditions; condition->key; condition++)
        if (!meets(condition, row))
            return false;
    return true;
}

/* A blank kernel or case is refused, not taken for *: half a line must not excuse every failure. */
static bool read_entry(const CsvTable *table, size_t row, KnownFailure *entry, Arena *arena, Error *error) {
    if (!csv_table_require(table, row, KERNEL, error) || !csv_table_require(table, row, CASE, error) ||
        !csv_table_require(table, row, REASON, error))
        return false;
    *entry = (KnownFailure){.kernel = cell_text(table, row, KERNEL),
                            .arch = cell_text(table, row, ARCH),
                            .case_pattern = cell_text(table, row, CASE),
                            .reason = cell_text(table, row, REASON),
                            .line = csv_table_line(table, row)};
    Condition *next = entry->conditions =
        ARENA_NEW(arena, Condition, strlen(entry->case_pattern) / 2 + 2 + (size_t)table->columns);
    for (int column = 0; next && column < table->columns; column++)
        if (!read_column(table, row, column, entry, &next, arena, error))
            return false;
    return !arena->failed || FAIL_NO_MEMORY(error);
}

static const char *list_notes(const CsvTable *table, Arena *arena) {
    const char *notes = "";
    for (int column = table->known_columns; notes && column < table->columns; column++)
        if (*table->names[column] != '#' && !further_key(table->names[column], arena))
            notes = arena_printf(arena, "%s%s%s", notes, *notes ? ", " : "", table->names[column]);
    return notes;
}

bool known_failures_load(KnownFailures *list, const char *path, Error *error) {
    *list = (KnownFailures){0};
    if (!csv_table_read(&list->table, path, &(CsvSchema){.columns = COLUMNS}, error))
        return false;
    list->entries = ARENA_NEW(&list->arena, KnownFailure, list->table.rows);
    list->notes = list_notes(&list->table, &list->arena);
    if (list->arena.failed)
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
