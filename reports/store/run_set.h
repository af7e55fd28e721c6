/* Several runs or shards, read together, with whatever is missing from them. */
#pragma once

#include "reports/store/run_folder.h"

typedef struct {
    RunFolder *folders; /* oldest first */
    size_t count, rows;
    const char *root;        /* of a baseline: its resolved path, with a slash at the end */
    Environment environment; /* of them all */
    /* A clause for each incomplete run and each run that lacks shards. */
    const char **gaps;
    size_t gap_count;
    Arena arena;
} RunSet;

/* A row and the run that it came from. */
typedef struct {
    const ResultRow *row;
    const RunFolder *folder;
} RunRow;

/* Each path is a run's or a plan's folder, its CSV file, or a folder that holds such folders at any depth.
 * With `whole`, a missing shard is a gap. Free the set even if this fails. */
bool run_set_load(RunSet *set, const char *const *paths, size_t path_count, bool whole, Error *error);
/* Likewise, but leaves out runs below `path` that were themselves gated on it: those are tries, not baselines. */
bool run_set_load_baseline(RunSet *set, const char *path, Error *error);
/* Steps to the next row of the set, from {0}. False after the last. */
bool run_set_next(const RunSet *set, RunRow *at);
/* Borrows the clause. */
void run_set_add_gap(RunSet *set, const char *clause);
void run_set_free(RunSet *set);
