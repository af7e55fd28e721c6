#include "base/numeric.h"
#include "harness/cli/command.h"
#include "harness/cli/console.h"
#include "harness/run/run.h"
#include "reports/render/row_words.h"

#include <math.h>
#include <string.h>

enum { MOST_FAILURES_SHOWN = 20, MOST_DOUBTS_SHOWN = 5, TABLE_COLUMNS = 8 };

static const char *percent(Arena *arena, double value) {
    return isnan(value) ? "-" : arena_printf(arena, "%.3f%%", 100 * value);
}

/* False if the subject has no row. */
static bool fill_table_row(const Run *run, size_t subject, const char **cells, Arena *arena) {
    Outcome total = {.rms_error = NAN, .envelope = NAN};
    for (size_t i = 0; i < run->totals.count; i++) {
        const Outcome *outcome = &run->totals.outcomes[i];
        if (outcome->subject != subject)
            continue;
        total.row = outcome->row;
        total.rms_error = fmax(total.rms_error, outcome->rms_error);
        total.envelope = fmax(total.envelope, outcome->envelope);
        for (size_t verdict = 0; verdict < COUNT_OF(total.verdicts); verdict++)
            total.verdicts[verdict] += outcome->verdicts[verdict];
    }
    *cells++ = total.row.kernel;
    *cells++ = total.row.arch;
    for (size_t verdict = 0; verdict < COUNT_OF(total.verdicts); verdict++)
        *cells++ = arena_printf(arena, "%zu", total.verdicts[verdict]);
    *cells++ = percent(arena, total.rms_error);
    *cells = percent(arena, total.envelope);
    return total.row.kernel != NULL;
}

static void print_table(const Run *run) {
    static const char *const header[TABLE_COLUMNS] = {"kernel",       "arch",        "pass",      "fail",
                                                      "inconclusive", "unsupported", "worst RMS", "envelope"};
    Arena arena = {0};
    const char **cells = ARENA_NEW(&arena, const char *, (run->subject_count + 1) * TABLE_COLUMNS);
    size_t rows = 1;
    for (size_t subject = 0; cells && subject < run->subject_count; subject++)
        rows += fill_table_row(run, subject, cells + rows * TABLE_COLUMNS, &arena);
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

static void print_replay(const Run *run, const Outcome *outcome) {
    Text line = {0};
    text_printf(&line, "moecheck run %s%s", run->subjects[outcome->subject].choice->flags, run->replay_flags);
    text_printf(&line, " --case ");
    text_append_shell_word(&line, outcome->row.spec);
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

static void print_outcome(const Run *run, const Outcome *outcome, Finding finding) {
    const ResultRow *row = &outcome->row;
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
        text_printf(&line, "expected %s, but got ", CAUSE_NAMES[outcome->expected]);
    describe_outcome(row, &line);
    print_line(2, &line);
    if (finding == FINDING_FAILED && row->mismatch_count) {
        const Mismatch *worst = row->mismatches;
        printf("  worst: call %d, y[%d][%d] = %.6g; reference %.6g, allowed [%.6g, %.6g]\n", worst->call, worst->token,
               worst->column, worst->got, worst->expected, worst->lo, worst->hi);
    }
    if (finding < FINDING_UNSUPPORTED)
        print_replay(run, outcome);
}

static void print_all(const Run *run, Finding finding) {
    size_t count = 0, most = HEADINGS[finding].most;
    for (size_t i = 0; i < run->totals.count; i++)
        if (totals_finding(&run->totals, &run->totals.outcomes[i]) == finding && count++ < most)
            print_outcome(run, &run->totals.outcomes[i], finding);
    if (count > most)
        printf("\n%s: %zu more in " RESULTS_FILE "\n", HEADINGS[finding].tag, count - most);
}

void run_print_findings(const Run *run, bool with_failures) {
    console_end_progress();
    print_table(run);
    for (int finding = FINDING_CAUGHT; finding >= 0; finding--) {
        bool left_out = (finding == FINDING_FAILED && !with_failures) ||
                        (finding == FINDING_UNSUPPORTED && run->allow_unsupported && run->totals.judged);
        if (!left_out)
            print_all(run, (Finding)finding);
    }
    if (run->rows_for_others)
        printf("\nLeft out: %zu row%s for other built-in kernels.\n", run->rows_for_others,
               plural(run->rows_for_others));
}

const char *run_doubt(const Run *run) {
    const Totals *totals = &run->totals;
    if (run_live_subjects(run) < run->subject_count)
        return "a subject did not start";
    if (!run->complete)
        return "the run is incomplete";
    if (totals_count(totals, FINDING_WRONG_DISPATCH))
        return "a case missed its expect_dispatch";
    if (totals_count(totals, FINDING_INCONCLUSIVE))
        return "a case was inconclusive in every data family";
    if (!totals->judged)
        return run->shard.count && !run->rows->count ? "nothing was judged, since this shard is empty"
                                                     : "nothing was judged";
    if (totals_count(totals, FINDING_UNSUPPORTED) && !run->allow_unsupported)
        return "no subject supports some of the cases; --allow-unsupported accepts that";
    return NULL;
}

static void describe_counts(const Totals *totals, Text *line) {
    size_t caught = totals_count(totals, FINDING_CAUGHT), missed = totals_count(totals, FINDING_MISSED);
    text_printf(line, "%zu row%s judged, %zu failed", totals->judged, plural(totals->judged), totals->failed);
    if (caught + missed)
        text_printf(line, "; %zu of %zu broken variants caught", caught, caught + missed);
    text_printf(line, ".");
}

void run_print_conclusion(const Run *run, int status) {
    printf("%s", run->totals.count ? "\n" : "");
    if (status == STATUS_OK)
        console_highlight(COLOUR_GREEN, "PASSED:");
    else if (status == STATUS_FAILED)
        console_highlight(COLOUR_RED, "FAILED:");
    else
        console_highlight(COLOUR_YELLOW, "NO VERDICT:");
    Text line = {0};
    if (status == STATUS_NO_VERDICT)
        text_printf(&line, "%s. ", run_doubt(run) ? run_doubt(run) : "the comparison is not conclusive");
    describe_counts(&run->totals, &line);
    print_line(1, &line);
    if (!run_live_subjects(run) && !run->totals.count)
        return;
    text_printf(&line, "Results: %s", run->folder);
    if (!run->complete && !run->fuzzing) {
        text_printf(&line, " (incomplete; to finish it, repeat the command with --resume --out ");
        text_append_shell_word(&line, run->folder);
        text_printf(&line, ")");
    }
    print_line(0, &line);
}
