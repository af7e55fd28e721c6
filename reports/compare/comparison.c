#include "reports/compare/comparison.h"

#include "reports/compare/degradation.h"
#include "reports/render/row_words.h"
#include "reports/store/spec_text.h"

#include <string.h>

const char *const CHANGE_NAMES[CHANGE_KIND_COUNT] = {
    "new failure",   "degraded", "lost", "not comparable", "known failure",
    "still failing", "fixed",    "new",  "changed",        "unchanged",
};

bool change_is_regression(ChangeKind kind) {
    return kind <= CHANGE_LOST;
}

RunRow change_row(const Change *change) {
    return change->after.row ? change->after : change->before;
}

static const char *pairing_key(const PairingRules *rules, const ResultRow *row, Text *key) {
    ResultRow named = *row;
    named.kernel = rules->ignore_kernel ? "" : row->kernel;
    named.arch = rules->ignore_arch ? "" : row->arch;
    named.label = rules->ignore_label ? "" : row->label;
    row_key(&named, key);
    return text_string(key);
}

static bool is_worse(const ResultRow *a, const ResultRow *b) {
    static const int badness[] = {
        [VERDICT_UNSUPPORTED] = 0, [VERDICT_PASS] = 1, [VERDICT_INCONCLUSIVE] = 2, [VERDICT_FAIL] = 3};
    return a->verdict == b->verdict ? a->rms_error > b->rms_error : badness[a->verdict] > badness[b->verdict];
}

static bool add_rows(Comparison *comparison, const RunSet *set, bool is_after, KeyIndex *index) {
    Text key = {0};
    for (const RunFolder *folder = set->folders; folder < set->folders + set->count; folder++)
        for (const ResultRow *row = folder->rows; row < folder->rows + folder->count; row++) {
            size_t position = key_index_add(index, pairing_key(&comparison->rules, row, &key), comparison->count);
            comparison->count += position == comparison->count;
            Change *change = &comparison->changes[position];
            RunRow *side = is_after ? &change->after : &change->before;
            if (!side->row || is_worse(row, side->row))
                *side = (RunRow){row, folder};
        }
    bool ok = !key.failed && !index->failed;
    text_free(&key);
    return ok;
}

/* Pairs leftover rows that differ only in their seed, so that a wrong --seed is not mistaken for lost coverage. */
static bool pair_across_seeds(Comparison *comparison) {
    KeyIndex unpaired = {0};
    Text spec = {0}, key = {0};
    for (size_t i = 0; i < comparison->count; i++) {
        Change *change = &comparison->changes[i];
        const ResultRow *alone = change_row(change).row;
        if (!alone || (change->before.row && change->after.row))
            continue;
        ResultRow row = *alone;
        spec.length = 0;
        spec_text_without(row.spec, "seed", &spec);
        row.spec = text_string(&spec);
        pairing_key(&comparison->rules, &row, &key);
        if (change->before.row) {
            key_index_add(&unpaired, text_string(&key), i);
            continue;
        }
        size_t position = key_index_find(&unpaired, text_string(&key));
        if (position != KEY_ABSENT && !comparison->changes[position].after.row) {
            comparison->changes[position].after = change->after;
            change->after = (RunRow){0};
        }
    }
    bool ok = !unpaired.failed && !spec.failed && !key.failed;
    key_index_free(&unpaired);
    text_free(&spec);
    text_free(&key);
    return ok;
}

static bool differs(const char *what, const char *before, const char *after, Text *note) {
    if (strcmp(before, after) == 0)
        return false;
    text_printf(note, "%sthe %s changed from '%s' to '%s'", note->length ? "; " : "", what, before, after);
    return true;
}

static ChangeKind class_failure(const ResultRow *before, const ResultRow *after, const KnownFailure *known,
                                Text *note) {
    if (known) {
        text_printf(note, "known: %s", known->reason);
        return CHANGE_KNOWN_FAILURE;
    }
    if (before && before->verdict == VERDICT_FAIL) {
        differs("cause", CAUSE_NAMES[before->cause], CAUSE_NAMES[after->cause], note);
        return CHANGE_STILL_FAILING;
    }
    if (!before || before->verdict != VERDICT_PASS)
        text_printf(note, "%s in the baseline", before ? VERDICT_NAMES[before->verdict] : "not");
    return CHANGE_NEW_FAILURE;
}

