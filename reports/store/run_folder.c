#include "reports/store/run_folder.h"

#include "base/files.h"
#include "base/names.h"
#include "base/numeric.h"
#include "reports/store/cells.h"
#include "reports/store/row_columns.h"
#include "reports/store/spec_text.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static bool read_texts(const CsvTable *table, size_t line, ResultRow *row, Arena *arena, Error *error) {
    const struct {
        ResultColumn column;
        const char **field;
    } texts[] = {
        {RESULT_KERNEL, &row->kernel},     {RESULT_ARCH, &row->arch},
        {RESULT_LABEL, &row->label},       {RESULT_CASE, &row->case_name},
        {RESULT_DATA, &row->data},         {RESULT_RECIPE, &row->recipe},
        {RESULT_DISPATCH, &row->dispatch}, {RESULT_DIAGNOSIS, &row->diagnosis},
        {RESULT_MESSAGE, &row->message},   {RESULT_ACTIVATIONS, &row->activations},
        {RESULT_MODEL, &row->model},       {RESULT_FOR_KERNEL, &row->for_kernel},
        {RESULT_LEFT_OUT, &row->left_out}, {RESULT_FINDINGS, &row->findings},
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i].field = cell_text(table, line, (int)texts[i].column);
    row->spec = cell_spec(table, line, RESULT_SPEC, arena);
    return (row->spec || FAIL_NO_MEMORY(error)) && csv_table_require(table, line, RESULT_KERNEL, error) &&
           csv_table_require(table, line, RESULT_SPEC, error) && csv_table_require(table, line, RESULT_VERDICT, error);
}

static bool begins_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* The first release had no such columns, but its messages and names give two of them away. */
static bool read_expectations(const CsvTable *table, size_t line, ResultRow *row, Error *error) {
    int expect = CAUSE_NONE;
    row->missed_dispatch = begins_with(row->message, "The case expects a dispatch with");
    row->optional = begins_with(row->case_name, "fuzz-") &&
                    strtol(row->case_name + strlen("fuzz-"), NULL, 10) == spec_text_number(row->spec, "seed");
    bool ok = csv_table_choice(table, line, RESULT_EXPECT, CAUSE_NAMES, &expect, error) &&
              csv_table_bool(table, line, RESULT_MISSED_DISPATCH, &row->missed_dispatch, error) &&
              csv_table_bool(table, line, RESULT_OPTIONAL, &row->optional, error);
    row->expect = (Cause)expect;
    return ok;
}

static bool read_result(const CsvTable *table, size_t line, ResultRow *row, Arena *arena, Error *error) {
    *row = (ResultRow){.format = 1, .generator = 1};
    if (!csv_table_int(table, line, RESULT_FORMAT, 1, INT_MAX, &row->format, error))
        return false;
    if (row->format > REPORT_FORMAT_VERSION)
        return CSV_FAIL(table, line, RESULT_FORMAT, error, "format %d needs a newer moecheck; this one reads up to %d",
                        row->format, REPORT_FORMAT_VERSION);
    int verdict = VERDICT_FAIL, cause = CAUSE_NONE, basis = BASIS_NONE;
    bool ok = read_texts(table, line, row, arena, error) &&
              csv_table_int(table, line, RESULT_GENERATOR, 0, INT_MAX, &row->generator, error) &&
              csv_table_int(table, line, RESULT_RANK, -1, INT_MAX, &row->rank, error) &&
              csv_table_choice(table, line, RESULT_VERDICT, VERDICT_NAMES, &verdict, error) &&
              csv_table_choice(table, line, RESULT_CAUSE, CAUSE_NAMES, &cause, error) &&
              csv_table_whole(table, line, RESULT_ELEMENTS, 0, INT64_MAX, &row->elements, error) &&
              csv_table_whole(table, line, RESULT_OUTSIDE, 0, INT64_MAX, &row->outside, error) &&
              cell_figure(table, line, RESULT_RMS_ERROR, &row->rms_error, error) &&
              cell_figure(table, line, RESULT_MAX_ERROR, &row->max_error, error) &&
              cell_figure(table, line, RESULT_ENVELOPE, &row->envelope, error) &&
              cell_figure(table, line, RESULT_GAIN, &row->gain, error) &&
              cell_figure(table, line, RESULT_TOTAL_ERROR, &row->total_error, error) &&
              csv_table_choice(table, line, RESULT_BASIS, BASIS_NAMES, &basis, error) &&
              cell_figure(table, line, RESULT_SECONDS, &row->seconds, error) &&
              cell_figure(table, line, RESULT_NOISE, &row->noise, error) && read_expectations(table, line, row, error);
    row->verdict = (Verdict)verdict;
    row->cause = (Cause)cause;
    row->basis = (Basis)basis;
    return ok;
}

