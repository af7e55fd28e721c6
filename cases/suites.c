#include "cases/suites.h"

#include "base/files.h"
#include "base/names.h"
#include "base/paths.h"
#include "cases/case_file.h"
#include "cases/spec/spec_keys.h"

static const char **suite_names(Arena *arena, Error *error) {
    const char *folder = paths_data(arena, "suites");
    if (!folder)
        error_format(error, "out of memory");
    return folder ? folder_list(arena, folder, ".csv", error) : NULL;
}

static const char *suite_path(const char *name, Arena *arena) {
    return arena_printf(arena, "%s/suites/%s.csv", paths_data_folder(), name);
}

bool suite_read(SpecList *list, const char *name, uint64_t default_seed, Error *error) {
    const char **names = suite_names(&list->arena, error);
    int index = 0;
    if (!names)
        return false;
    if (!names_choose(names, "suite", name, &index, error))
        return FAIL(error, "%s%s", error->message, path_exists(name) ? ". For a file of cases, use --cases" : "");
    const char *path = suite_path(names[index], &list->arena);
    return path ? case_file_read(list, path, NULL, default_seed, error) : FAIL_NO_MEMORY(error);
}

static bool describe(KeyValue *suite, Arena *arena, Error *error) {
    const char *path = suite_path(suite->key, arena);
    CsvTable table = {0};
    bool ok = path && csv_table_read(&table, path, &(CsvSchema){.columns = SPEC_KEY_NAMES}, error) &&
              (suite->value = arena_strdup(arena, table.description));
    csv_table_free(&table);
    return ok || (arena->failed && FAIL_NO_MEMORY(error));
}

const KeyValue *suites_list(Arena *arena, Error *error) {
    const char **names = suite_names(arena, error);
    size_t count = 0;
    while (names && names[count])
        count++;
    KeyValue *suites = names ? ARENA_NEW(arena, KeyValue, count + 1) : NULL;
    if (names && !suites)
        error_format(error, "out of memory");
    for (size_t i = 0; suites && i < count; i++) {
        suites[i].key = names[i];
        if (!describe(&suites[i], arena, error))
            return NULL;
    }
    return suites;
}
