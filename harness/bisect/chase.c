#include "harness/bisect/chase.h"

#include "reports/compare/degradation.h"
#include "reports/render/row_words.h"

/* A candidate is one subject, whose name may change from one to the next, so its rows go by their spec alone. */
typedef struct {
    const RunFolder *folder;
    KeyIndex index;
} RowsBySpec;

static RowsBySpec index_rows(const RunFolder *folder) {
    RowsBySpec rows = {.folder = folder};
    for (size_t i = 0; folder && i < folder->count; i++)
        key_index_add(&rows.index, folder->rows[i].spec, i);
    return rows;
}

static const ResultRow *find_row(const RowsBySpec *rows, const Spec *spec) {
    Text text = {0};
    spec_format(spec, &text);
    size_t position = key_index_find(&rows->index, text_string(&text));
    text_free(&text);
    return position == KEY_ABSENT ? NULL : &rows->folder->rows[position];
}

static bool has_verdict(const ResultRow *row, Verdict verdict) {
    return row && row->verdict == verdict;
}

bool chase_every_row(Chase *chase, const SpecList *rows, const RunFolder *baseline, Error *error) {
    chase->targets = ARENA_NEW(&chase->arena, Target, rows->count);
    if (!chase->targets)
        return FAIL_NO_MEMORY(error);
    chase->accuracy = baseline && chase->cause == CAUSE_NONE;
    RowsBySpec before = index_rows(baseline);
    for (size_t i = 0; i < rows->count; i++) {
        Target target = {&rows->specs[i], find_row(&before, &rows->specs[i]), NULL};
        if (!baseline || has_verdict(target.good, VERDICT_PASS))
            chase->targets[chase->count++] = target;
    }
    key_index_free(&before.index);
    return !baseline || chase->count || FAIL(error, "none of these cases passes in %s", baseline->path);
}

static bool is_regression(const Chase *chase, const Target *target) {
    if (!has_verdict(target->good, VERDICT_PASS) ||
        !has_verdict(target->bad, chase->accuracy ? VERDICT_PASS : VERDICT_FAIL))
        return false;
    Text why = {0};
    bool shows = chase_judge_row(chase, target, target->bad, &why) == OUTCOME_BAD;
    text_free(&why);
    return shows;
}

static void choose_targets(Chase *chase, const SpecList *rows, const RowsBySpec *good, const RowsBySpec *bad) {
    chase->old_failures = 0;
    for (size_t i = 0; i < rows->count; i++) {
        Target target = {&rows->specs[i], find_row(good, &rows->specs[i]), find_row(bad, &rows->specs[i])};
        chase->old_failures += has_verdict(target.good, VERDICT_FAIL);
        if (is_regression(chase, &target))
            chase->targets[chase->count++] = target;
    }
}

bool chase_regressions(Chase *chase, const SpecList *rows, const RunFolder *good, const RunFolder *bad, Error *error) {
    chase->targets = ARENA_NEW(&chase->arena, Target, rows->count);
    if (!chase->targets)
        return FAIL_NO_MEMORY(error);
    RowsBySpec before = index_rows(good), after = index_rows(bad);
    choose_targets(chase, rows, &before, &after);
    chase->accuracy = !chase->count && chase->cause == CAUSE_NONE;
    if (chase->accuracy)
        choose_targets(chase, rows, &before, &after);
    key_index_free(&before.index);
    key_index_free(&after.index);
    return true;
}

void chase_free(Chase *chase) {
    arena_free(&chase->arena);
}

/* One bug can show as any of these, depending on what the memory held. */
static bool gave_wrong_values(const ResultRow *row) {
    return row->cause >= CAUSE_NAN || row->cause == CAUSE_OVERRUN || (row->cause == CAUSE_PADDING && row->outside > 0);
}

static bool is_chased_failure(const Chase *chase, const Target *target, const ResultRow *row) {
    if (chase->cause != CAUSE_NONE)
        return row->cause == chase->cause;
    if (!target->bad)
        return gave_wrong_values(row) || row->cause == CAUSE_RESHAPE || row->cause == CAUSE_PADDING;
    return target->bad->verdict == VERDICT_FAIL &&
           (row->cause == target->bad->cause || (gave_wrong_values(row) && gave_wrong_values(target->bad)));
}

Outcome chase_judge_row(const Chase *chase, const Target *target, const ResultRow *row, Text *why) {
    if (row->verdict == VERDICT_PASS)
        return chase->accuracy && row_is_degraded(target->good, row, why) ? OUTCOME_BAD : OUTCOME_GOOD;
    bool is_chased = row->verdict == VERDICT_FAIL && is_chased_failure(chase, target, row);
    if (row->verdict == VERDICT_FAIL && !is_chased)
        text_printf(why, "not the failure being chased: ");
    describe_outcome(row, why);
    return is_chased ? OUTCOME_BAD : OUTCOME_SKIP;
}

Finding chase_judge_rows(const Chase *chase, const RunFolder *rows) {
    RowsBySpec given = index_rows(rows);
    Finding finding = {.outcome = OUTCOME_GOOD};
    size_t passed = 0, missing = 0;
    for (size_t i = 0; i < chase->count && finding.outcome != OUTCOME_BAD; i++) {
        const Target *target = &chase->targets[i];
        const ResultRow *row = find_row(&given, target->spec);
        missing += !row;
        /* A lone step is given a whole suite, of which a kernel takes only its own formats. */
        if (!row || (!target->good && !row_is_judged(row)))
            continue;
        Finding of_row = {.row = row};
        of_row.outcome = chase_judge_row(chase, target, row, &of_row.why);
        passed += of_row.outcome == OUTCOME_GOOD;
        bool decides = of_row.outcome == OUTCOME_BAD || (of_row.outcome == OUTCOME_SKIP && !finding.row);
        text_free(decides ? &finding.why : &of_row.why);
        finding = decides ? of_row : finding;
    }
    key_index_free(&given.index);
    if (finding.outcome == OUTCOME_GOOD && (missing || !passed)) {
        finding.outcome = OUTCOME_SKIP;
        text_printf(&finding.why, "%s", missing ? "not every row was judged" : "no row was judged");
    }
    return finding;
}
