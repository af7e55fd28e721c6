#include "base/numeric.h"
#include "harness/cli/command.h"
#include "harness/cli/console.h"
#include "harness/run/generated.h"
#include "reports/compare/shared_factors.h"
#include "reports/render/row_words.h"

#include <math.h>
#include <string.h>

enum { MOST_FAILURES_SHOWN = 20, MOST_DOUBTS_SHOWN = 5, TABLE_COLUMNS = 9 };

static const char *percent(Arena *arena, double value) {
    return isnan(value) ? "-" : arena_printf(arena, "%.3f%%", 100 * value);
}

static bool is_by(const ResultRow *row, const RunSubject *subject) {
    return strcmp(row->kernel, subject_name(subject->subject)) == 0 &&
           strcmp(row->arch, subject_arch(subject->subject)) == 0;
}

/* False if the subject has no row. */
static bool fill_table_row(const RunSet *runs, const RunSubject *subject, const char **cells, Arena *arena) {
    size_t rows = 0, verdicts[VERDICT_UNSUPPORTED + 1] = {0};
    double rms_error = NAN, envelope = NAN;
    Basis basis = BASIS_NONE;
    for (RunRow stored = {0}; run_set_next(runs, &stored);) {
        const ResultRow *row = stored.row;
        if (!is_by(row, subject))
            continue;
        rows++;
        verdicts[row->verdict]++;
        basis = MAX(basis, row->basis);
        rms_error = row_is_judged(row) ? fmax(rms_error, row->rms_error) : rms_error;
        envelope = row_is_judged(row) ? fmax(envelope, row->envelope) : envelope;
    }
    *cells++ = subject_name(subject->subject);
    *cells++ = subject_arch(subject->subject);
    for (size_t verdict = 0; verdict < COUNT_OF(verdicts); verdict++)
        *cells++ = arena_printf(arena, "%zu", verdicts[verdict]);
    *cells++ = percent(arena, rms_error);
    *cells++ = percent(arena, envelope);
    *cells = basis ? BASIS_NAMES[basis] : "-";
    return rows > 0;
}

static void print_table(const Run *run, const RunSet *runs) {
    static const char *const header[TABLE_COLUMNS] = {"kernel",      "arch",      "pass",     "fail", "inconclusive",
                                                      "unsupported", "worst RMS", "envelope", "basis"};
    Arena arena = {0};
    const char **cells = ARENA_NEW(&arena, const char *, (run->subject_count + 1) * TABLE_COLUMNS);
    size_t rows = 1;
    for (size_t subject = 0; cells && subject < run->subject_count; subject++)
        rows += fill_table_row(runs, &run->subjects[subject], cells + rows * TABLE_COLUMNS, &arena);
    if (rows > 1 && !arena.failed) {
        Document document = {.style = DOCUMENT_PLAIN};
        document_table(&document, memcpy(cells, header, sizeof header), rows, TABLE_COLUMNS);
        document_print(&document);
    }
    arena_free(&arena);
}

static void print_line(int indent, Text *line) {
    printf("%*s", indent, "");
    put_printable(text_string(line), stdout);
    putchar('\n');
    text_free(line);
}

static void print_replay(const Run *run, RunRow stored) {
    const ResultRow *row = stored.row;
    Text line = {0};
    text_printf(&line, "moecheck run %s%s",
                environment_get(&stored.folder->environment, row->kernel, row->arch, ENV_SUBJECT), run->replay_flags);
    text_printf(&line, " --case ");
    text_append_shell_word(&line, row->spec);
    print_line(2, &line);
}

static const struct {
    const char *tag;
    Colour colour;
    size_t most;
} HEADINGS[] = {
    [FINDING_FAILED] = {"FAIL", COLOUR_RED, MOST_FAILURES_SHOWN},
    [FINDING_MISSED] = {"MISSED", COLOUR_RED, MOST_FAILURES_SHOWN},
    [FINDING_WRONG_DISPATCH] = {"WRONG DISPATCH", COLOUR_YELLOW, MOST_DOUBTS_SHOWN},
    [FINDING_INCONCLUSIVE] = {"INCONCLUSIVE", COLOUR_YELLOW, MOST_DOUBTS_SHOWN},
    [FINDING_UNSUPPORTED] = {"UNSUPPORTED", COLOUR_YELLOW, MOST_DOUBTS_SHOWN},
    [FINDING_CAUGHT] = {"caught", COLOUR_GREEN, SIZE_MAX},
};

