#include "reports/store/environment.h"

#include "base/csv/csv_writer.h"
#include "base/names.h"
#include "reports/store/cells.h"

#include <string.h>

enum { COLUMN_KEY, COLUMN_VALUE, COLUMN_KERNEL, COLUMN_ARCH };
static const CsvColumn COLUMNS[] = {
    {.name = "key", .required = true}, {.name = "value", .required = true}, {.name = "kernel"}, {.name = "arch"}, {0},
};

static Text entry_key(const char *kernel, const char *arch, const char *key) {
    Text text = {0};
    text_printf(&text, "%s\x1f%s\x1f%s", kernel, arch, key);
    fold_case(text.data, text.length);
    return text;
}

void environment_set(Environment *environment, const char *kernel, const char *arch, const char *key,
                     const char *value) {
    Arena *arena = &environment->arena;
    EnvEntry entry = {arena_strdup(arena, key), arena_strdup(arena, value), arena_strdup(arena, kernel),
                      arena_strdup(arena, arch)};
    Text full_key = entry_key(kernel, arch, key);
    size_t position = key_index_find(&environment->index, text_string(&full_key));
    EnvEntry *entries = position == KEY_ABSENT
                            ? arena_grow(arena, environment->entries, environment->count, sizeof entry)
                            : environment->entries;
    arena->failed |= full_key.failed;
    if (!arena->failed) {
        if (position == KEY_ABSENT)
            position = key_index_add(&environment->index, text_string(&full_key), environment->count++);
        entries[position] = entry;
        environment->entries = entries;
    }
    text_free(&full_key);
}

void environment_set_hello(Environment *environment, const char *kernel, const char *arch, const Message *hello) {
    /* Users paste ENV_SUBJECT into a shell and the other two decide the status, so a subject has no say in them. */
    static const char *const reserved[] = {"op", ENV_SUBJECT, ENV_BAD_EXIT, ENV_TAKES_OTHER_SHARDS, NULL};
    for (size_t i = 0; i < hello->metadata_count; i++) {
        const KeyValue *fact = &hello->metadata[i];
        if (names_find(reserved, fact->key) < 0)
            environment_set(environment, kernel, arch, fact->key, fact->value);
    }
}

const char *environment_get(const Environment *environment, const char *kernel, const char *arch, const char *key) {
    Text full_key = entry_key(kernel, arch, key);
    size_t position = key_index_find(&environment->index, text_string(&full_key));
    text_free(&full_key);
    return position == KEY_ABSENT ? "" : environment->entries[position].value;
}

#define SEPARATOR " | "

/* Sorted, so that the same values give the same text in whatever order the shards were read. */
static const char *insert_value(Arena *arena, const char *list, const char *value) {
    size_t length = strlen(value);
    for (const char *item = list;;) {
        const char *end = strstr(item, SEPARATOR);
        int order = strncmp(item, value, length);
        if (order == 0 && (item[length] == '\0' || item + length == end))
            return list;
        if (order >= 0)
            return arena_printf(arena, "%.*s%s" SEPARATOR "%s", (int)(item - list), list, value, item);
        if (!end)
            return arena_printf(arena, "%s" SEPARATOR "%s", list, value);
        item = end + strlen(SEPARATOR);
    }
}

void environment_merge(Environment *environment, const Environment *from) {
    for (size_t i = 0; i < from->count; i++) {
        const EnvEntry *entry = &from->entries[i];
        const char *known = environment_get(environment, entry->kernel, entry->arch, entry->key);
        const char *value = *known ? insert_value(&environment->arena, known, entry->value) : entry->value;
        if (value && value != known && *entry->value)
            environment_set(environment, entry->kernel, entry->arch, entry->key, value);
    }
}

bool environment_is_bookkeeping(const EnvEntry *entry) {
    static const char *const keys[] = {ENV_STATUS,
                                       ENV_ROWS,
                                       ENV_STARTED,
                                       ENV_SHARD,
                                       ENV_SHARDS,
                                       ENV_SELECTION,
                                       ENV_ALLOW_UNSUPPORTED,
                                       ENV_SUBJECTS,
                                       ENV_DEPTH_IN_BASELINE,
                                       NULL};
    return *entry->kernel ? names_equal(entry->key, ENV_TAKES_OTHER_SHARDS) : names_find(keys, entry->key) >= 0;
}

bool environment_names_subject(const EnvEntry *entry) {
    return *entry->kernel && names_equal(entry->key, ENV_SUBJECT);
}

bool environment_out_of_memory(const Environment *environment) {
    return environment->arena.failed || environment->index.failed;
}

bool environment_save(const Environment *environment, const char *path, Error *error) {
    if (environment_out_of_memory(environment))
        return FAIL_NO_MEMORY(error);
    CsvWriter writer;
    csv_writer_init_schema(&writer, path, COLUMNS);
    for (size_t i = 0; i < environment->count; i++) {
        const EnvEntry *entry = &environment->entries[i];
        csv_put_text(&writer, entry->key);
        csv_put_text(&writer, entry->value);
        csv_put_text(&writer, entry->kernel);
        csv_put_text(&writer, entry->arch);
        csv_end_row(&writer);
    }
    return csv_writer_finish(&writer, error);
}

bool environment_load(Environment *environment, const char *path, Error *error) {
    CsvTable table;
    bool ok = csv_table_read(&table, path, &(CsvSchema){.columns = COLUMNS}, error);
    for (size_t row = 0; ok && row < table.rows; row++)
        environment_set(environment, cell_text(&table, row, COLUMN_KERNEL), cell_text(&table, row, COLUMN_ARCH),
                        cell_text(&table, row, COLUMN_KEY), cell_text(&table, row, COLUMN_VALUE));
    csv_table_free(&table);
    return ok && (!environment_out_of_memory(environment) || FAIL_NO_MEMORY(error));
}

void environment_free(Environment *environment) {
    key_index_free(&environment->index);
    arena_free(&environment->arena);
    *environment = (Environment){0};
}
