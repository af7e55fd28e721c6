#include "reports/render/comparison_output.h"

#include "reports/store/row_columns.h"

#include <math.h>

static const char *const COLUMNS[] = {"change",    "kernel",       "arch",    "label", "spec",
                                      "case",      "base_verdict", "verdict", "cause", "base_rms_error",
                                      "rms_error", "diagnosis",    "message", "note",  NULL};

static void put_change(CsvWriter *writer, const Change *change) {
    const ResultRow *row = change_row(change).row, *before = change->before.row, *after = change->after.row;
    csv_put_text(writer, CHANGE_NAMES[change->kind]);
    row_write_key(writer, row);
    csv_put_text(writer, row->case_name);
    csv_put_text(writer, before ? VERDICT_NAMES[before->verdict] : "");
    csv_put_text(writer, after ? VERDICT_NAMES[after->verdict] : "");
    csv_put_text(writer, after ? CAUSE_NAMES[after->cause] : "");
    csv_put_number(writer, before ? before->rms_error : NAN, FIGURE_DIGITS);
    csv_put_number(writer, after ? after->rms_error : NAN, FIGURE_DIGITS);
    csv_put_text(writer, after ? after->diagnosis : "");
    csv_put_text(writer, after ? after->message : "");
    csv_put_text(writer, change->note);
    csv_end_row(writer);
}

bool comparison_save_csv(const Comparison *comparison, const char *path, Error *error) {
    CsvWriter writer;
    csv_writer_init(&writer, path, COLUMNS);
    for (int kind = 0; kind < CHANGE_KIND_COUNT; kind++)
        for (size_t i = 0; i < comparison->count; i++)
            if (comparison->changes[i].kind == (ChangeKind)kind)
                put_change(&writer, &comparison->changes[i]);
    return csv_writer_finish(&writer, error);
}
