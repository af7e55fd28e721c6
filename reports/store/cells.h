/* Cells of the files that moecheck writes, read back after a spreadsheet may have saved them. */
#pragma once

#include "base/csv/csv_table.h"

/* The text that was written. It lives as long as the table. */
const char *cell_text(const CsvTable *table, size_t row, int column);
/* NaN if the cell is blank. */
bool cell_figure(const CsvTable *table, size_t row, int column, double *value, Error *error);
/* A spec as moecheck writes it: no spaces, and lower case except in free text. NULL if memory ran out. */
const char *cell_spec(const CsvTable *table, size_t row, int column, Arena *arena);

void fold_case(char *text, size_t length);
