/* A plan as a row of plan.csv, and as text for a terminal. */
#pragma once

#include "base/csv/csv_writer.h"
#include "planner/plan.h"

/* Ends with NULL. */
extern const char *const PLAN_COLUMNS[];
/* `forced` may be NULL. */
void plan_put_row(const Plan *plan, const char *spec_text, const char *rules, const char *forced, CsvWriter *writer);

/* One line, then each finding and each cure. With `why`, also the backends that were not chosen. */
void plan_print(const Plan *plan, bool why, FILE *stream);
