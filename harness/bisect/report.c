#include "harness/bisect/bisect.h"

#include "base/csv/csv_writer.h"
#include "base/files.h"
#include "reports/render/environment_changes.h"
#include "reports/render/row_words.h"

#include <string.h>

enum { MOST_SUSPECTS_NAMED = 20 };

static const char *last_suspect(const Bisect *bisect) {
    return bisect->boundary.suspects[bisect->boundary.suspect_count - 1];
}

/* What the subject said of itself, free of its name, which may differ between candidates. */
static Environment subject_facts(const RunFolder *attempt) {
    Environment facts = {0};
    for (size_t i = 0; i < attempt->environment.count; i++) {
        const EnvEntry *entry = &attempt->environment.entries[i];
        if (*entry->kernel ? strcmp(entry->key, ENV_SUBJECT) != 0 : strcmp(entry->key, ATTEMPT_DIGEST) == 0)
            environment_set(&facts, "", "", entry->key, entry->value);
    }
    return facts;
}

static void add_candidate(Document *document, const Bisect *bisect, const char *role, const char *candidate,
                          const Step *step) {
    Range *range = bisect->attempts->range;
    const char *about = range->describe ? range->describe(range, candidate) : "";
    const char *digest = step ? run_folder_fact(step->attempt, ATTEMPT_DIGEST) : "";
    Text title = {0}, detail = {0};
    text_printf(&title, "%s %s", role, candidate);
    text_printf(&detail, "%s%s%s", about, *about && *digest ? " " : "", digest);
    document_item(document, text_string(&title), text_string(&detail), "");
    text_free(&title);
    text_free(&detail);
}

static void add_boundary(Document *document, const Bisect *bisect) {
    const Boundary *boundary = &bisect->boundary;
    const Step *good = bisect_find_step(bisect, boundary->last_good, OUTCOME_GOOD);
    const Step *bad = bisect_find_step(bisect, last_suspect(bisect), OUTCOME_BAD);
    document_heading(document, 3, "Boundary");
    add_candidate(document, bisect, "last good:", boundary->last_good, good);
    for (size_t i = 0; i + 1 < boundary->suspect_count; i++)
        add_candidate(document, bisect, "skipped:  ", boundary->suspects[i], NULL);
    add_candidate(document, bisect, "bad:      ", last_suspect(bisect), bad);
    if (good && bad) {
        Environment before = subject_facts(good->attempt), after = subject_facts(bad->attempt);
        document_environment_changes(document, &before, &after, "last good", "bad");
        environment_free(&before);
        environment_free(&after);
    }
    if (bad) {
        document_heading(document, 3, bisect->chase.accuracy ? "The loss of accuracy" : "The failure");
        document_row(document, (RunRow){bad->row, NULL}, bisect->chase.accuracy ? bad->why : "");
        document_item(document, "case", bad->row->spec, "");
        document_item(document, "rows and logs", bad->attempt->path, "");
    }
}

static void describe_answer(const Bisect *bisect, Text *text) {
    const Boundary *boundary = &bisect->boundary;
    text_printf(text, "first bad: ");
    if (bisect->no_answer) {
        text_printf(text, "unknown, since %s", bisect->no_answer);
    } else if (bisect->flaky) {
        text_printf(text, "unknown, since %s is flaky", bisect->flaky);
    } else if (boundary->suspect_count > MOST_SUSPECTS_NAMED) {
        text_printf(text, "one of %zu, in the range %s to %s", boundary->suspect_count, boundary->suspects[0],
                    last_suspect(bisect));
    } else {
        text_printf(text, "%s", boundary->suspect_count > 1 ? "one of the range " : "");
        for (size_t i = 0; i < boundary->suspect_count; i++)
            text_printf(text, "%s%s", i ? ", " : "", boundary->suspects[i]);
    }
}

static void document_result(Document *document, const Bisect *bisect) {
    size_t skipped = 0;
    for (size_t i = 0; i < bisect->step_count; i++)
        skipped += bisect->steps[i].outcome == OUTCOME_SKIP;
    if (!bisect->no_answer)
        add_boundary(document, bisect);
    if (bisect->flaky)
        document_paragraph(document, "The same candidate was good on one try and bad on another, so the search cannot "
                                     "be trusted. Raise the case's repeats until the failure shows every time.");
    if (bisect->unconfirmed)
        document_paragraph(document, "A repeat of the boundary could not be judged.");
    if (bisect->chase.old_failures && !bisect->no_answer)
        document_paragraph(document, "Left out: %zu row%s that the good end fails too.", bisect->chase.old_failures,
                           plural(bisect->chase.old_failures));
    document_paragraph(document, "%zu candidates; %zu attempts judged, %zu skipped. Everything is in %s.",
                       bisect->attempts->range->count, bisect->step_count - skipped, skipped, bisect->attempts->out);
}

static bool save_steps(const Bisect *bisect, const char *path, Error *error) {
    static const char *const columns[] = {"step",   "candidate", "purpose", "outcome",
                                          "digest", "message",   "folder",  NULL};
    CsvWriter writer;
    csv_writer_init(&writer, path, columns);
    for (size_t i = 0; i < bisect->step_count; i++) {
        const Step *step = &bisect->steps[i];
        csv_put_integer(&writer, (int64_t)i + 1);
        csv_put_text(&writer, step->candidate);
        csv_put_text(&writer, run_folder_fact(step->attempt, ATTEMPT_PURPOSE));
        csv_put_text(&writer, OUTCOME_NAMES[step->outcome]);
        csv_put_text(&writer, run_folder_fact(step->attempt, ATTEMPT_DIGEST));
        csv_put_text(&writer, step->why);
        csv_put_text(&writer, step->attempt->path);
        csv_end_row(&writer);
    }
    return csv_writer_finish(&writer, error);
}

bool bisect_report(const Bisect *bisect, Error *error) {
    Text answer = {0};
    describe_answer(bisect, &answer);
    Document screen = {.style = DOCUMENT_PLAIN}, page = {.style = DOCUMENT_MARKDOWN};
    document_result(&screen, bisect);
    putchar('\n');
    document_print(&screen);
    put_printable(text_string(&answer), stdout);
    putchar('\n');

    document_heading(&page, 2, "moecheck bisect, %s", text_string(&answer));
    document_result(&page, bisect);
    Arena arena = {0};
    const char *steps = path_join(&arena, bisect->attempts->out, "bisect.csv");
    bool ok = document_save(&page, path_join(&arena, bisect->attempts->out, "bisect.md"), error) &&
              (steps ? save_steps(bisect, steps, error) : FAIL_NO_MEMORY(error));
    arena_free(&arena);
    text_free(&answer);
    return ok;
}
