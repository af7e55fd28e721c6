#include "reports/render/report_files.h"

#include "base/files.h"
#include "base/numeric.h"
#include "reports/render/row_words.h"

#include <math.h>
#include <string.h>

enum { MOST_MACHINES = 12, MOST_LINES = 500, MOST_FAILURES = 50, MOST_FACTS = 400 };
enum { FIRST_MACHINE_COLUMN = 2, WIDTH = FIRST_MACHINE_COLUMN + MOST_MACHINES };

/* A line for each kernel and model, and a column for each arch and label. */
typedef struct {
    const char *cells[1 + MOST_LINES][WIDTH];
    size_t lines, columns, left_out;
} Matrix;

static const char *keep(Arena *arena, Text *text) {
    const char *copy = arena_strdup(arena, text_string(text));
    text_free(text);
    return copy ? copy : "";
}

/* WIDTH if there is no room for another. */
static size_t column_for(Matrix *matrix, const ResultRow *row, Arena *arena) {
    Text title = {0};
    text_printf(&title, "%s%s%s", row->arch, *row->label ? ", " : "", row->label);
    size_t column = FIRST_MACHINE_COLUMN;
    while (column < matrix->columns && strcmp(matrix->cells[0][column], text_string(&title)) != 0)
        column++;
    if (column == matrix->columns && column < WIDTH)
        matrix->cells[0][matrix->columns++] = keep(arena, &title);
    text_free(&title);
    return column;
}

static void place_group(Matrix *matrix, const Group *group, Arena *arena) {
    const ResultRow *row = group->first->run.row;
    const char **line = matrix->cells[matrix->lines - 1];
    bool is_new = matrix->lines == 1 || strcmp(line[0], row->kernel) != 0 || strcmp(line[1], group->first->model) != 0;
    size_t column = is_new && matrix->lines > MOST_LINES ? WIDTH : column_for(matrix, row, arena);
    if (column == WIDTH) {
        matrix->left_out++;
        return;
    }
    line = matrix->cells[matrix->lines - 1 + is_new];
    matrix->lines += is_new;
    line[0] = row->kernel;
    line[1] = group->first->model;
    Text result = {0};
    describe_counts(group, &result);
    if (!isnan(group->total_error))
        text_printf(&result, " (%.3g%%; total %.3g%%)", 100 * group->rms_error, 100 * group->total_error);
    else if (!isnan(group->rms_error))
        text_printf(&result, " (%.3g%%)", 100 * group->rms_error);
    line[column] = keep(arena, &result);
}

static void add_matrix(Document *document, const Merged *merged, Arena *arena) {
    Matrix *matrix = ARENA_NEW(arena, Matrix, 1);
    const char **cells = ARENA_NEW(arena, const char *, (1 + MOST_LINES) * WIDTH);
    if (arena->failed)
        return;
    matrix->cells[0][0] = "kernel";
    matrix->cells[0][1] = "model";
    matrix->lines = 1;
    matrix->columns = FIRST_MACHINE_COLUMN;
    for (size_t i = 0; i < merged->group_count; i++)
        place_group(matrix, &merged->groups[i], arena);
    for (size_t i = 0; i < matrix->lines * matrix->columns; i++) {
        const char *cell = matrix->cells[i / matrix->columns][i % matrix->columns];
        cells[i] = cell ? cell : "not run";
    }
    document_table(document, cells, matrix->lines, matrix->columns);
    document_paragraph(
        document,
        "In brackets: the worst RMS error, as a share of the signal. For an all-reduce, that is "
        "what its codec costs. The total is that of passing rows against the layer with no activation quantised.");
    if (matrix->left_out)
        document_paragraph(document, "%zu more cells are in summary.csv.", matrix->left_out);
}

static void add_failures(Document *document, const Merged *merged) {
    size_t count = merged->total.verdicts[VERDICT_FAIL], listed = 0;
    if (count)
        document_heading(document, 2, "Failures (%zu)", count);
    for (const MergedRow *row = merged->rows; row < merged->rows + merged->count && listed < MOST_FAILURES; row++)
        if (!row->superseded && row->run.row->verdict == VERDICT_FAIL) {
            document_row(document, row->run, "");
            listed++;
        }
    if (listed < count)
        document_paragraph(document, "%zu more are in index.html and in each arch's CSV file.", count - listed);
}

static void add_environments(Document *document, const Environment *environment) {
    const char *cells[1 + MOST_FACTS][4] = {{"kernel", "arch", "key", "value"}};
    size_t lines = 1;
    for (size_t i = 0; i < environment->count && lines <= MOST_FACTS; i++) {
        const EnvEntry *entry = &environment->entries[i];
        if (!environment_is_bookkeeping(entry) && strcmp(entry->key, "name") != 0 && strcmp(entry->key, "arch") != 0)
            memcpy((void *)cells[lines++], (const char *[]){entry->kernel, entry->arch, entry->key, entry->value},
                   sizeof *cells);
    }
    if (lines == 1)
        return;
    document_heading(document, 2, "Environments");
    document_table(document, cells[0], lines, COUNT_OF(*cells));
    if (lines > MOST_FACTS)
        document_paragraph(document, "The rest are in index.html.");
}

static void add_objections(Document *document, const Decision *decision, bool gaps, const char *title) {
    for (size_t i = 0, listed = 0; i < decision->objection_count; i++) {
        if (decision->objections[i].is_gap != gaps)
            continue;
        if (!listed++)
            document_heading(document, 2, "%s", title);
        document_objection(document, &decision->objections[i]);
    }
}

void document_report_objections(Document *document, const Decision *decision) {
    add_objections(document, decision, true, "This report is incomplete");
    add_objections(document, decision, false, "Whatever the rows say, these runs do not pass");
}

static bool has_emulated_rows(const Merged *merged) {
    for (const MergedRow *row = merged->rows; row < merged->rows + merged->count; row++)
        if (strstr(row->run.row->arch, "-emu"))
            return true;
    return false;
}

bool report_save_markdown(const Merged *merged, const Decision *decision, const char *folder, Error *error) {
    Arena arena = {0};
    Document document = {.style = DOCUMENT_MARKDOWN};
    const RunSet *set = merged->set;
    Text counts = {0};
    describe_counts(&merged->total, &counts);
    document_heading(&document, 1, "moecheck report");
    document_paragraph(&document, "%zu row%s from %zu run%s: %s", merged->total.rows, plural(merged->total.rows),
                       set->count, plural(set->count), keep(&arena, &counts));
    if (has_emulated_rows(merged))
        document_paragraph(&document, "Results of an arch that ends in -emu are emulated, not confirmed on hardware.");
    document_report_objections(&document, decision);
    add_matrix(&document, merged, &arena);
    add_failures(&document, merged);
    add_environments(&document, &set->environment);
    document.text.failed |= arena.failed;
    bool ok = document_save(&document, path_join(&arena, folder, "summary.md"), error);
    arena_free(&arena);
    return ok;
}
