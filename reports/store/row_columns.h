/* The columns of results.csv, mismatches.csv and heatmaps.csv, and how a row is written to each. */
#pragma once

#include "base/csv/csv_writer.h"
#include "reports/store/row.h"

typedef enum {
    RESULT_FORMAT,
    RESULT_GENERATOR,
    RESULT_KERNEL,
    RESULT_ARCH,
    RESULT_LABEL,
    RESULT_SPEC,
    RESULT_CASE,
    RESULT_DATA,
    RESULT_RANK,
    RESULT_RECIPE,
    RESULT_DISPATCH,
    RESULT_VERDICT,
    RESULT_CAUSE,
    RESULT_ELEMENTS,
    RESULT_OUTSIDE,
    RESULT_RMS_ERROR,
    RESULT_MAX_ERROR,
    RESULT_ENVELOPE,
    RESULT_GAIN,
    RESULT_DIAGNOSIS,
    RESULT_MESSAGE,
    RESULT_SECONDS,
    RESULT_ACTIVATIONS,
    RESULT_MODEL,
    RESULT_NOISE,
    RESULT_EXPECT,
    RESULT_FOR_KERNEL,
    RESULT_MISSED_DISPATCH,
    RESULT_OPTIONAL,
    RESULT_BASIS,
    RESULT_TOTAL_ERROR,
    RESULT_LEFT_OUT,
    RESULT_FINDINGS
} ResultColumn;

/* The other two files begin with the key of the row that they describe. */
enum { DETAIL_KERNEL, DETAIL_ARCH, DETAIL_LABEL, DETAIL_SPEC, DETAIL_COLUMN_COUNT };
enum {
    MISMATCH_CALL = DETAIL_COLUMN_COUNT,
    MISMATCH_TOKEN,
    MISMATCH_COLUMN,
    MISMATCH_GOT,
    MISMATCH_EXPECTED,
    MISMATCH_LO,
    MISMATCH_HI
};
enum { HEAT_TOKENS = DETAIL_COLUMN_COUNT, HEAT_HIDDEN, HEAT_CELLS };

/* In the enums' order. */
extern const CsvColumn RESULT_COLUMNS[], MISMATCH_COLUMNS[], HEAT_MAP_COLUMNS[];

enum { FIGURE_DIGITS = 6 };

/* Four cells: kernel, arch, label and spec. */
void row_write_key(CsvWriter *writer, const ResultRow *row);
/* Whole lines. */
void row_write_result(CsvWriter *writer, const ResultRow *row);
void row_write_mismatches(CsvWriter *writer, const ResultRow *row);
void row_write_heat_map(CsvWriter *writer, const ResultRow *row);

/* A digit for each cell and a bar around each row, as in |0090|0090|. The bars keep it from being read as a number. */
void heat_map_format(const HeatMap *map, Text *text);
/* Sets rows, columns and cells. */
bool heat_map_parse(HeatMap *map, const char *text, Error *error);
