#include "reports/store/run_writer.h"

#include "base/files.h"
#include "reports/store/folder_lock.h"
#include "reports/store/row_columns.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

struct RunWriter {
    const char *env_path;
    int lock;
    RunFolder earlier;
    KeyIndex earlier_rows;
    Environment environment;
    CsvWriter results, mismatches, heat_maps;
    size_t rows;
    bool saved;
    Text key;
    Arena arena;
};

static void put_row(RunWriter *writer, const ResultRow *row) {
    row_write_mismatches(&writer->mismatches, row);
    row_write_heat_map(&writer->heat_maps, row);
    row_write_result(&writer->results, row);
    writer->rows++;
}

/* results.csv comes last, so that a row that is there has its details. */
static bool flush_rows(RunWriter *writer, Error *error) {
    return csv_writer_flush(&writer->mismatches, error) && csv_writer_flush(&writer->heat_maps, error) &&
           csv_writer_flush(&writer->results, error);
}

static bool adopt_earlier(RunWriter *writer, const char *folder, Error *error) {
    if (!run_folder_load(&writer->earlier, folder, error))
        return false;
    environment_merge(&writer->environment, &writer->earlier.environment);
    for (size_t i = 0; i < writer->earlier.count; i++) {
        row_key(&writer->earlier.rows[i], &writer->key);
        key_index_add(&writer->earlier_rows, text_string(&writer->key), i);
    }
    return !(writer->key.failed || writer->earlier_rows.failed) || FAIL_NO_MEMORY(error);
}

static void describe_run(Environment *environment) {
    char started[32], host[256] = "";
    struct tm utc;
    strftime(started, sizeof started, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&(time_t){time(NULL)}, &utc));
    gethostname(host, sizeof host - 1);
    environment_set(environment, "", "", ENV_STATUS, "incomplete");
    environment_set(environment, "", "", ENV_ROWS, "");
    if (!*environment_get(environment, "", "", ENV_STARTED))
        environment_set(environment, "", "", ENV_STARTED, started);
    environment_set(environment, "", "", ENV_VERSION, MOECHECK_VERSION);
    environment_set(environment, "", "", "host", host);
}

static bool prepare(RunWriter *writer, const char *folder, RunWriterMode mode, Error *error) {
    Arena *arena = &writer->arena;
    const char *results = path_join(arena, folder, RESULTS_FILE),
               *mismatches = path_join(arena, folder, MISMATCHES_FILE),
               *heat_maps = path_join(arena, folder, HEAT_MAPS_FILE);
    writer->env_path = path_join(arena, folder, ENV_FILE);
    if (arena->failed)
        return FAIL_NO_MEMORY(error);
    if (!folder_lock(folder, &writer->lock, error))
        return false;
    bool holds_run = path_exists(results) || path_exists(writer->env_path);
    if (holds_run && mode == RUN_WRITER_NEW)
        return FAIL(error, "%s already holds a run; choose another folder with --out, or finish it with --resume",
                    folder);
    csv_writer_init_schema(&writer->results, results, RESULT_COLUMNS);
    csv_writer_init_schema(&writer->mismatches, mismatches, MISMATCH_COLUMNS);
    csv_writer_init_schema(&writer->heat_maps, heat_maps, HEAT_MAP_COLUMNS);
    if (holds_run && mode == RUN_WRITER_RESUME && !adopt_earlier(writer, folder, error))
        return false;
    describe_run(&writer->environment);
    return true;
}

RunWriter *run_writer_open(const char *folder, RunWriterMode mode, Error *error) {
    RunWriter *writer = calloc(1, sizeof *writer);
    if (!writer) {
        (void)FAIL_NO_MEMORY(error);
        return NULL;
    }
    writer->lock = -1;
    if (prepare(writer, folder, mode, error))
        return writer;
    run_writer_close(writer);
    return NULL;
}

const RunFolder *run_writer_earlier(const RunWriter *writer) {
    return &writer->earlier;
}

ResultRow *run_writer_find_earlier(RunWriter *writer, const ResultRow *row) {
    row_key(row, &writer->key);
    size_t position = key_index_find(&writer->earlier_rows, text_string(&writer->key));
    return position == KEY_ABSENT || writer->key.failed ? NULL : &writer->earlier.rows[position];
}

Environment *run_writer_environment(RunWriter *writer) {
    return &writer->environment;
}

/* The earlier rows are written again, which drops whatever a kill left half done. */
bool run_writer_save(RunWriter *writer, Error *error) {
    while (writer->rows < writer->earlier.count)
        put_row(writer, &writer->earlier.rows[writer->rows]);
    writer->saved = environment_save(&writer->environment, writer->env_path, error);
    return writer->saved && flush_rows(writer, error);
}

bool run_writer_has_saved(const RunWriter *writer) {
    return writer->saved;
}

bool run_writer_add(RunWriter *writer, const ResultRow *row, Error *error) {
    if (!writer->saved && !run_writer_save(writer, error))
        return false;
    put_row(writer, row);
    return flush_rows(writer, error);
}

bool run_writer_finish(RunWriter *writer, Error *error) {
    if (!csv_writer_finish(&writer->mismatches, error) || !csv_writer_finish(&writer->heat_maps, error) ||
        !csv_writer_finish(&writer->results, error))
        return false;
    char rows[32];
    snprintf(rows, sizeof rows, "%zu", writer->rows);
    environment_set(&writer->environment, "", "", ENV_ROWS, rows);
    environment_set(&writer->environment, "", "", ENV_STATUS, "complete");
    return environment_save(&writer->environment, writer->env_path, error);
}

void run_writer_close(RunWriter *writer) {
    if (!writer)
        return;
    csv_writer_free(&writer->results);
    csv_writer_free(&writer->mismatches);
    csv_writer_free(&writer->heat_maps);
    if (writer->lock >= 0)
        close(writer->lock);
    run_folder_free(&writer->earlier);
    key_index_free(&writer->earlier_rows);
    environment_free(&writer->environment);
    text_free(&writer->key);
    arena_free(&writer->arena);
    free(writer);
}
