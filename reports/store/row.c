#include "reports/store/row.h"

#include "reports/store/cells.h"

#include <math.h>
#include <string.h>

const char *const BASIS_NAMES[] = {"", "declared", "found", "class", NULL};
const char *const VERDICT_NAMES[] = {"pass", "fail", "inconclusive", "unsupported", NULL};
const char *const CAUSE_NAMES[] = {"",         "crash", "timeout", "protocol", "reshape", "padding",  "overrun", "race",
                                   "overread", "error", "nan",     "mismatch", "drift",   "unstable", NULL};

ResultRow row_blank(void) {
    ResultRow row = {.format = REPORT_FORMAT_VERSION};
    row.kernel = row.arch = row.label = row.spec = row.case_name = row.data = row.recipe = row.dispatch = "";
    row.diagnosis = row.message = row.activations = row.model = row.for_kernel = row.left_out = "";
    row.rms_error = row.max_error = row.envelope = row.gain = row.noise = row.total_error = NAN;
    return row;
}

void row_subject_key(const ResultRow *row, Text *key) {
    const char *const names[] = {row->kernel, row->arch, row->label};
    key->length = 0;
    for (int i = 0; i < 3; i++) {
        text_append(key, names[i], strlen(names[i]));
        text_append(key, "\x1f", 1);
    }
    fold_case(key->data, key->length);
}

void row_key(const ResultRow *row, Text *key) {
    row_subject_key(row, key);
    text_append(key, row->spec, strlen(row->spec));
}

bool row_is_judged(const ResultRow *row) {
    return row->verdict == VERDICT_PASS || row->verdict == VERDICT_FAIL;
}

int row_badness(const ResultRow *row) {
    static const int badness[] = {
        [VERDICT_UNSUPPORTED] = 0, [VERDICT_PASS] = 1, [VERDICT_INCONCLUSIVE] = 2, [VERDICT_FAIL] = 3};
    return badness[row->verdict];
}

bool row_has_cause(const ResultRow *row, Cause cause) {
    bool was_error = row->cause == CAUSE_RESHAPE && strcasestr(row->message, "divisible by") &&
                     !strcasestr(row->message, "must be divisible by");
    return row->cause == cause || (cause == CAUSE_ERROR && was_error);
}

bool row_fails_as_expected(const ResultRow *row) {
    return row->expect && row_has_cause(row, row->expect);
}

/* Steps to the next value of a left_out list, from a length of 0. */
static bool next_value(const char **value, size_t *length) {
    *value += *length;
    *value += *length && **value ? strlen(LEFT_OUT_SEPARATOR) : 0;
    const char *end = strstr(*value, LEFT_OUT_SEPARATOR);
    *length = end ? (size_t)(end - *value) : strlen(*value);
    return *length > 0;
}

bool row_leaves_out(const ResultRow *row, const char *value, size_t length) {
    const char *own = row->left_out;
    for (size_t own_length = 0; next_value(&own, &own_length);)
        if (own_length == length && memcmp(own, value, length) == 0)
            return true;
    return false;
}

bool row_leaves_out_as_much(const ResultRow *row, const ResultRow *other) {
    const char *value = other->left_out;
    for (size_t length = 0; next_value(&value, &length);)
        if (!row_leaves_out(row, value, length))
            return false;
    return true;
}

bool row_has_wrong_values(const ResultRow *row) {
    return row->cause >= CAUSE_NAN || (row->cause == CAUSE_PADDING && row->outside > 0);
}
