#include "harness/bisect/bisect.h"

#include "reports/render/row_words.h"

#include <math.h>
#include <string.h>

enum { MOST_END_MOVES = 3, SPARE_ATTEMPTS = 6 };

const char *const OUTCOME_NAMES[] = {"good", "bad", "skipped"};

void print_step(const Step *step) {
    printf("%-8s ", OUTCOME_NAMES[step->outcome]);
    put_printable(step->candidate, stdout);
    fputs(*step->why ? "  " : "", stdout);
    put_printable(step->why, stdout);
    putchar('\n');
    fflush(stdout);
}

/* Takes over the finding's text. */
static bool add_step(Bisect *bisect, const RunFolder *attempt, Finding finding, Error *error) {
    Step step = {run_folder_fact(attempt, ATTEMPT_CANDIDATE), attempt, finding.outcome,
                 arena_strdup(&bisect->arena, text_string(&finding.why)), finding.row};
    text_free(&finding.why);
    Step *steps = arena_grow(&bisect->arena, bisect->steps, bisect->step_count, sizeof step);
    if (bisect->arena.failed)
        return FAIL_NO_MEMORY(error);
    bisect->steps = steps;
    steps[bisect->step_count++] = step;
    print_step(&step);
    return true;
}

static size_t count_rows(const RunFolder *attempt, Verdict verdict) {
    size_t count = 0;
    for (size_t i = 0; i < attempt->count; i++)
        count += attempt->rows[i].verdict == verdict;
    return count;
}

static Finding explain_unusable(const RunFolder *attempt) {
    Finding finding = {.outcome = OUTCOME_SKIP};
    if (attempt->count)
        describe_outcome(&attempt->rows[0], &finding.why);
    else
        text_printf(&finding.why, "%s", run_folder_fact(attempt, ATTEMPT_OBSTACLE));
    return finding;
}

/* Leaves *attempt NULL if neither the end nor its next few neighbours can be judged. */
static bool judge_end(Bisect *bisect, Outcome end, const Chase *everything, const RunFolder **attempt, Error *error) {
    Range *range = bisect->attempts->range;
    for (int moves = 0;; moves++) {
        const char *candidate = end == OUTCOME_GOOD ? range->good : range->bad;
        *attempt = attempts_next(bisect->attempts, candidate, PURPOSE_END, everything, true, error);
        if (!*attempt)
            return false;
        if (count_rows(*attempt, VERDICT_PASS) || count_rows(*attempt, VERDICT_FAIL))
            return true;
        if (!add_step(bisect, *attempt, explain_unusable(*attempt), error))
            return false;
        if (moves == MOST_END_MOVES || !range->move_end || !range->move_end(range, end)) {
            bisect->no_answer =
                end == OUTCOME_GOOD ? "the good end could not be judged" : "the bad end could not be judged";
            *attempt = NULL;
            return true;
        }
    }
}

static bool reject_good_end(Bisect *bisect, const RunFolder *good, Error *error) {
    Finding finding = {.outcome = OUTCOME_BAD, .row = good->rows};
    while (finding.row->verdict != VERDICT_FAIL)
        finding.row++;
    describe_outcome(finding.row, &finding.why);
    bisect->no_answer = "the good end fails too";
    return add_step(bisect, good, finding, error);
}

static bool check_ends(Bisect *bisect, const Chase *everything, Error *error) {
    const RunFolder *good, *bad;
    if (!judge_end(bisect, OUTCOME_GOOD, everything, &good, error) || !good)
        return bisect->no_answer;
    if (!count_rows(good, VERDICT_PASS))
        return reject_good_end(bisect, good, error);
    if (!add_step(bisect, good, (Finding){.outcome = OUTCOME_GOOD}, error) ||
        !judge_end(bisect, OUTCOME_BAD, everything, &bad, error) || !bad)
        return bisect->no_answer;
    bisect->chase.cause = bisect->cause;
    if (!chase_regressions(&bisect->chase, bisect->rows, good, bad, error))
        return false;
    if (bisect->chase.count)
        return add_step(bisect, bad, attempt_finding(&bisect->chase, bad), error);
    bisect->no_answer = bisect->cause != CAUSE_NONE  ? "no row passes at the good end and has that cause at the bad end"
                        : bisect->chase.old_failures ? "whatever fails at the bad end fails at the good end too"
                                                     : "the bad end is no worse than the good end";
    return add_step(bisect, bad, attempt_finding(everything, bad), error);
}

static const Step *take_step(Bisect *bisect, const char *candidate, Purpose purpose, Error *error) {
    const RunFolder *attempt = attempts_next(bisect->attempts, candidate, purpose, &bisect->chase, true, error);
    bool ok = attempt && add_step(bisect, attempt, attempt_finding(&bisect->chase, attempt), error);
    return ok ? &bisect->steps[bisect->step_count - 1] : NULL;
}

static bool narrow(Bisect *bisect, Error *error) {
    Range *range = bisect->attempts->range;
    for (const char *candidate; range->next(range, &candidate, &bisect->boundary, error);) {
        if (!candidate)
            return true;
        const Step *step = take_step(bisect, candidate, PURPOSE_SEARCH, error);
        if (!step || !range->mark(range, step->outcome, error))
            return false;
    }
    return false;
}

/* Each side is repeated once, and again if the search left attempts to spare. */
static bool confirm(Bisect *bisect, Error *error) {
    const Boundary *boundary = &bisect->boundary;
    size_t budget = (size_t)log2((double)bisect->attempts->range->count) + SPARE_ATTEMPTS;
    for (int repeat = 0; !bisect->flaky && (repeat < 2 || (repeat < 4 && bisect->step_count < budget)); repeat++) {
        Outcome expected = repeat % 2 ? OUTCOME_GOOD : OUTCOME_BAD;
        const char *candidate =
            expected == OUTCOME_GOOD ? boundary->last_good : boundary->suspects[boundary->suspect_count - 1];
        const Step *step = take_step(bisect, candidate, PURPOSE_CONFIRM, error);
        if (!step)
            return false;
        if ((step->outcome != expected && step->outcome != OUTCOME_SKIP) ||
            *run_folder_fact(step->attempt, ATTEMPT_UNSTEADY))
            bisect->flaky = candidate;
        bisect->unconfirmed |= step->outcome == OUTCOME_SKIP;
    }
    return true;
}

bool bisect_search(Bisect *bisect, Error *error) {
    Chase everything = {0};
    bool ok = chase_every_row(&everything, bisect->rows, NULL, error) && check_ends(bisect, &everything, error);
    chase_free(&everything);
    return ok && (bisect->no_answer || (narrow(bisect, error) && confirm(bisect, error)));
}

bool bisect_is_certain(const Bisect *bisect) {
    return !bisect->no_answer && !bisect->flaky && bisect->boundary.suspect_count == 1;
}

const Step *bisect_find_step(const Bisect *bisect, const char *candidate, Outcome outcome) {
    for (size_t i = 0; i < bisect->step_count; i++)
        if (bisect->steps[i].outcome == outcome && strcmp(bisect->steps[i].candidate, candidate) == 0)
            return &bisect->steps[i];
    return NULL;
}

void bisect_free(Bisect *bisect) {
    chase_free(&bisect->chase);
    arena_free(&bisect->arena);
}
