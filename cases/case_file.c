#include "cases/case_file.h"

#include "base/files.h"
#include "base/names.h"
#include "base/numeric.h"
#include "cases/import/aiter_table.h"
#include "cases/spec/sweep.h"

#include <jansson.h>
#include <string.h>

typedef struct {
    CsvTable table;
    bool is_aiter;
} CaseFile;

static bool parse_table(CaseFile *file, const char *path, const char *bytes, size_t count, Error *error) {
    bool ok = csv_table_parse(&file->table, path, bytes, count, &AITER_SCHEMA, error);
    if ((file->is_aiter = aiter_table_recognise(&file->table)))
        return ok;
    csv_table_free(&file->table);
    static const char *const late_keys[] = {
        "dtype",       "smooth",       "gate_cap",      "up_cap",      "nan_rows_zeroed", "op", "scoring",
        "renormalize", "routed_scale", "expert_groups", "kept_groups", "sort_block",      NULL};
    return csv_table_parse(&file->table, path, bytes, count, &(CsvSchema){SPEC_KEY_NAMES, .late_names = late_keys},
                           error);
}

static bool read_table(CaseFile *file, const char *path, Error *error) {
    Text content = {0};
    bool ok = file_read(path, CASE_FILE_MAX_BYTES, &content, error) &&
              parse_table(file, path, text_string(&content), content.length, error);
    text_free(&content);
    return ok;
}

/* An option is text to moecheck, so undo what a spreadsheet does to 16 and to 1. */
static const char *plain_option(const char *cell, Arena *arena) {
    size_t digits = strspn(cell, "0123456789");
    if (digits && (!strcmp(cell + digits, ".0") || !strcmp(cell + digits, ",0")))
        return arena_printf(arena, "%.*s", (int)digits, cell);
    return !strcmp(cell, "TRUE") ? "1" : !strcmp(cell, "FALSE") ? "0" : cell;
}

static bool set_cell(Sweep *sweep, const CsvTable *table, size_t row, int column, Error *error) {
    const char *cell = csv_table_text(table, row, column), *option = sweep_option_key(table->names[column]);
    if (parse_is_blank(cell) || (column >= KEY_COUNT && !option))
        return true;
    if (spec_value_is_remark(column, cell)) {
        spec_list_note(sweep->list, "%s:%d: %s '%.100s' is %s, and is ignored", table->path, csv_table_line(table, row),
                       SPEC_KEY_NAMES[column].name, cell,
                       column == KEY_DTYPE ? "neither bf16 nor fp16" : "none of moecheck's operations");
        return true;
    }
    if (!option)
        return sweep_set(sweep, column, cell, error);
    cell = plain_option(cell, &sweep->list->arena);
    return cell ? sweep_set_option(sweep, option, cell, error) : FAIL_NO_MEMORY(error);
}

/* Summed sizes would make a valid case, and a large one. */
static bool is_total(const CsvTable *table, size_t row) {
    static const char *const labels[] = {"total", "totals", "grand total", "sum", NULL};
    return row > 0 && row + 1 == table->rows && names_find(labels, csv_table_text(table, row, KEY_NAME)) >= 0;
}

/* What `weights` may name in place of formats. Each pair is a sweep of weights and one of activations. */
typedef struct {
    const char *name, *pairs[3][2];
} FormatSet;

#define WITH_MXFP4 "bf16|fp8_static|mxfp8|mxfp4|auto"
static const FormatSet FORMAT_SETS[] = {
    {"basic-pairs",
     {{"mxfp4|mxfp8|fp8_block|fp8_channel|fp8_tensor|bf16",
       "bf16|fp8_static|mxfp8|mxfp4|fp8_block|fp8_token|fp8_tensor|auto"}}},
    {"shipped-pairs", {{"mxfp4", WITH_MXFP4}, {"mxfp8", "mxfp8"}, {"fp8_block", "fp8_block"}}},
    {"mx-pairs", {{"mxfp4", WITH_MXFP4}, {"mxfp8", "mxfp8"}}},
    {0},
};

