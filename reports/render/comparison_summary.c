#include "reports/render/comparison_output.h"

#include "reports/render/environment_changes.h"
#include "reports/render/row_words.h"

/* No one item, escaped, is longer than ITEM_BYTES. */
enum { MOST_REGRESSIONS = 15, MOST_OTHERS = 8, ITEM_BYTES = 15000, CLOSING_BYTES = 3000 };

static bool has_room(const Document *document) {
    return document->text.length + ITEM_BYTES + CLOSING_BYTES < SUMMARY_MAX_BYTES;
}

static void add_rows(Document *document, const Comparison *comparison, ChangeKind kind) {
    static const char *const titles[CHANGE_KIND_COUNT] = {
        [CHANGE_NEW_FAILURE] = "New failures",      [CHANGE_DEGRADED] = "Degraded",           [CHANGE_LOST] = "Lost",
        [CHANGE_KNOWN_FAILURE] = "Known failures",  [CHANGE_STILL_FAILING] = "Still failing", [CHANGE_FIXED] = "Fixed",
        [CHANGE_CHANGED] = "Changed, with no loss",
    };
    size_t count = comparison->counts[kind], listed = 0;
    if (!count || !titles[kind])
        return;
    bool regression = change_is_regression(kind);
    document_heading(document, 3, "%s (%zu)", titles[kind], count);
    for (size_t i = 0; i < comparison->count && listed < (regression ? MOST_REGRESSIONS : MOST_OTHERS); i++) {
        const Change *change = &comparison->changes[i];
        if (change->kind != kind || !has_room(document))
            continue;
        RunRow run = change_row(change);
        document_row(document, (RunRow){run.row, regression ? run.folder : NULL}, change->note);
        listed++;
    }
    if (listed < count) {
        char more[64];
        snprintf(more, sizeof more, "and %zu more in compare.csv", count - listed);
        document_item(document, more, "", "");
    }
}

/* An entry for an arch that did not run matches nothing, which is worth a line but is no fault. */
static void add_idle_entries(Document *document, const Comparison *comparison, bool passing, const char *title) {
    const KnownFailures *known = comparison->known;
    size_t listed = 0;
    for (const KnownFailure *entry = known->entries; entry < known->entries + known->count; entry++) {
        if (entry->failing || (entry->passing > 0) != passing)
            continue;
        if (!listed++)
            document_heading(document, 3, "%s", title);
        if (listed > MOST_REGRESSIONS || !has_room(document)) {
            document_item(document, "and more", "", "");
            return;
        }
        char line[1024];
        snprintf(line, sizeof line, "%s:%d: %s, %s, %s", known->table.path, entry->line, entry->kernel,
                 *entry->arch ? entry->arch : "*", entry->case_pattern);
        document_item(document, line, entry->reason, "");
    }
}

static bool has_unmarked_run(const RunSet *set) {
    for (size_t i = 0; i < set->count; i++)
        if (set->folders[i].state == RUN_UNMARKED)
            return true;
    return false;
}

static void add_cautions(Document *document, const Decision *decision) {
    const Comparison *comparison = decision->comparison;
    if (has_unmarked_run(comparison->after))
        document_paragraph(document, "The new run has no env.csv that says whether it finished.");
    if (comparison->rules.partial && comparison->after->folders->shards > 1)
        document_paragraph(document, "This is one shard. To find missing rows, compare all the shards together.");
    if (comparison->known->count && *comparison->known->notes)
        document_paragraph(document, "In %s, these columns narrow no entry: %s.", comparison->known->table.path,
                           comparison->known->notes);
    if (decision->objection_count)
        document_heading(document, 3, "Why this does not pass");
    for (size_t i = 0; i < decision->objection_count && i < MOST_REGRESSIONS && has_room(document); i++)
        document_objection(document, &decision->objections[i]);
}

static void describe_verdict(const Decision *decision, Text *text) {
    static const char *const words[] = {
        [STATUS_OK] = "No regression", [STATUS_FAILED] = "Regressed", [STATUS_NO_VERDICT] = "No verdict"};
    const Comparison *comparison = decision->comparison;
    text_printf(text, "%s:", words[decision->status]);
    const char *separator = " ";
    for (int kind = 0; kind < CHANGE_KIND_COUNT; kind++) {
        size_t count = comparison->counts[kind];
        bool is_noun = kind == CHANGE_NEW_FAILURE || kind == CHANGE_KNOWN_FAILURE;
        if (count) {
            text_printf(text, "%s%zu %s%s", separator, count, CHANGE_NAMES[kind], is_noun ? plural(count) : "");
            separator = ", ";
        }
    }
    if (!comparison->count)
        text_printf(text, " no rows");
}

void document_comparison(Document *document, const Decision *decision) {
    const Comparison *comparison = decision->comparison;
    /* A comment is read from the top, and a terminal from the bottom. */
    Text verdict = {0};
    describe_verdict(decision, &verdict);
    if (document->style == DOCUMENT_MARKDOWN)
        document_heading(document, 2, "moecheck. %s", text_string(&verdict));
    if (comparison->before->environment.count && comparison->after->environment.count)
        document_environment_changes(document, &comparison->before->environment, &comparison->after->environment,
                                     "baseline", "new");
    if (document->style == DOCUMENT_MARKDOWN)
        add_cautions(document, decision);
    for (int kind = 0; kind < CHANGE_KIND_COUNT; kind++)
        add_rows(document, comparison, (ChangeKind)kind);
    add_idle_entries(document, comparison, true, "Known failures that now pass");
    if (!comparison->rules.partial)
        add_idle_entries(document, comparison, false, "Known failures that match no row");
    if (document->style == DOCUMENT_PLAIN) {
        add_cautions(document, decision);
        document_paragraph(document, "%s", text_string(&verdict));
    }
    text_free(&verdict);
}
