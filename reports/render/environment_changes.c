#include "reports/render/environment_changes.h"

#include <string.h>

/* Small enough that the table cannot fill a pull-request comment. */
enum { MOST_CHANGES = 30, LONGEST_VALUE = 90 };
enum { CELL_KEY, CELL_BEFORE, CELL_AFTER, CELL_WHERE, CELL_COUNT };

typedef struct {
    const char *cells[1 + MOST_CHANGES][CELL_COUNT];
    size_t subjects[1 + MOST_CHANGES];
    size_t rows, unlisted;
    bool names_subjects;
    Arena arena;
} ChangeTable;

static const char *shown(ChangeTable *table, const char *value) {
    if (strlen(value) <= LONGEST_VALUE)
        return *value ? value : "(none)";
    const char *cut = arena_printf(&table->arena, "%.*s...", LONGEST_VALUE, value);
    return cut ? cut : "...";
}

static void add_change(ChangeTable *table, const EnvEntry *entry, const char *before, const char *after) {
    const char *change[CELL_WHERE] = {shown(table, entry->key), shown(table, before), shown(table, after)};
    for (size_t row = 1; row < table->rows; row++) {
        const char **cells = table->cells[row];
        if (strcmp(cells[CELL_KEY], change[CELL_KEY]) == 0 && strcmp(cells[CELL_BEFORE], change[CELL_BEFORE]) == 0 &&
            strcmp(cells[CELL_AFTER], change[CELL_AFTER]) == 0) {
            cells[CELL_WHERE] = arena_printf(&table->arena, "%zu subjects", ++table->subjects[row]);
            return;
        }
    }
    if (table->rows > MOST_CHANGES) {
        table->unlisted++;
        return;
    }
    memcpy((void *)table->cells[table->rows], (const void *)change, sizeof change);
    table->cells[table->rows][CELL_WHERE] =
        *entry->kernel ? arena_printf(&table->arena, "%.40s on %.20s", entry->kernel, entry->arch) : "the run";
    table->names_subjects |= *entry->kernel != '\0';
    table->subjects[table->rows++] = 1;
}

static bool has_subject_of(const Environment *environment, const EnvEntry *entry) {
    return !*entry->kernel || *environment_get(environment, entry->kernel, entry->arch, "name");
}

static void find_changes(ChangeTable *table, const Environment *before, const Environment *after) {
    for (size_t i = 0; i < after->count; i++) {
        const EnvEntry *entry = &after->entries[i];
        const char *was = environment_get(before, entry->kernel, entry->arch, entry->key);
        if (*entry->value && strcmp(was, entry->value) != 0 && !environment_is_bookkeeping(entry) &&
            has_subject_of(before, entry))
            add_change(table, entry, was, entry->value);
    }
    for (size_t i = 0; i < before->count; i++) {
        const EnvEntry *entry = &before->entries[i];
        const char *is = environment_get(after, entry->kernel, entry->arch, entry->key);
        if (*entry->value && !*is && !environment_is_bookkeeping(entry) && has_subject_of(after, entry))
            add_change(table, entry, entry->value, "");
    }
}

/* The last column is left out unless some change is a subject's. */
static void add_table(Document *document, const ChangeTable *table) {
    const char *cells[(1 + MOST_CHANGES) * CELL_COUNT];
    size_t columns = table->names_subjects ? CELL_COUNT : CELL_WHERE;
    for (size_t i = 0; i < table->rows * columns; i++)
        cells[i] = table->cells[i / columns][i % columns];
    document_table(document, cells, table->rows, columns);
}

void document_environment_changes(Document *document, const Environment *before, const Environment *after,
                                  const char *before_title, const char *after_title) {
    ChangeTable table = {.cells = {{"key", before_title, after_title, "of"}}, .rows = 1};
    find_changes(&table, before, after);
    document->text.failed |= table.arena.failed;
    document_heading(document, 3, table.rows > 1 ? "Environment changes" : "Environment: no changes");
    if (table.rows > 1 && !table.arena.failed)
        add_table(document, &table);
    if (table.unlisted)
        document_paragraph(document, "And %zu more; see env.csv.", table.unlisted);
    arena_free(&table.arena);
}
