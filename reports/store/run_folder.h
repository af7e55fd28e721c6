/* One run's folder, as read back: results.csv, env.csv, mismatches.csv and heatmaps.csv. */
#pragma once

#include "base/csv/csv_table.h"
#include "reports/store/environment.h"
#include "reports/store/row.h"

#define RESULTS_FILE "results.csv"
#define ENV_FILE "env.csv"
#define MISMATCHES_FILE "mismatches.csv"
#define HEAT_MAPS_FILE "heatmaps.csv"

enum { RUN_MAX_SHARDS = 1000000 };

typedef enum {
    RUN_COMPLETE,
    RUN_INCOMPLETE, /* it was stopped, or is still going */
    RUN_SHORTENED,  /* it finished, but rows have gone missing since */
    RUN_UNMARKED    /* there is no env.csv to say */
} RunState;

typedef struct {
    const char *path;
    const char *identity; /* in a RunSet: the same however the run was named */
    ResultRow *rows;
    size_t count;
    Environment environment;
    RunState state;
    bool is_plan;
    int shard, shards; /* 1 of 1 if it is not sharded */
    CsvTable table;    /* holds the rows' texts */
    Arena arena;
} RunFolder;

/* `path` is a folder or a results file. In an incomplete run, a last line that was cut short is left out.
 * Free the folder even if this fails. */
bool run_folder_load(RunFolder *folder, const char *path, Error *error);
/* A key of the run itself; "" if absent. */
const char *run_folder_fact(const RunFolder *folder, const char *key);
void run_folder_free(RunFolder *folder);