static void print_outcome(const Run *run, const CaseOutcome *outcome, const ResultRow *row, CaseFinding finding) {
    Text line = {0};
    putchar('\n');
    console_highlight(HEADINGS[finding].colour, HEADINGS[finding].tag);
    describe_subject(row, &line);
    text_printf(&line, ": ");
    describe_case(row, &line);
    size_t others = outcome->verdicts[VERDICT_FAIL] - (row->verdict == VERDICT_FAIL);
    if (others)
        text_printf(&line, " (and %zu more row%s of this case)", others, plural(others));
    print_line(1, &line);
    if (finding == FINDING_MISSED)
        text_printf(&line, "expected %s, but got ", CAUSE_NAMES[row->expect]);
    describe_outcome(row, &line);
    print_line(2, &line);
    if (finding == FINDING_FAILED && row->mismatch_count) {
        const Mismatch *worst = row->mismatches;
        printf("  worst: call %d, y[%d][%d] = %.6g; reference %.6g, allowed [%.6g, %.6g]\n", worst->call, worst->token,
               worst->column, worst->got, worst->expected, worst->lo, worst->hi);
    }
    if (finding < FINDING_UNSUPPORTED)
        print_replay(run, (RunRow){row, outcome->telling.folder});
}

static void print_all(const Run *run, const Outcomes *outcomes, CaseFinding finding) {
    size_t count = 0, most = HEADINGS[finding].most;
    for (size_t i = 0; i < outcomes->count; i++) {
        const ResultRow *row = outcome_shows(outcomes, &outcomes->cases[i], finding);
        if (row && count++ < most)
            print_outcome(run, &outcomes->cases[i], row, finding);
    }
    if (count > most)
        printf("\n%s: %zu more in " RESULTS_FILE "\n", HEADINGS[finding].tag, count - most);
}

static void print_shared_factors(const RunSet *runs) {
    Text lines = {0};
    describe_shared_factors(runs, &lines);
    printf("%s", lines.length ? "\n" : "");
    for (char *rest = lines.data, *line; (line = strsep(&rest, "\n")) && *line;) {
        put_printable(line, stdout);
        putchar('\n');
    }
    text_free(&lines);
}

void run_print_findings(const Run *run, const Decision *decision) {
    console_end_progress();
    print_table(run, decision->runs);
    for (int finding = FINDING_CAUGHT; finding >= 0; finding--) {
        bool left_out = (finding == FINDING_FAILED && decision->comparison) ||
                        (finding == FINDING_UNSUPPORTED && run->allow_unsupported && decision->outcomes.judged);
        if (!left_out)
            print_all(run, &decision->outcomes, (CaseFinding)finding);
    }
    size_t in_class = 0;
    for (RunRow stored = {0}; run_set_next(decision->runs, &stored);)
        in_class += stored.row->verdict == VERDICT_PASS && stored.row->basis == BASIS_CLASS;
    if (in_class)
        printf("\n%zu row%s passed only in the class: no recipe fits, so any step may have been rounded to 16 bits.\n",
               in_class, plural(in_class));
    print_shared_factors(decision->runs);
    if (run->rows_for_others)
        printf("\nLeft out: %zu row%s for other built-in kernels.\n", run->rows_for_others,
               plural(run->rows_for_others));
}

static void describe_counts(const Outcomes *outcomes, Text *line) {
    size_t caught = outcomes_count(outcomes, FINDING_CAUGHT), missed = outcomes_count(outcomes, FINDING_MISSED);
    text_printf(line, "%zu row%s judged, %zu failed", outcomes->judged, plural(outcomes->judged), outcomes->failed);
    if (caught + missed)
        text_printf(line, "; %zu of %zu broken variants caught", caught, caught + missed);
    text_printf(line, ".");
}

void run_print_conclusion(const Run *run, const Decision *decision) {
    int status = decision->status;
    generated_print_coverage(run, decision->runs);
    printf("%s", decision->outcomes.count ? "\n" : "");
    if (status == STATUS_OK)
        console_highlight(COLOUR_GREEN, "PASSED:");
    else if (status == STATUS_FAILED)
        console_highlight(COLOUR_RED, "FAILED:");
    else
        console_highlight(COLOUR_YELLOW, "NO VERDICT:");
    Text line = {0};
    const Objection *objection = decision_objection(decision, status);
    if (objection)
        text_printf(&line, "%s. ", objection->clause);
    describe_counts(&decision->outcomes, &line);
    print_line(1, &line);
    if (!run_live_subjects(run) && !decision->outcomes.count)
        return;
    text_printf(&line, "Results: %s", run->folder);
    if (!run->complete && !run->fuzzing) {
        text_printf(&line, " (incomplete; to finish it, repeat the command with --resume --out ");
        text_append_shell_word(&line, run->folder);
        text_printf(&line, ")");
    }
    print_line(0, &line);
}
