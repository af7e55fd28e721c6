#include "reports/compare/outcomes.h"

#include "reports/store/spec_text.h"

typedef struct {
    KeyIndex cases, outcomes;
    Text key, spec;
} Indexes;

/* `number` is the one that a new case gets. */
static size_t number_case(Indexes *indexes, size_t run, const ResultRow *row, size_t number) {
    indexes->key.length = indexes->spec.length = 0;
    text_printf(&indexes->key, "%zu %s %d ", run, row->for_kernel, row->expect);
    spec_text_without(row->spec, "data", &indexes->spec);
    spec_text_without(text_string(&indexes->spec), row->expect ? "rank" : "data", &indexes->key);
    return key_index_add(&indexes->cases, text_string(&indexes->key), number);
}

static int interest(const ResultRow *row) {
    bool failed = row->verdict == VERDICT_FAIL;
    return row_badness(row) + (failed && *row->diagnosis) + 2 * row_fails_as_expected(row);
}

static void add_row(Outcomes *outcomes, Indexes *indexes, size_t run, RunRow stored) {
    const ResultRow *row = stored.row;
    size_t case_number = number_case(indexes, run, row, outcomes->count);
    row_subject_key(row, &indexes->key);
    text_printf(&indexes->key, "%zu", case_number);
    size_t position = key_index_add(&indexes->outcomes, text_string(&indexes->key), outcomes->count);
    CaseOutcome *outcome = &outcomes->cases[position];
    outcomes->count += position == outcomes->count;
    if (!outcome->telling.row || interest(row) > interest(outcome->telling.row))
        outcome->telling = stored;
    outcome->case_number = case_number;
    outcome->undispatched = row->missed_dispatch ? row : outcome->undispatched;
    outcome->verdicts[row->verdict]++;
    outcomes->supported[case_number] |= row->verdict != VERDICT_UNSUPPORTED;
    outcomes->judged += row_is_judged(row);
    outcomes->failed += row->verdict == VERDICT_FAIL && !row->expect;
}

bool outcomes_collect(Outcomes *outcomes, const RunSet *set, Error *error) {
    *outcomes = (Outcomes){0};
    outcomes->cases = ARENA_NEW(&outcomes->arena, CaseOutcome, set->rows);
    outcomes->supported = ARENA_NEW(&outcomes->arena, bool, set->rows);
    Indexes indexes = {0};
    for (RunRow stored = {0}; !outcomes->arena.failed && run_set_next(set, &stored);)
        add_row(outcomes, &indexes, (size_t)(stored.folder - set->folders), stored);
    bool failed = outcomes->arena.failed || indexes.cases.failed || indexes.outcomes.failed || indexes.key.failed ||
                  indexes.spec.failed;
    key_index_free(&indexes.cases);
    key_index_free(&indexes.outcomes);
    text_free(&indexes.key);
    text_free(&indexes.spec);
    return !failed || FAIL_NO_MEMORY(error);
}

static bool has_finding(const Outcomes *outcomes, const CaseOutcome *outcome, CaseFinding finding) {
    const ResultRow *row = outcome->telling.row;
    if (row->verdict == VERDICT_UNSUPPORTED)
        return finding ==
               (outcomes->supported[outcome->case_number] || row->optional ? FINDING_DECLINED : FINDING_UNSUPPORTED);
    if (row->expect)
        return finding == (row_fails_as_expected(row) ? FINDING_CAUGHT : FINDING_MISSED);
    if (finding == FINDING_INCONCLUSIVE)
        return !outcome->verdicts[VERDICT_PASS] && !outcome->verdicts[VERDICT_FAIL] && !outcome->undispatched &&
               !row->optional;
    return finding == FINDING_FAILED ? row->verdict == VERDICT_FAIL
                                     : finding == FINDING_WRONG_DISPATCH && outcome->undispatched;
}

const ResultRow *outcome_shows(const Outcomes *outcomes, const CaseOutcome *outcome, CaseFinding finding) {
    if (!has_finding(outcomes, outcome, finding))
        return NULL;
    return finding == FINDING_WRONG_DISPATCH ? outcome->undispatched : outcome->telling.row;
}

size_t outcomes_count(const Outcomes *outcomes, CaseFinding finding) {
    size_t count = 0;
    for (size_t i = 0; i < outcomes->count; i++)
        count += has_finding(outcomes, &outcomes->cases[i], finding);
    return count;
}

void outcomes_free(Outcomes *outcomes) {
    arena_free(&outcomes->arena);
}