/* A killed writer can stop within the last cell, which leaves a row that looks whole. */
static size_t whole_rows(const RunFolder *folder, const CsvTable *table) {
    bool cut = folder->state == RUN_INCOMPLETE && !table->ends_with_newline && !table->torn && table->rows;
    return table->rows - cut;
}

static bool load_results(RunFolder *folder, const char *path, Error *error) {
    CsvTable *table = &folder->table;
    if (!csv_table_read(table, path, &(CsvSchema){.columns = RESULT_COLUMNS, .whole_rows = true}, error))
        return false;
    size_t count = whole_rows(folder, table);
    folder->rows = ARENA_NEW(&folder->arena, ResultRow, count);
    if (!folder->rows)
        return FAIL_NO_MEMORY(error);
    for (; folder->count < count; folder->count++)
        if (!read_result(table, folder->count, &folder->rows[folder->count], &folder->arena, error))
            return false;
    if (table->torn && folder->state != RUN_INCOMPLETE)
        folder->state = RUN_SHORTENED;
    return true;
}

static bool read_mismatch(const CsvTable *table, size_t line, ResultRow *row, Arena *arena, Error *error) {
    Mismatch *all = arena_grow(arena, (void *)row->mismatches, (size_t)row->mismatch_count, sizeof *all);
    if (!all)
        return FAIL_NO_MEMORY(error);
    row->mismatches = all;
    Mismatch *mismatch = &all[row->mismatch_count++];
    return csv_table_int(table, line, MISMATCH_CALL, 0, INT_MAX, &mismatch->call, error) &&
           csv_table_int(table, line, MISMATCH_TOKEN, 0, INT_MAX, &mismatch->token, error) &&
           csv_table_int(table, line, MISMATCH_COLUMN, 0, INT_MAX, &mismatch->column, error) &&
           cell_figure(table, line, MISMATCH_GOT, &mismatch->got, error) &&
           cell_figure(table, line, MISMATCH_EXPECTED, &mismatch->expected, error) &&
           cell_figure(table, line, MISMATCH_LO, &mismatch->lo, error) &&
           cell_figure(table, line, MISMATCH_HI, &mismatch->hi, error);
}

static bool read_heat_map(const CsvTable *table, size_t line, ResultRow *row, Arena *arena, Error *error) {
    HeatMap *map = ARENA_NEW(arena, HeatMap, 1);
    if (!map)
        return FAIL_NO_MEMORY(error);
    row->heat_map = map;
    return csv_table_int(table, line, HEAT_TOKENS, 0, INT_MAX, &map->tokens, error) &&
           csv_table_int(table, line, HEAT_HIDDEN, 0, INT_MAX, &map->hidden, error) &&
           (heat_map_parse(map, cell_text(table, line, HEAT_CELLS), error) ||
            CSV_FAIL_WITHIN(table, line, HEAT_CELLS, error));
}

typedef bool (*DetailReader)(const CsvTable *table, size_t line, ResultRow *row, Arena *arena, Error *error);

