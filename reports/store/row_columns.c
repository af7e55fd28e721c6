#include "reports/store/row_columns.h"

#include <math.h>
#include <string.h>

enum { SECONDS_DIGITS = 3, ELEMENT_DIGITS = 9 };

const CsvColumn RESULT_COLUMNS[] = {
    {.name = "format"},
    {.name = "generator"},
    {.name = "kernel", .required = true},
    {.name = "arch", .required = true},
    {.name = "label"},
    {.name = "spec", .required = true},
    {.name = "case"},
    {.name = "data"},
    {.name = "rank"},
    {.name = "recipe"},
    {.name = "dispatch"},
    {.name = "verdict", .required = true},
    {.name = "cause"},
    {.name = "elements"},
    {.name = "outside"},
    {.name = "rms_error"},
    {.name = "max_error"},
    {.name = "envelope"},
    {.name = "gain"},
    {.name = "diagnosis"},
    {.name = "message"},
    {.name = "seconds"},
    {.name = "activations"},
    {.name = "model"},
    {.name = "noise"},
    {.name = "expect"},
    {.name = "for_kernel"},
    {.name = "missed_dispatch"},
    {.name = "optional"},
    {.name = "basis"},
    {.name = "total_error"},
    {.name = "left_out"},
    {.name = "findings"},
    {0},
};
const CsvColumn MISMATCH_COLUMNS[] = {
    {.name = "kernel", .required = true},
    {.name = "arch", .required = true},
    {.name = "label"},
    {.name = "spec", .required = true},
    {.name = "call"},
    {.name = "token", .required = true},
    {.name = "column", .required = true},
    {.name = "got", .required = true},
    {.name = "expected", .required = true},
    {.name = "lo", .required = true},
    {.name = "hi", .required = true},
    {0},
};
const CsvColumn HEAT_MAP_COLUMNS[] = {
    {.name = "kernel", .required = true},
    {.name = "arch", .required = true},
    {.name = "label"},
    {.name = "spec", .required = true},
    {.name = "tokens", .required = true},
    {.name = "hidden", .required = true},
    {.name = "cells", .required = true},
    {0},
};

void row_write_key(CsvWriter *writer, const ResultRow *row) {
    csv_put_text(writer, row->kernel);
    csv_put_text(writer, row->arch);
    csv_put_text(writer, row->label);
    csv_put_text(writer, row->spec);
}

void row_write_result(CsvWriter *writer, const ResultRow *row) {
    csv_put_integer(writer, row->format);
    csv_put_integer(writer, row->generator);
    row_write_key(writer, row);
    csv_put_text(writer, row->case_name);
    csv_put_text(writer, row->data);
    csv_put_integer(writer, row->rank);
    csv_put_text(writer, row->recipe);
    csv_put_text(writer, row->dispatch);
    csv_put_text(writer, VERDICT_NAMES[row->verdict]);
    csv_put_text(writer, CAUSE_NAMES[row->cause]);
    csv_put_integer(writer, row->elements);
    csv_put_integer(writer, row->outside);
    csv_put_number(writer, row->rms_error, FIGURE_DIGITS);
    csv_put_number(writer, row->max_error, FIGURE_DIGITS);
    csv_put_number(writer, row->envelope, FIGURE_DIGITS);
    csv_put_number(writer, row->gain, FIGURE_DIGITS);
    csv_put_text(writer, row->diagnosis);
    csv_put_text(writer, row->message);
    csv_put_number(writer, row->seconds, SECONDS_DIGITS);
    csv_put_text(writer, row->activations);
    csv_put_text(writer, row->model);
    csv_put_number(writer, row->noise, FIGURE_DIGITS);
    csv_put_text(writer, CAUSE_NAMES[row->expect]);
    csv_put_text(writer, row->for_kernel);
    csv_put_integer(writer, row->missed_dispatch);
    csv_put_integer(writer, row->optional);
    csv_put_text(writer, BASIS_NAMES[row->basis]);
    csv_put_number(writer, row->total_error, FIGURE_DIGITS);
    csv_put_text(writer, row->left_out);
    csv_put_text(writer, row->findings);
    csv_end_row(writer);
}

/* A NaN here is what the kernel wrote, not a missing figure. */
static void put_element(CsvWriter *writer, double value) {
    if (isnan(value))
        csv_put_text(writer, "nan");
    else
        csv_put_number(writer, value, ELEMENT_DIGITS);
}

void row_write_mismatches(CsvWriter *writer, const ResultRow *row) {
    for (int i = 0; i < row->mismatch_count; i++) {
        const Mismatch *mismatch = &row->mismatches[i];
        row_write_key(writer, row);
        csv_put_integer(writer, mismatch->call);
        csv_put_integer(writer, mismatch->token);
        csv_put_integer(writer, mismatch->column);
        put_element(writer, mismatch->got);
        put_element(writer, mismatch->expected);
        put_element(writer, mismatch->lo);
        put_element(writer, mismatch->hi);
        csv_end_row(writer);
    }
}

void row_write_heat_map(CsvWriter *writer, const ResultRow *row) {
    if (!row->heat_map)
        return;
    Text cells = {0};
    heat_map_format(row->heat_map, &cells);
    writer->pending.failed |= cells.failed;
    row_write_key(writer, row);
    csv_put_integer(writer, row->heat_map->tokens);
    csv_put_integer(writer, row->heat_map->hidden);
    csv_put_text(writer, text_string(&cells));
    csv_end_row(writer);
    text_free(&cells);
}

void heat_map_format(const HeatMap *map, Text *text) {
    text_append(text, "|", 1);
    for (int row = 0; row < map->rows; row++) {
        char digits[HEAT_COLUMNS];
        for (int column = 0; column < map->columns; column++)
            digits[column] = (char)('0' + map->cells[row][column]);
        text_append(text, digits, (size_t)map->columns);
        text_append(text, "|", 1);
    }
}

bool heat_map_parse(HeatMap *map, const char *text, Error *error) {
    map->rows = map->columns = 0;
    while (text[0] == '|' && text[1] && map->rows < HEAT_ROWS) {
        size_t width = strspn(++text, "0123456789");
        if (!width || width > HEAT_COLUMNS || (map->rows && (int)width != map->columns))
            break;
        for (size_t column = 0; column < width; column++)
            map->cells[map->rows][column] = (uint8_t)(text[column] - '0');
        map->columns = (int)width;
        map->rows++;
        text += width;
    }
    return (map->rows && strcmp(text, "|") == 0) ||
           FAIL(error, "expected up to %d rows of up to %d digits, as in |0090|0090|", HEAT_ROWS, HEAT_COLUMNS);
}
