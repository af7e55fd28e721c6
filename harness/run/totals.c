#include "harness/run/totals.h"

#include "base/names.h"
#include "base/numeric.h"

#include <math.h>

Cause expected_cause(const Spec *spec) {
    int cause = names_find(CAUSE_NAMES, spec->expect);
    return cause < 0 ? CAUSE_NONE : (Cause)cause;
}

static size_t number_case(Totals *totals, Spec spec) {
    spec.data = DATA_ALL;
    if (expected_cause(&spec))
        spec.rank = RANK_DISTINCT;
    Text key = {0};
    text_printf(&key, "%s %s ", spec.kernel, CAUSE_NAMES[expected_cause(&spec)]);
    spec_format(&spec, &key);
    size_t number = key_index_add(&totals->cases, text_string(&key), totals->case_count);
    totals->cases.failed |= key.failed;
    text_free(&key);
    if (number == totals->case_count) {
        bool *supported = arena_grow(&totals->arena, totals->supported, totals->case_count++, sizeof(bool));
        totals->supported = supported ? supported : totals->supported;
    }
    return number;
}

static Outcome *find_outcome(Totals *totals, TotalsEntry entry) {
    size_t case_number = number_case(totals, *entry.spec);
    char key[64];
    snprintf(key, sizeof key, "%zu %zu", entry.subject, case_number);
    size_t position = key_index_add(&totals->outcome_index, key, totals->count);
    if (totals->cases.failed || totals->outcome_index.failed || totals->arena.failed)
        return NULL;
    if (position == totals->count) {
        Outcome *outcomes = arena_grow(&totals->arena, totals->outcomes, totals->count, sizeof(Outcome));
        if (!outcomes)
            return NULL;
        totals->outcomes = outcomes;
        outcomes[totals->count++] =
            (Outcome){entry.subject,    case_number,    expected_cause(entry.spec), .optional = entry.optional,
                      .rms_error = NAN, .envelope = NAN};
    }
    return &totals->outcomes[position];
}

static int interest(const ResultRow *row, Cause expected) {
    static const int of_verdict[] = {
        [VERDICT_UNSUPPORTED] = 0, [VERDICT_PASS] = 1, [VERDICT_INCONCLUSIVE] = 2, [VERDICT_FAIL] = 3};
    bool failed = row->verdict == VERDICT_FAIL;
    return of_verdict[row->verdict] + (failed && *row->diagnosis) + 2 * (failed && row->cause == expected);
}

static ResultRow copy_row(Arena *arena, const ResultRow *row) {
    ResultRow copy = *row;
    const char **texts[] = {&copy.kernel,    &copy.arch,    &copy.label,       &copy.spec,
                            &copy.case_name, &copy.data,    &copy.recipe,      &copy.dispatch,
                            &copy.diagnosis, &copy.message, &copy.activations, &copy.model};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = arena_strdup(arena, *texts[i]);
    copy.mismatch_count = MIN(row->mismatch_count, 1);
    copy.mismatches = copy.mismatch_count ? arena_copy(arena, row->mismatches, sizeof(Mismatch)) : NULL;
    copy.heat_map = NULL;
    return copy;
}

bool totals_add(Totals *totals, TotalsEntry entry, Error *error) {
    Outcome *outcome = find_outcome(totals, entry);
    if (!outcome)
        return FAIL_NO_MEMORY(error);
    const ResultRow *row = entry.row;
    if (!outcome->row.spec || interest(row, outcome->expected) > interest(&outcome->row, outcome->expected))
        outcome->row = copy_row(&totals->arena, row);
    outcome->verdicts[row->verdict]++;
    outcome->missed_dispatch |= entry.missed_dispatch;
    if (row_is_judged(row)) {
        outcome->rms_error = fmax(outcome->rms_error, row->rms_error);
        outcome->envelope = fmax(outcome->envelope, row->envelope);
    }
    totals->supported[outcome->case_number] |= row->verdict != VERDICT_UNSUPPORTED;
    totals->judged += row_is_judged(row);
    totals->failed += row->verdict == VERDICT_FAIL && !outcome->expected;
    return !totals->arena.failed || FAIL_NO_MEMORY(error);
}

Finding totals_finding(const Totals *totals, const Outcome *outcome) {
    if (outcome->row.verdict == VERDICT_UNSUPPORTED)
        return totals->supported[outcome->case_number] || outcome->optional ? FINDING_NONE : FINDING_UNSUPPORTED;
    if (outcome->expected)
        return outcome->row.cause == outcome->expected ? FINDING_CAUGHT : FINDING_MISSED;
    if (outcome->verdicts[VERDICT_FAIL])
        return FINDING_FAILED;
    if (outcome->missed_dispatch)
        return FINDING_WRONG_DISPATCH;
    return outcome->verdicts[VERDICT_PASS] || outcome->optional ? FINDING_NONE : FINDING_INCONCLUSIVE;
}

size_t totals_count(const Totals *totals, Finding finding) {
    size_t count = 0;
    for (size_t i = 0; i < totals->count; i++)
        count += totals_finding(totals, &totals->outcomes[i]) == finding;
    return count;
}

void totals_free(Totals *totals) {
    key_index_free(&totals->cases);
    key_index_free(&totals->outcome_index);
    arena_free(&totals->arena);
}
