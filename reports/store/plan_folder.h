/* Reads plan.csv as if it were a run, so that two plans compare as two runs do. A row's kernel is "plan", its label is
 * the backend that was forced, if any, and its dispatch is the backend chosen, with the padding. */
#pragma once

#include "reports/store/run_folder.h"

#define PLAN_FILE "plan.csv"

/* `path` is the file. Free the folder even if this fails. */
bool plan_folder_load(RunFolder *folder, const char *path, Error *error);
