#include "reports/store/shards.h"

#include "base/numeric.h"

#include <string.h>

enum { MOST_LISTED = 20 };

/* The shards that one subject needs. */
typedef struct {
    const RunFolder *example;
    const EnvEntry *subject; /* NULL for shards that recorded none */
    bool *present;
} Family;

typedef struct {
    Family *families;
    size_t count;
    Arena *arena;
} Families;

static bool same_fact(const RunFolder *a, const RunFolder *b, const char *key) {
    return strcmp(run_folder_fact(a, key), run_folder_fact(b, key)) == 0;
}

bool run_folders_are_shards_together(const RunFolder *a, const RunFolder *b) {
    return a->shards > 1 && a->shards == b->shards && same_fact(a, b, ENV_SELECTION) && same_fact(a, b, ENV_LABEL) &&
           same_fact(a, b, ENV_PINS);
}

static bool same_subject(const EnvEntry *a, const EnvEntry *b) {
    return a && b ? strcmp(a->kernel, b->kernel) == 0 && strcmp(a->arch, b->arch) == 0 : a == b;
}

/* What a subject reports about itself, unless it only says where the shard ran. */
static bool is_version(const EnvEntry *entry, const EnvEntry *subject) {
    static const char *const places[] = {"visible_devices", "host", "path", "dir", "cache", "compute_units"};
    if (!*entry->kernel)
        return strcmp(entry->key, ENV_VERSION) == 0 || strcmp(entry->key, ENV_RECIPE) == 0;
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (strcasestr(entry->key, places[i]))
            return false;
    return same_subject(entry, subject) && strncmp(entry->key, "env.", 4) == 0;
}

static const char *value_in(const RunFolder *folder, const EnvEntry *entry) {
    return environment_get(&folder->environment, entry->kernel, entry->arch, entry->key);
}

/* An entry of either on which they disagree, or NULL. */
static const EnvEntry *find_other_version(const RunFolder *a, const RunFolder *b, const EnvEntry *subject) {
    const Environment *const both[] = {&a->environment, &b->environment};
    for (size_t side = 0; side < COUNT_OF(both); side++)
        for (size_t i = 0; i < both[side]->count; i++) {
            const EnvEntry *entry = &both[side]->entries[i];
            if (is_version(entry, subject) && strcmp(value_in(a, entry), value_in(b, entry)) != 0)
                return entry;
        }
    return NULL;
}

static bool is_split_like(const Family *family, const RunFolder *folder, const EnvEntry *subject) {
    return same_subject(family->subject, subject) && run_folders_are_shards_together(family->example, folder);
}

static void mark_present(Families *all, const RunFolder *folder, const EnvEntry *subject) {
    size_t at = 0;
    while (at < all->count && (!is_split_like(&all->families[at], folder, subject) ||
                               find_other_version(all->families[at].example, folder, subject)))
        at++;
    if (at == all->count) {
        Family *families = arena_grow(all->arena, all->families, all->count, sizeof *families);
        bool *present = ARENA_NEW(all->arena, bool, folder->shards + 1);
        if (!families || !present)
            return;
        all->families = families;
        families[all->count++] = (Family){folder, subject, present};
    }
    all->families[at].present[folder->shard] = true;
}

static void add_shard(Families *all, const RunFolder *folder) {
    bool has_subject = false;
    for (size_t i = 0; i < folder->environment.count; i++)
        if (environment_names_subject(&folder->environment.entries[i])) {
            mark_present(all, folder, &folder->environment.entries[i]);
            has_subject = true;
        }
    if (!has_subject)
        mark_present(all, folder, NULL);
}

/* Another family of the same split, with that subject; NULL if there is none. */
static const Family *find_relative(const Families *all, const Family *family, const EnvEntry *subject) {
    for (const Family *other = all->families; other < all->families + all->count; other++)
        if (other != family && is_split_like(other, family->example, subject))
            return other;
    return NULL;
}

static bool split_has_subjects(const Families *all, const Family *family) {
    for (const Family *other = all->families; other < all->families + all->count; other++)
        if (other->subject && run_folders_are_shards_together(other->example, family->example))
            return true;
    return false;
}

static void describe_missing(const Families *all, const Family *family, Text *text) {
    /* A shard that was given no cases may have started no subject; it counts for all of them. */
    const Family *subjectless = family->subject ? find_relative(all, family, NULL) : NULL;
    Text list = {0};
    int missing = 0, shards = family->example->shards;
    for (int shard = 1; shard <= shards; shard++)
        if (!family->present[shard] && !(subjectless && subjectless->present[shard]) && ++missing <= MOST_LISTED)
            text_printf(&list, "%s%d/%d", missing > 1 ? ", " : "", shard, shards);
    if (missing > MOST_LISTED)
        text_printf(&list, " and %d more", missing - MOST_LISTED);
    if (missing)
        text_printf(text, missing > 1 ? "Shards %s are missing" : "Shard %s is missing", text_string(&list));
    text_free(&list);
}

static void describe_family(const Families *all, const Family *family, Text *text) {
    if (family->subject)
        text_printf(text, " for %s on %s", family->subject->kernel, family->subject->arch);
    text_printf(text, " (found: %s)", family->example->path);
    const Family *rival = find_relative(all, family, family->subject);
    const EnvEntry *entry = rival ? find_other_version(family->example, rival->example, family->subject) : NULL;
    if (entry)
        text_printf(text, "; %s is of another version, since its %s is '%s', not '%s'", rival->example->path,
                    entry->key, value_in(rival->example, entry), value_in(family->example, entry));
}

const char **find_missing_shards(const RunFolder *folders, size_t count, Arena *arena) {
    Families all = {.arena = arena};
    for (size_t i = 0; i < count; i++)
        if (folders[i].shards > 1)
            add_shard(&all, &folders[i]);
    const char **clauses = ARENA_NEW(arena, const char *, all.count + 1);
    for (size_t i = 0, found = 0; i < all.count && !arena->failed; i++) {
        const Family *family = &all.families[i];
        Text text = {0};
        if (family->subject || !split_has_subjects(&all, family))
            describe_missing(&all, family, &text);
        if (text.length) {
            describe_family(&all, family, &text);
            clauses[found++] = arena_strdup(arena, text_string(&text));
        }
        arena->failed |= text.failed;
        text_free(&text);
    }
    return clauses;
}