/* `pair` takes the place of the row's weights, and may be NULL. */
static bool add_sweep(Sweep sweep, const CsvTable *table, size_t row, const char *const *pair, Error *error) {
    for (int column = 0; column < table->columns; column++) {
        bool ok = pair && column == KEY_WEIGHTS ? sweep_set(&sweep, KEY_WEIGHTS, pair[0], error) &&
                                                      sweep_set(&sweep, KEY_ACTIVATIONS, pair[1], error)
                                                : set_cell(&sweep, table, row, column, error);
        if (!ok)
            return CSV_FAIL_WITHIN(table, row, column, error);
    }
    return sweep_expand(&sweep, error) || CSV_FAIL_WITHIN(table, row, -1, error);
}

static bool add_cases(SpecList *list, const CsvTable *table, uint64_t default_seed, Error *error) {
    const char *folder = path_folder(&list->arena, table->path);
    for (size_t row = 0; row < table->rows; row++) {
        if (is_total(table, row))
            return CSV_FAIL(table, row, KEY_NAME, error, "this looks like a spreadsheet's total; remove or rename it");
        Sweep sweep = {.list = list, .numbers = table->numbers, .default_seed = default_seed, .folder = folder};
        int set = names_find(NAMES_OF(FORMAT_SETS), csv_table_text(table, row, KEY_WEIGHTS));
        if (set < 0 && !add_sweep(sweep, table, row, NULL, error))
            return false;
        for (size_t i = 0; set >= 0 && i < COUNT_OF(FORMAT_SETS->pairs) && *FORMAT_SETS[set].pairs[i]; i++)
            if (!add_sweep(sweep, table, row, FORMAT_SETS[set].pairs[i], error))
                return false;
    }
    return true;
}

static void note_ignored_columns(SpecList *list, const CsvTable *table) {
    static const char *const remarks[] = {"note", "notes", "comment", "comments", "description", NULL};
    for (int column = KEY_COUNT; column < table->columns; column++) {
        const char *name = table->names[column];
        if (!sweep_option_key(name) && *name != '#' && names_find(remarks, name) < 0)
            spec_list_note(list, "%s:%d: column '%.100s' is not a key, and is ignored", table->path, table->header_line,
                           name);
    }
}

/* Gives `seen` the canonical text of the case. Returns whether it was new, or memory ran out. */
static bool remember(json_t *seen, const Spec *spec) {
    Text text = {0};
    spec_format(spec, &text);
    text_printf(&text, " %s", spec->kernel);
    bool is_new = text.failed || !json_object_get(seen, text.data);
    json_object_set_new_nocheck(seen, text_string(&text), json_null());
    text_free(&text);
    return is_new;
}

static bool drop_unchanged(SpecList *list, size_t first, const CsvTable *before, uint64_t default_seed, Error *error) {
    SpecList old = {0};
    json_t *seen = json_object();
    bool ok = add_cases(&old, before, default_seed, error);
    for (size_t i = 0; i < old.count; i++)
        remember(seen, &old.specs[i]);
    size_t kept = first;
    for (size_t i = first; i < list->count; i++)
        if (remember(seen, &list->specs[i]))
            list->specs[kept++] = list->specs[i];
    list->count = kept;
    json_decref(seen);
    spec_list_free(&old);
    return ok;
}

static bool add_file(SpecList *list, const CaseFile *file, const CaseFile *before, uint64_t default_seed,
                     Error *error) {
    const CsvTable *table = &file->table;
    size_t first = list->count;
    if (before && before->is_aiter != file->is_aiter)
        return FAIL(error, "%s and %s cannot be compared: only one is an aiter tuning table", table->path,
                    before->table.path);
    if (!before && !table->rows)
        return FAIL(error, "%s:%d: there are no cases below the header", table->path, table->header_line);
    if (file->is_aiter)
        return aiter_table_add(list, table, before ? &before->table : NULL, default_seed, error);
    note_ignored_columns(list, table);
    return add_cases(list, table, default_seed, error) &&
           (!before || drop_unchanged(list, first, &before->table, default_seed, error));
}

bool case_file_read(SpecList *list, const char *path, const char *changed_from, uint64_t default_seed, Error *error) {
    CaseFile file = {0}, before = {0};
    bool ok = read_table(&file, path, error) && (!changed_from || read_table(&before, changed_from, error)) &&
              add_file(list, &file, changed_from ? &before : NULL, default_seed, error);
    csv_table_free(&file.table);
    csv_table_free(&before.table);
    return ok;
}