/* Gives each line of the file to the row that it describes. A killed run can leave lines that describe none. */
static bool load_details(RunFolder *folder, const KeyIndex *failures, const char *name, const CsvColumn *columns,
                         DetailReader read_line, Error *error) {
    const char *path = path_join(&folder->arena, folder->path, name);
    if (!path || !path_exists(path))
        return path || FAIL_NO_MEMORY(error);
    CsvTable table;
    Text key = {0};
    bool ok = csv_table_read(&table, path, &(CsvSchema){.columns = columns, .whole_rows = true}, error);
    for (size_t line = 0; ok && line < whole_rows(folder, &table); line++) {
        Arena scratch = {0};
        ResultRow named = {.kernel = cell_text(&table, line, DETAIL_KERNEL),
                           .arch = cell_text(&table, line, DETAIL_ARCH),
                           .label = cell_text(&table, line, DETAIL_LABEL),
                           .spec = cell_spec(&table, line, DETAIL_SPEC, &scratch)};
        if (named.spec)
            row_key(&named, &key);
        size_t position = key_index_find(failures, text_string(&key));
        if (!named.spec || key.failed)
            ok = FAIL_NO_MEMORY(error);
        else if (position != KEY_ABSENT)
            ok = read_line(&table, line, &folder->rows[position], &folder->arena, error);
        arena_free(&scratch);
    }
    text_free(&key);
    csv_table_free(&table);
    return ok;
}

static bool load_failure_details(RunFolder *folder, Error *error) {
    KeyIndex failures = {0};
    Text key = {0};
    for (size_t i = 0; i < folder->count; i++)
        if (folder->rows[i].verdict == VERDICT_FAIL) {
            row_key(&folder->rows[i], &key);
            key_index_add(&failures, text_string(&key), i);
        }
    bool ok = (!(key.failed || failures.failed) || FAIL_NO_MEMORY(error)) &&
              load_details(folder, &failures, MISMATCHES_FILE, MISMATCH_COLUMNS, read_mismatch, error) &&
              load_details(folder, &failures, HEAT_MAPS_FILE, HEAT_MAP_COLUMNS, read_heat_map, error);
    text_free(&key);
    key_index_free(&failures);
    return ok;
}

/* An absent key leaves *value as it was. */
static bool read_count(const RunFolder *folder, const char *key, int least, int most, int *value, Error *error) {
    const char *text = run_folder_fact(folder, key);
    return !*text || parse_int(text, NUMBERS_POINT, least, most, value, error) ||
           FAIL_WITHIN(error, "%s/" ENV_FILE ": key '%s'", folder->path, key);
}

static bool load_environment(RunFolder *folder, int *promised_rows, Error *error) {
    const char *path = path_join(&folder->arena, folder->path, ENV_FILE);
    if (!path || !path_exists(path))
        return path || FAIL_NO_MEMORY(error);
    if (!environment_load(&folder->environment, path, error))
        return false;
    const char *status = run_folder_fact(folder, ENV_STATUS);
    if (*status)
        folder->state = names_equal(status, "complete") ? RUN_COMPLETE : RUN_INCOMPLETE;
    return read_count(folder, ENV_ROWS, 0, INT_MAX, promised_rows, error) &&
           read_count(folder, ENV_SHARDS, 1, RUN_MAX_SHARDS, &folder->shards, error) &&
           read_count(folder, ENV_SHARD, 1, folder->shards, &folder->shard, error);
}

bool run_folder_load(RunFolder *folder, const char *path, Error *error) {
    *folder = (RunFolder){.state = RUN_UNMARKED, .shard = 1, .shards = 1};
    Arena *arena = &folder->arena;
    bool is_folder = path_is_folder(path), alone = !is_folder && strcmp(path_name(path), RESULTS_FILE) != 0;
    folder->path = is_folder || alone ? arena_strdup(arena, path) : path_folder(arena, path);
    const char *results = alone ? folder->path : path_join(arena, folder->path, RESULTS_FILE);
    if (!results)
        return FAIL_NO_MEMORY(error);
    if (alone)
        return load_results(folder, results, error);

    int promised_rows = 0;
    if (!load_environment(folder, &promised_rows, error))
        return false;
    if (folder->state == RUN_INCOMPLETE && !path_exists(results))
        return true;
    if (!load_results(folder, results, error))
        return false;
    if (folder->state == RUN_COMPLETE && folder->count < (size_t)promised_rows)
        folder->state = RUN_SHORTENED;
    return load_failure_details(folder, error);
}

const char *run_folder_fact(const RunFolder *folder, const char *key) {
    return environment_get(&folder->environment, "", "", key);
}

void run_folder_free(RunFolder *folder) {
    environment_free(&folder->environment);
    csv_table_free(&folder->table);
    arena_free(&folder->arena);
    *folder = (RunFolder){0};
}