static ChangeKind class_pair(const ResultRow *before, const ResultRow *after, bool is_plan, Text *note) {
    if (before->verdict == VERDICT_FAIL)
        return CHANGE_FIXED;
    if (!row_is_judged(before) && row_is_judged(after)) {
        text_printf(note, "%s in the baseline", VERDICT_NAMES[before->verdict]);
        return CHANGE_NEW;
    }
    if (after->verdict == VERDICT_PASS && row_is_degraded(before, after, note))
        return CHANGE_DEGRADED;
    differs("verdict", VERDICT_NAMES[before->verdict], VERDICT_NAMES[after->verdict], note);
    differs(is_plan ? "backend or padding" : "dispatch", before->dispatch, after->dispatch, note);
    differs("recipe", before->recipe, after->recipe, note);
    differs("activation format", before->activations, after->activations, note);
    return note->length ? CHANGE_CHANGED : CHANGE_UNCHANGED;
}

static ChangeKind class_change(Comparison *comparison, const Change *change, Text *note) {
    const ResultRow *before = change->before.row, *after = change->after.row;
    if (!after) {
        text_printf(note, "missing from the new run");
        return row_is_judged(before) ? CHANGE_LOST : CHANGE_UNCHANGED;
    }
    bool other_seed = before && strcmp(before->spec, after->spec) != 0;
    bool other_generator = before && before->generator != after->generator;
    comparison->other_seeds += other_seed;
    comparison->other_generators += other_generator;
    comparison->paired += before != NULL;
    comparison->judged += row_is_judged(after);

    const KnownFailure *known = known_failures_note(comparison->known, after);
    if (after->verdict == VERDICT_FAIL)
        return class_failure(before, after, known, note);
    if (!before)
        return CHANGE_NEW;
    if (row_is_judged(before) && !row_is_judged(after)) {
        text_printf(note, "now ");
        describe_outcome(after, note);
        return CHANGE_LOST;
    }
    if (other_seed || other_generator) {
        text_printf(note, "%s", other_seed ? "another seed" : "another generator version");
        return CHANGE_INCOMPARABLE;
    }
    return class_pair(before, after, change->after.folder->is_plan, note);
}

static void class_changes(Comparison *comparison) {
    Text note = {0};
    size_t kept = 0;
    for (size_t i = 0; i < comparison->count; i++) {
        Change change = comparison->changes[i];
        if (!change.after.row && (!change.before.row || comparison->rules.partial))
            continue;
        note.length = 0;
        change.kind = class_change(comparison, &change, &note);
        change.note = note.length ? arena_strdup(&comparison->arena, text_string(&note)) : "";
        comparison->counts[change.kind]++;
        comparison->changes[kept++] = change;
    }
    comparison->count = kept;
    comparison->arena.failed |= note.failed;
    text_free(&note);
}

bool comparison_make(Comparison *comparison, Error *error) {
    const RunSet *before = comparison->before, *after = comparison->after;
    if (before->folders[0].is_plan != after->folders[0].is_plan)
        return FAIL(error, "a plan cannot be compared with a run (%s and %s)", before->folders[0].path,
                    after->folders[0].path);
    KeyIndex index = {0};
    comparison->changes = ARENA_NEW(&comparison->arena, Change, before->rows + after->rows);
    bool ok = comparison->changes && add_rows(comparison, before, false, &index) &&
              add_rows(comparison, after, true, &index) && pair_across_seeds(comparison);
    key_index_free(&index);
    if (ok)
        class_changes(comparison);
    return (ok && !comparison->arena.failed) || FAIL_NO_MEMORY(error);
}

size_t comparison_regressions(const Comparison *comparison) {
    return comparison->counts[CHANGE_NEW_FAILURE] + comparison->counts[CHANGE_DEGRADED] +
           comparison->counts[CHANGE_LOST];
}

bool comparison_is_conclusive(const Comparison *comparison) {
    bool empty_shard = comparison->rules.partial && !comparison->after->rows;
    return !comparison->before->gap_count && !comparison->after->gap_count && !comparison->other_seeds &&
           !comparison->other_generators && (comparison->judged || empty_shard);
}

void comparison_free(Comparison *comparison) {
    arena_free(&comparison->arena);
}
