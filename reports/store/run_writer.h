/* Writes a run's folder so that no finished row is lost: each is on the disk when run_writer_add returns, and the
 * folder says `incomplete` until run_writer_finish. One process at a time may write to a folder. */
#pragma once

#include "reports/store/run_folder.h"

typedef struct RunWriter RunWriter;

typedef enum {
    RUN_WRITER_NEW,    /* refuses a folder that holds a run */
    RUN_WRITER_RESUME, /* keeps the rows that are there, if any */
    RUN_WRITER_REPLACE
} RunWriterMode;

/* Creates the folder and locks it. An earlier run's files stay as they are until the first save or add. */
RunWriter *run_writer_open(const char *folder, RunWriterMode mode, Error *error);
/* What is being resumed: no rows and no environment if there was nothing. */
const RunFolder *run_writer_earlier(const RunWriter *writer);
/* The earlier row with this row's kernel, arch, label and spec, or NULL. It may be amended until the first save. */
ResultRow *run_writer_find_earlier(RunWriter *writer, const ResultRow *row);

/* Starts as the earlier run's, if any. The writer sets status, rows, started, `moecheck` (the version) and `host`. */
Environment *run_writer_environment(RunWriter *writer);
/* Writes the environment as it now stands. */
bool run_writer_save(RunWriter *writer, Error *error);
bool run_writer_has_saved(const RunWriter *writer);
/* Appends the row, with its mismatches and its heat map. */
bool run_writer_add(RunWriter *writer, const ResultRow *row, Error *error);
/* Marks the run complete. */
bool run_writer_finish(RunWriter *writer, Error *error);
/* Unlocks and frees. Accepts NULL. */
void run_writer_close(RunWriter *writer);
