#include "reports/store/plan_folder.h"

#include "reports/store/cells.h"

#include <limits.h>

enum {
    SPEC,
    ARCH,
    BACKEND,
    VERDICT,
    CAUSE,
    MESSAGE,
    CASE,
    MODEL,
    FORCED,
    PADDED_HIDDEN,
    PADDED_INTERMEDIATE,
    HIDDEN_PAD,
    INTERMEDIATE_PAD
};
static const CsvColumn COLUMNS[] = {
    {.name = "spec", .required = true},
    {.name = "arch", .required = true},
    {.name = "backend", .required = true},
    {.name = "verdict", .required = true},
    {.name = "cause"},
    {.name = "message"},
    {.name = "case"},
    {.name = "model"},
    {.name = "forced"},
    {.name = "padded_hidden"},
    {.name = "padded_intermediate"},
    {.name = "hidden_pad"},
    {.name = "intermediate_pad"},
    {0},
};

static bool describe_choice(const CsvTable *table, size_t line, Text *choice, Error *error) {
    text_printf(choice, "%s", cell_text(table, line, BACKEND));
    for (int column = PADDED_HIDDEN; column <= INTERMEDIATE_PAD; column++) {
        int size = 0;
        if (!csv_table_int(table, line, column, INT_MIN, INT_MAX, &size, error))
            return false;
        if (size)
            text_printf(choice, " %s=%d", COLUMNS[column].name, size);
    }
    return true;
}

static bool read_row(const CsvTable *table, size_t line, ResultRow *row, Arena *arena, Error *error) {
    int verdict = VERDICT_FAIL, cause = CAUSE_NONE;
    Text choice = {0};
    bool ok = csv_table_require(table, line, SPEC, error) && csv_table_require(table, line, VERDICT, error) &&
              csv_table_choice(table, line, VERDICT, VERDICT_NAMES, &verdict, error) &&
              csv_table_choice(table, line, CAUSE, CAUSE_NAMES, &cause, error) &&
              describe_choice(table, line, &choice, error);
    *row = row_blank();
    row->kernel = "plan";
    row->arch = cell_text(table, line, ARCH);
    row->label = cell_text(table, line, FORCED);
    row->spec = cell_spec(table, line, SPEC, arena);
    row->case_name = cell_text(table, line, CASE);
    row->model = cell_text(table, line, MODEL);
    row->dispatch = arena_strdup(arena, text_string(&choice));
    row->verdict = (Verdict)verdict;
    row->cause = (Cause)cause;
    row->message = cell_text(table, line, MESSAGE);
    arena->failed |= choice.failed;
    text_free(&choice);
    return ok && (!arena->failed || FAIL_NO_MEMORY(error));
}

bool plan_folder_load(RunFolder *folder, const char *path, Error *error) {
    *folder = (RunFolder){.is_plan = true, .shard = 1, .shards = 1};
    CsvTable *table = &folder->table;
    if (!csv_table_read(table, path, &(CsvSchema){.columns = COLUMNS, .whole_rows = true}, error))
        return false;
    folder->state = table->torn ? RUN_SHORTENED : RUN_COMPLETE;
    folder->path = arena_strdup(&folder->arena, path);
    folder->rows = ARENA_NEW(&folder->arena, ResultRow, table->rows);
    if (folder->arena.failed)
        return FAIL_NO_MEMORY(error);
    for (; folder->count < table->rows; folder->count++)
        if (!read_row(table, folder->count, &folder->rows[folder->count], &folder->arena, error))
            return false;
    return true;
}
