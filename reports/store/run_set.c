#include "reports/store/run_set.h"

#include "base/files.h"
#include "reports/store/plan_folder.h"
#include "reports/store/shards.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { DEEPEST_FOLDER = 8 };

typedef struct {
    RunSet *set;
    KeyIndex seen;
    size_t found;
    bool skips_tries;
} Search;

/* A run that is named twice, or reached through a link, counts once. */
static bool add_folder(Search *search, const char *path, const char *file, int depth, Error *error) {
    RunSet *set = search->set;
    char resolved[PATH_MAX];
    const char *identity = arena_strdup(&set->arena, realpath(file, resolved) ? resolved : file);
    search->found++;
    if (identity && key_index_find(&search->seen, identity) != KEY_ABSENT)
        return true;
    RunFolder *folders = arena_grow(&set->arena, set->folders, set->count, sizeof *folders);
    if (!folders || !identity)
        return FAIL_NO_MEMORY(error);
    key_index_add(&search->seen, identity, 0);
    set->folders = folders;
    RunFolder *folder = &folders[set->count++];
    if (strcmp(path_name(file), PLAN_FILE) == 0 ? !plan_folder_load(folder, file, error)
                                                : !run_folder_load(folder, path, error))
        return false;
    folder->identity = identity;
    long depth_in_baseline = strtol(run_folder_fact(folder, ENV_DEPTH_IN_BASELINE), NULL, 10);
    if (search->skips_tries && depth_in_baseline > 0 && depth_in_baseline <= depth)
        run_folder_free(&folders[--set->count]);
    return true;
}

static bool search_folder(Search *search, const char *path, int depth, Error *error) {
    Arena *arena = &search->set->arena;
    static const char *const marks[] = {RESULTS_FILE, PLAN_FILE, ENV_FILE, NULL};
    for (const char *const *mark = marks; *mark; mark++) {
        const char *file = path_join(arena, path, *mark);
        if (!file)
            return FAIL_NO_MEMORY(error);
        if (path_exists(file))
            return add_folder(search, path, file, depth, error);
    }
    const char **names = folder_list(arena, path, "", error);
    if (!names)
        return false;
    for (; *names && depth < DEEPEST_FOLDER; names++) {
        const char *child = path_join(arena, path, *names);
        if (!child)
            return FAIL_NO_MEMORY(error);
        if (path_is_folder(child) && !search_folder(search, child, depth + 1, error))
            return false;
    }
    return true;
}

static bool search_path(Search *search, const char *path, Error *error) {
    if (!path_exists(path))
        return FAIL(error, "%s does not exist; expected the folder of a run", path);
    if (!path_is_folder(path))
        return add_folder(search, path, path, 0, error);
    search->found = 0;
    return search_folder(search, path, 0, error) &&
           (search->found || FAIL(error, "there is no " RESULTS_FILE " or " PLAN_FILE " in %s or below it", path));
}

/* Insertion sort: it is stable, so runs with no date keep the order in which they were named. */
static void sort_by_age(RunSet *set) {
    for (size_t i = 1; i < set->count; i++) {
        RunFolder folder = set->folders[i];
        const char *started = run_folder_fact(&folder, ENV_STARTED);
        size_t place = i;
        for (; place && *started && strcmp(run_folder_fact(&set->folders[place - 1], ENV_STARTED), started) > 0;
             place--)
            set->folders[place] = set->folders[place - 1];
        set->folders[place] = folder;
    }
}

void run_set_add_gap(RunSet *set, const char *clause) {
    const char **gaps = arena_grow(&set->arena, (void *)set->gaps, set->gap_count, sizeof *gaps);
    if (gaps && clause) {
        set->gaps = gaps;
        gaps[set->gap_count++] = clause;
    }
}

static void take_stock(RunSet *set, const RunFolder *folder) {
    set->rows += folder->count;
    environment_merge(&set->environment, &folder->environment);
    if (folder->state == RUN_INCOMPLETE)
        run_set_add_gap(
            set, arena_printf(&set->arena, "%s is incomplete; finish it with moecheck run --resume", folder->path));
    if (folder->state == RUN_SHORTENED)
        run_set_add_gap(set, arena_printf(&set->arena,
                                          "%s is incomplete: it has fewer rows than were written to it. If you removed "
                                          "them, correct 'rows' in its env.csv",
                                          folder->path));
}

static bool load(Search search, const char *const *paths, size_t path_count, bool whole, Error *error) {
    RunSet *set = search.set;
    *set = (RunSet){0};
    bool ok = true;
    for (size_t i = 0; ok && i < path_count; i++)
        ok = search_path(&search, paths[i], error);
    key_index_free(&search.seen);
    if (!ok)
        return false;
    sort_by_age(set);
    for (size_t i = 0; i < set->count; i++)
        take_stock(set, &set->folders[i]);
    for (const char **gap = whole ? find_missing_shards(set->folders, set->count, &set->arena) : NULL; gap && *gap;
         gap++)
        run_set_add_gap(set, *gap);
    return !(set->arena.failed || environment_out_of_memory(&set->environment)) || FAIL_NO_MEMORY(error);
}

bool run_set_load(RunSet *set, const char *const *paths, size_t path_count, bool whole, Error *error) {
    return load((Search){.set = set}, paths, path_count, whole, error);
}

bool run_set_load_baseline(RunSet *set, const char *path, Error *error) {
    char resolved[PATH_MAX];
    if (!load((Search){.set = set, .skips_tries = true}, &path, 1, true, error))
        return false;
    if (!(set->root = arena_printf(&set->arena, "%s/", realpath(path, resolved) ? resolved : path)))
        return FAIL_NO_MEMORY(error);
    return set->count || FAIL(error, "%s holds only runs that were gated on it; name the baseline's own folder", path);
}

bool run_set_next(const RunSet *set, RunRow *at) {
    const RunFolder *folder = at->folder ? at->folder : set->folders;
    size_t next = at->folder ? (size_t)(at->row - folder->rows) + 1 : 0;
    for (; folder && folder < set->folders + set->count; folder++, next = 0)
        if (next < folder->count) {
            *at = (RunRow){&folder->rows[next], folder};
            return true;
        }
    return false;
}

void run_set_free(RunSet *set) {
    for (size_t i = 0; i < set->count; i++)
        run_folder_free(&set->folders[i]);
    environment_free(&set->environment);
    arena_free(&set->arena);
    *set = (RunSet){0};
}
