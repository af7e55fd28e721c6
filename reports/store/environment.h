/* env.csv: facts about a run and about each of its subjects. Start from {0}. */
#pragma once

#include "base/message/message.h"
#include "reports/store/key_index.h"

/* Keys of the run itself, whose kernel and arch are "". */
#define ENV_STATUS "status"       /* complete or incomplete */
#define ENV_ROWS "rows"           /* how many a complete run has */
#define ENV_STARTED "started"     /* UTC, as in 2026-01-31T09:30:00Z */
#define ENV_SHARD "shard"         /* from 1; absent if the run is not sharded */
#define ENV_SHARDS "shards"       /* how many there are */
#define ENV_SELECTION "selection" /* a digest of the cases before sharding, which the shards of one run share */
#define ENV_LABEL "label"
#define ENV_PINS "pins"
#define ENV_RECIPE "recipe" /* --recipe, if it was given */
#define ENV_VERSION "moecheck"
#define ENV_ALLOW_UNSUPPORTED "allow_unsupported" /* yes or no */
#define ENV_SUBJECTS "subjects"                   /* named, or default */
#define ENV_DEPTH_IN_BASELINE "depth_in_baseline" /* how far below its own --baseline the run lies, if it does */
/* A key of each subject: the arguments that name it, quoted for a shell, as in `--kernel w4a16 --device hip`. */
#define ENV_SUBJECT "subject"
#define ENV_BAD_EXIT "bad_exit"                     /* how it ended when its input did, unless that was with status 0 */
#define ENV_TAKES_OTHER_SHARDS "takes_other_shards" /* it declined this shard's rows, but not every other's */

typedef struct {
    const char *key, *value, *kernel, *arch;
} EnvEntry;

typedef struct {
    EnvEntry *entries;
    size_t count;
    KeyIndex index;
    Arena arena;
} Environment;

/* Both copy their texts and replace earlier values. Running out of memory is reported by environment_save. */
void environment_set(Environment *environment, const char *kernel, const char *arch, const char *key,
                     const char *value);
/* Every key of a subject's hello but `op`. */
void environment_set_hello(Environment *environment, const char *kernel, const char *arch, const Message *hello);
/* "" if absent. */
const char *environment_get(const Environment *environment, const char *kernel, const char *arch, const char *key);
/* Adds the entries of `from`. Where the two differ, the value lists both. */
void environment_merge(Environment *environment, const Environment *from);
/* Whether the entry tracks the run's progress, and says nothing about what ran. */
bool environment_is_bookkeeping(const EnvEntry *entry);
/* Each subject has one such entry. */
bool environment_names_subject(const EnvEntry *entry);
bool environment_out_of_memory(const Environment *environment);

bool environment_save(const Environment *environment, const char *path, Error *error);
bool environment_load(Environment *environment, const char *path, Error *error);
void environment_free(Environment *environment);
