#include "reports/store/shard_gaps.h"

#include <string.h>

enum { MOST_LISTED = 20 };

typedef struct {
    const RunFolder *example;
    const char *split, *subject; /* the subject is "" for shards that recorded none */
    bool *present;
} Family;

typedef struct {
    Family *families;
    size_t count;
    KeyIndex index;
    Arena *arena;
} Families;

static const char *family_key(Arena *arena, const char *split, const char *subject) {
    const char *key = arena_printf(arena, "%s\x1f%s", split, subject);
    return key ? key : "";
}

static void mark_present(Families *all, const RunFolder *folder, const char *split, const char *subject) {
    Family *families = arena_grow(all->arena, all->families, all->count, sizeof *families);
    if (!families || !split || !subject)
        return;
    all->families = families;
    size_t position = key_index_add(&all->index, family_key(all->arena, split, subject), all->count);
    if (position == all->count)
        families[all->count++] = (Family){folder, split, subject, ARENA_NEW(all->arena, bool, folder->shards + 1)};
    if (!all->arena->failed)
        families[position].present[folder->shard] = true;
}

static void add_shard(Families *all, const RunFolder *folder) {
    const char *split = arena_printf(all->arena, "%d\x1f%s\x1f%s", folder->shards,
                                     run_folder_fact(folder, ENV_SELECTION), run_folder_fact(folder, ENV_LABEL));
    bool has_subject = false;
    for (size_t i = 0; i < folder->environment.count; i++) {
        const EnvEntry *entry = &folder->environment.entries[i];
        if (*entry->kernel && strcmp(entry->key, ENV_SUBJECT) == 0) {
            mark_present(all, folder, split, arena_printf(all->arena, "%s on %s", entry->kernel, entry->arch));
            has_subject = true;
        }
    }
    if (!has_subject)
        mark_present(all, folder, split, "");
}

/* A shard that was given no cases may have started no subject; it counts for all of them. */
static const bool *subjectless_shards(Families *all, const Family *family) {
    size_t position = key_index_find(&all->index, family_key(all->arena, family->split, ""));
    return position == KEY_ABSENT ? family->present : all->families[position].present;
}

static bool split_has_subjects(const Families *all, const Family *family) {
    for (size_t i = 0; i < all->count; i++)
        if (*all->families[i].subject && strcmp(all->families[i].split, family->split) == 0)
            return true;
    return false;
}

static void report_family(RunSet *set, Families *all, const Family *family) {
    const bool *also_present = subjectless_shards(all, family);
    Text list = {0};
    int missing = 0;
    for (int shard = 1; shard <= family->example->shards; shard++)
        if (!family->present[shard] && !also_present[shard] && ++missing <= MOST_LISTED)
            text_printf(&list, "%s%d/%d", missing > 1 ? ", " : "", shard, family->example->shards);
    if (missing > MOST_LISTED)
        text_printf(&list, " and %d more", missing - MOST_LISTED);
    if (missing)
        run_set_add_gap(set,
                        arena_printf(&set->arena, "%s %s %s missing%s%s (found: %s).", missing > 1 ? "Shards" : "Shard",
                                     text_string(&list), missing > 1 ? "are" : "is", *family->subject ? " for " : "",
                                     family->subject, family->example->path));
    text_free(&list);
}

void find_missing_shards(RunSet *set) {
    Families all = {.arena = &set->arena};
    for (size_t i = 0; i < set->count; i++)
        if (set->folders[i].shards > 1)
            add_shard(&all, &set->folders[i]);
    set->arena.failed |= all.index.failed;
    for (size_t i = 0; i < all.count && !set->arena.failed; i++)
        if (*all.families[i].subject || !split_has_subjects(&all, &all.families[i]))
            report_family(set, &all, &all.families[i]);
    key_index_free(&all.index);
}
