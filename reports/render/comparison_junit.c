#include "reports/render/comparison_output.h"

#include "base/files.h"
#include "reports/render/row_words.h"

#include <math.h>
#include <string.h>

/* Appends `words` as XML text, and empties it for the next use. */
static void take_escaped(Text *xml, Text *words) {
    static const char specials[] = "<>&\"";
    static const char *const entities[] = {"&lt;", "&gt;", "&amp;", "&quot;"};
    xml->failed |= words->failed;
    if (!words->length)
        return;
    make_printable(words->data);
    for (const char *rest = words->data; *rest;) {
        size_t plain = strcspn(rest, specials);
        text_append(xml, rest, plain);
        rest += plain;
        if (*rest)
            text_printf(xml, "%s", entities[strchr(specials, *rest++) - specials]);
    }
    words->length = 0;
}

static bool is_skipped(const Change *change) {
    const ResultRow *after = change->after.row;
    return !change_is_regression(change->kind) &&
           (!after || after->verdict != VERDICT_PASS || change->kind == CHANGE_INCOMPARABLE);
}

static void append_outcome(Text *xml, const Change *change, const char *element, Text *words) {
    const ResultRow *after = change->after.row;
    text_printf(xml, "<%s message=\"", element);
    text_printf(words, "%s%s%s", CHANGE_NAMES[change->kind], *change->note ? ": " : "", change->note);
    if (after && after->verdict != VERDICT_PASS && change->kind != CHANGE_LOST) {
        text_printf(words, "; ");
        describe_outcome(after, words);
    }
    take_escaped(xml, words);
    text_printf(xml, "\">");
    describe_replay(change_row(change), words);
    take_escaped(xml, words);
    text_printf(xml, "</%s>", element);
}

/* The spec is in the name because CI systems follow a test by its name, and case names are not unique. */
static void append_case(Text *xml, const Change *change, Text *words) {
    const ResultRow *row = change_row(change).row;
    text_printf(xml, "    <testcase classname=\"");
    describe_subject(row, words);
    take_escaped(xml, words);
    text_printf(xml, "\" name=\"");
    text_printf(words, "%s [%s]", row->case_name, row->spec);
    take_escaped(xml, words);
    text_printf(xml, "\" time=\"%.3f\">", change->after.row && isfinite(row->seconds) ? row->seconds : 0);
    if (change_is_regression(change->kind) || is_skipped(change))
        append_outcome(xml, change, is_skipped(change) ? "skipped" : "failure", words);
    text_printf(xml, "</testcase>\n");
}

static void append_objection(Text *xml, const Objection *objection, Text *words) {
    const char *element = objection->status == STATUS_FAILED ? "failure" : "error";
    text_printf(xml, "    <testcase classname=\"moecheck\" name=\"%s\"><%s message=\"",
                objection->status == STATUS_FAILED ? "the run is as expected" : "the runs can be compared", element);
    text_printf(words, "%s", objection->clause);
    take_escaped(xml, words);
    text_printf(xml, "\">");
    if (objection->example.row)
        describe_replay(objection->example, words);
    take_escaped(xml, words);
    text_printf(xml, "</%s></testcase>\n", element);
}

bool comparison_save_junit(const Decision *decision, const char *path, Error *error) {
    const Comparison *comparison = decision->comparison;
    size_t skipped = 0, errors = 0;
    for (size_t i = 0; i < decision->objection_count; i++)
        errors += decision->objections[i].status == STATUS_NO_VERDICT;
    for (size_t i = 0; i < comparison->count; i++)
        skipped += is_skipped(&comparison->changes[i]);
    char totals[160];
    snprintf(totals, sizeof totals, "name=\"moecheck\" tests=\"%zu\" failures=\"%zu\" errors=\"%zu\"",
             comparison->count + decision->objection_count,
             comparison_regressions(comparison) + decision->objection_count - errors, errors);

    Text xml = {0}, words = {0};
    text_printf(&xml, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites %s>\n  <testsuite %s skipped=\"%zu\">\n",
                totals, totals, skipped);
    for (size_t i = 0; i < decision->objection_count; i++)
        append_objection(&xml, &decision->objections[i], &words);
    for (size_t i = 0; i < comparison->count; i++)
        append_case(&xml, &comparison->changes[i], &words);
    text_printf(&xml, "  </testsuite>\n</testsuites>\n");
    bool ok = xml.failed ? FAIL_NO_MEMORY(error) : file_write(path, xml.data, xml.length, error);
    text_free(&xml);
    text_free(&words);
    return ok;
}
