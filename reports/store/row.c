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
    row.diagnosis = row.message = row.activations = row.model = row.for_kernel = row.left_out = row.findings = "";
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

/* Steps to the next item of a list, from a length of 0. */
static bool next_item(const char **item, size_t *length) {
    *item += *length;
    *item += *length && **item ? strlen(LIST_SEPARATOR) : 0;
    const char *end = strstr(*item, LIST_SEPARATOR);
    *length = end ? (size_t)(end - *item) : strlen(*item);
    return *length > 0;
}

bool list_has(const char *list, const char *item, size_t length) {
    for (size_t own_length = 0; next_item(&list, &own_length);)
        if (own_length == length && memcmp(list, item, length) == 0)
            return true;
    return false;
}

const char *list_first_missing(const char *list, const char *items, size_t *length) {
    for (*length = 0; next_item(&items, length);)
        if (!list_has(list, items, *length))
            return items;
    return NULL;
}

bool row_leaves_out_as_much(const ResultRow *row, const ResultRow *other) {
    size_t length;
    return !list_first_missing(row->left_out, other->left_out, &length);
}

bool row_has_wrong_values(const ResultRow *row) {
    return row->cause >= CAUSE_NAN || (row->cause == CAUSE_PADDING && row->outside > 0);
}
