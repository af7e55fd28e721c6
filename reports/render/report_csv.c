#include "reports/render/report_files.h"

#include "base/files.h"
#include "base/names.h"
#include "reports/store/cells.h"
#include "reports/store/row_columns.h"

#include <ctype.h>

enum { LONGEST_STEM = 64 };

typedef struct {
    const char *folder;
    CsvWriter *writers;
    size_t count;
    KeyIndex archs, stems;
    Text key;
    Arena arena;
} ArchTables;

/* A subject chooses its arch's name, so that must not lead out of the folder or onto another of moecheck's files. */
static const char *choose_path(ArchTables *tables, const char *arch) {
    static const char *const reserved[] = {"",        "summary", "results", "env",      "mismatches", "heatmaps",
                                           "compare", "plan",    "bisect",  "question", NULL};
    char stem[LONGEST_STEM + 32];
    size_t length = 0;
    for (; arch[length] && length < LONGEST_STEM; length++) {
        char mark = arch[length];
        stem[length] = isalnum((unsigned char)mark) || (length && (mark == '-' || mark == '.')) ? mark : '_';
    }
    stem[length] = '\0';
    fold_case(stem, length);
    for (size_t copy = 2; names_find(reserved, stem) >= 0 || key_index_find(&tables->stems, stem) != KEY_ABSENT; copy++)
        snprintf(stem + length, sizeof stem - length, "_%zu", copy);
    key_index_add(&tables->stems, stem, 0);
    return path_join(&tables->arena, tables->folder, arena_printf(&tables->arena, "%s.csv", stem));
}

static CsvWriter *writer_for(ArchTables *tables, const char *arch) {
    tables->key.length = 0;
    text_printf(&tables->key, "%s", arch);
    fold_case(tables->key.data, tables->key.length);
    size_t position = key_index_add(&tables->archs, text_string(&tables->key), tables->count);
    if (position < tables->count)
        return &tables->writers[position];
    const char *path = choose_path(tables, arch);
    CsvWriter *writers = arena_grow(&tables->arena, tables->writers, tables->count, sizeof *writers);
    if (tables->arena.failed || tables->archs.failed || tables->stems.failed || tables->key.failed)
        return NULL;
    tables->writers = writers;
    csv_writer_init_schema(&writers[tables->count], path, RESULT_COLUMNS);
    return &writers[tables->count++];
}

bool report_save_arch_tables(const Merged *merged, const char *folder, Error *error) {
    ArchTables tables = {.folder = folder};
    bool ok = true;
    for (const MergedRow *row = merged->rows; ok && row < merged->rows + merged->count; row++) {
        if (row->superseded)
            continue;
        CsvWriter *writer = writer_for(&tables, row->run.row->arch);
        ok = writer || FAIL_NO_MEMORY(error);
        if (writer)
            row_write_result(writer, row->run.row);
    }
    for (size_t i = 0; i < tables.count; i++) {
        ok = ok && csv_writer_finish(&tables.writers[i], error);
        csv_writer_free(&tables.writers[i]);
    }
    key_index_free(&tables.archs);
    key_index_free(&tables.stems);
    text_free(&tables.key);
    arena_free(&tables.arena);
    return ok;
}

static void put_group(CsvWriter *writer, const Group *group) {
    const ResultRow *row = group->first->run.row;
    csv_put_text(writer, row->kernel);
    csv_put_text(writer, row->arch);
    csv_put_text(writer, row->label);
    csv_put_text(writer, group->first->model);
    csv_put_text(writer, VERDICT_NAMES[group_verdict(group)]);
    csv_put_integer(writer, (int64_t)group->rows);
    for (int verdict = 0; VERDICT_NAMES[verdict]; verdict++)
        csv_put_integer(writer, (int64_t)group->verdicts[verdict]);
    csv_put_number(writer, group->rms_error, FIGURE_DIGITS);
    csv_put_number(writer, group->max_error, FIGURE_DIGITS);
    Text causes = {0};
    for (int cause = CAUSE_NONE + 1; CAUSE_NAMES[cause]; cause++)
        if (group->causes & (1U << cause))
            text_printf(&causes, "%s%s", causes.length ? " " : "", CAUSE_NAMES[cause]);
    csv_put_text(writer, text_string(&causes));
    text_free(&causes);
    csv_put_number(writer, group->total_error, FIGURE_DIGITS);
    csv_put_integer(writer, (int64_t)group->in_class);
    csv_end_row(writer);
}

bool report_save_summary_table(const Merged *merged, const char *folder, Error *error) {
    static const char *const columns[] = {
        "kernel",       "arch",        "label",     "model",     "verdict", "rows",        "pass",     "fail",
        "inconclusive", "unsupported", "rms_error", "max_error", "causes",  "total_error", "in_class", NULL};
    Arena arena = {0};
    const char *path = path_join(&arena, folder, "summary.csv");
    if (!path)
        return FAIL_NO_MEMORY(error);
    CsvWriter writer;
    csv_writer_init(&writer, path, columns);
    arena_free(&arena);
    for (size_t i = 0; i < merged->group_count; i++)
        put_group(&writer, &merged->groups[i]);
    return csv_writer_finish(&writer, error);
}
