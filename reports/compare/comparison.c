#include "reports/compare/comparison.h"

#include "base/numeric.h"
#include "reports/compare/degradation.h"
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

static ResultRow as_paired(const PairingRules *rules, const ResultRow *row) {
    ResultRow named = *row;
    named.kernel = rules->ignore_kernel ? "" : row->kernel;
    named.arch = rules->ignore_arch ? "" : row->arch;
    named.label = rules->ignore_label ? "" : row->label;
    return named;
}

/* The row's key, with another text in place of its spec. */
static const char *pairing_key(const PairingRules *rules, const ResultRow *row, const char *spec, Text *key) {
    ResultRow named = as_paired(rules, row);
    named.spec = spec;
    row_key(&named, key);
    return text_string(key);
}

/* A key in which a row that is left over may differ from its partner. */
typedef struct {
    const char *key;
    const char *was,
        *is; /* a value that was misread when the baseline was made, and its correction; NULL: any but none */
} Leeway;

static const Leeway LEEWAYS[] = {
    {"calls", "none", "0"},         {"weight_at", "glu", "gemm1"}, /* aiter's doweight_stage1 */
    {"glu", "geglu", "geglu_tanh"},                                /* aiter's assembly kernels */
    {"unsupported", NULL, ""}, /* an imported row in a format that the release lacked */
    {"seed", NULL, NULL},      /* so that a wrong --seed is not mistaken for lost coverage */
};

static bool has_value(const ResultRow *row, const char *key, const char *wanted) {
    char value[64];
    spec_text_value(row->spec, key, value, sizeof value);
    return wanted ? strcmp(value, wanted) == 0 : *value;
}

/* What the partners have in common. Of a row that moecheck refused, the spec had little right but its sizes, and the
 * name begins with the table's line. */
static void common_part(const ResultRow *row, const Leeway *leeway, Text *text) {
    static const char *const kept[] = {"hidden", "intermediate", "tokens", "data", "seed"};
    if (strcmp(leeway->key, "unsupported") != 0) {
        spec_text_without(row->spec, leeway->key, text);
        return;
    }
    const char *sizes = strrchr(row->case_name, ' ');
    text_append(text, row->case_name, sizes ? (size_t)(sizes - row->case_name) : 0);
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        char value[64];
        spec_text_value(row->spec, kept[i], value, sizeof value);
        text_printf(text, ",%s", value);
    }
}

static bool pair_leftovers(Comparison *comparison, const Leeway *leeway) {
    KeyIndex unpaired = {0};
    Text spec = {0}, key = {0};
    for (size_t i = 0; i < comparison->count; i++) {
        Change *change = &comparison->changes[i];
        const ResultRow *alone = change_row(change).row;
        if (!alone || (change->before.row && change->after.row) ||
            !has_value(alone, leeway->key, change->before.row ? leeway->was : leeway->is))
            continue;
        spec.length = 0;
        common_part(alone, leeway, &spec);
        pairing_key(&comparison->rules, alone, text_string(&spec), &key);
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

static bool has_other_seed(const ResultRow *before, const ResultRow *after) {
    char seed[64];
    spec_text_value(before->spec, "seed", seed, sizeof seed);
    return !has_value(after, "seed", seed);
}

/* Only then can their figures be compared. */
static bool had_same_inputs(const ResultRow *before, const ResultRow *after) {
    return strcmp(before->spec, after->spec) == 0 && before->generator == after->generator;
}

static bool differs(const char *what, const char *before, const char *after, Text *note) {
    if (strcmp(before, after) == 0)
        return false;
    text_printf(note, "%sthe %s changed from '%s' to '%s'", note->length ? "; " : "", what, before, after);
    return true;
}

/* An entry that names no cause accepts any failure. One that does accepts that cause, as bad as the baseline has it. */
static ChangeKind class_failure(const ResultRow *before, const ResultRow *after, const KnownFailure *known,
                                Text *note) {
    bool failed = before && before->verdict == VERDICT_FAIL, alike = failed && row_has_cause(after, before->cause);
    if (failed && *before->findings && *after->findings) {
        size_t length = 0;
        const char *added = list_first_missing(before->findings, after->findings, &length);
        alike = !added;
        if (added && !(known && !known->cause)) {
            text_printf(note, "the baseline has no '%.*s'", (int)length, added);
            return CHANGE_NEW_FAILURE;
        }
    }
    if (alike && !(known && !known->cause) && had_same_inputs(before, after) && failure_has_grown(before, after, note))
        return CHANGE_DEGRADED;
    if (known || (!alike && row_fails_as_expected(after))) {
        text_printf(note, "known: %s", known ? known->reason : "the case expects it");
        return CHANGE_KNOWN_FAILURE;
    }
    if (failed)
        differs("cause", CAUSE_NAMES[before->cause], CAUSE_NAMES[after->cause], note);
    else if (!before || before->verdict != VERDICT_PASS)
        text_printf(note, "%s in the baseline", before ? VERDICT_NAMES[before->verdict] : "not");
    return alike ? CHANGE_STILL_FAILING : CHANGE_NEW_FAILURE;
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

static ChangeKind class_change(const Change *change, KnownFailures *known_failures, Text *note) {
    const ResultRow *before = change->before.row, *after = change->after.row;
    if (!after) {
        text_printf(note, "missing from the new run");
        return row_is_judged(before) ? CHANGE_LOST : CHANGE_UNCHANGED;
    }
    const KnownFailure *known = known_failures_note(known_failures, after);
    if (after->verdict == VERDICT_FAIL)
        return class_failure(before, after, known, note);
    if (!before)
        return CHANGE_NEW;
    bool other_seed = has_other_seed(before, after);
    /* No coverage is lost even if the subject declines the corrected case, since it never ran that one. */
    if (!other_seed && strcmp(before->spec, after->spec) != 0) {
        text_printf(note, "the baseline has this case as an earlier release misread it");
        differs("verdict", VERDICT_NAMES[before->verdict], VERDICT_NAMES[after->verdict], note);
        return CHANGE_CHANGED;
    }
    if (row_is_judged(before) && !row_is_judged(after)) {
        text_printf(note, "now %s%s%s", VERDICT_NAMES[after->verdict], *after->message ? ": " : "", after->message);
        return CHANGE_LOST;
    }
    if (other_seed || before->generator != after->generator) {
        text_printf(note, "%s", other_seed ? "another seed" : "another generator version");
        return CHANGE_INCOMPARABLE;
    }
    return class_pair(before, after, change->after.folder->is_plan, note);
}

static bool is_worse(const ResultRow *a, const ResultRow *b) {
    return a->verdict == b->verdict ? a->rms_error > b->rms_error : row_badness(a) > row_badness(b);
}

static bool regresses(const Comparison *comparison, const Change *change) {
    Text note = {0};
    bool regressed = change_is_regression(class_change(change, comparison->known, &note));
    text_free(&note);
    return regressed && change->after.row->verdict != VERDICT_UNSUPPORTED;
}

/* Of two new rows with one key, an excused failure must not hide a regression. */
static bool replaces(const Comparison *comparison, const Change *rival, const Change *change) {
    if (!change->after.row)
        return true;
    bool regressed = regresses(comparison, rival);
    return regressed == regresses(comparison, change) ? is_worse(rival->after.row, change->after.row) : regressed;
}

/* The baseline's rows by key, and its failures by key and cause too. */
typedef struct {
    KeyIndex changes, failures;
    RunRow *worst, *failed;
    size_t failure_count;
    Text key;
} Pairing;

static size_t find_change(Comparison *comparison, Pairing *pairing, const ResultRow *row) {
    pairing_key(&comparison->rules, row, row->spec, &pairing->key);
    size_t position = key_index_add(&pairing->changes, text_string(&pairing->key), comparison->count);
    comparison->count += position == comparison->count;
    text_printf(&pairing->key, " %d", row->cause);
    return position;
}

static void keep_worse(RunRow *kept, RunRow other) {
    if (!kept->row || is_worse(other.row, kept->row))
        *kept = other;
}

static void add_old_row(Comparison *comparison, Pairing *pairing, RunRow old) {
    size_t position = find_change(comparison, pairing, old.row);
    comparison->repeats_rows |= pairing->worst[position].row && pairing->worst[position].folder != old.folder;
    keep_worse(&pairing->worst[position], old);
    comparison->changes[position].before = pairing->worst[position];
    if (old.row->verdict != VERDICT_FAIL)
        return;
    size_t alike = key_index_add(&pairing->failures, text_string(&pairing->key), pairing->failure_count);
    pairing->failure_count += alike == pairing->failure_count;
    keep_worse(&pairing->failed[alike], old);
}

static void add_new_row(Comparison *comparison, Pairing *pairing, RunRow after) {
    size_t position = find_change(comparison, pairing, after.row);
    size_t alike = key_index_find(&pairing->failures, text_string(&pairing->key));
    Change change = {.before = alike == KEY_ABSENT ? pairing->worst[position] : pairing->failed[alike], .after = after};
    if (replaces(comparison, &change, &comparison->changes[position]))
        comparison->changes[position] = change;
}

static bool pair_rows(Comparison *comparison) {
    const RunSet *before = comparison->before, *after = comparison->after;
    Pairing pairing = {.worst = ARENA_NEW(&comparison->arena, RunRow, before->rows + after->rows),
                       .failed = ARENA_NEW(&comparison->arena, RunRow, before->rows)};
    comparison->changes = ARENA_NEW(&comparison->arena, Change, before->rows + after->rows);
    if (comparison->arena.failed)
        return false;
    for (RunRow old = {0}; run_set_next(before, &old);)
        add_old_row(comparison, &pairing, old);
    for (RunRow row = {0}; run_set_next(after, &row);)
        add_new_row(comparison, &pairing, row);
    bool ok = !pairing.key.failed && !pairing.changes.failed && !pairing.failures.failed;
    key_index_free(&pairing.changes);
    key_index_free(&pairing.failures);
    text_free(&pairing.key);
    for (size_t i = 0; i < COUNT_OF(LEEWAYS); i++)
        ok = ok && pair_leftovers(comparison, &LEEWAYS[i]);
    return ok;
}

/* Whether the subject answered every call, so that the row's figures would show it getting worse. */
static bool got_through(const ResultRow *row) {
    return row->verdict == VERDICT_PASS || row_has_wrong_values(row) || (*row->findings && row->elements);
}

static bool check_subjects(Comparison *comparison) {
    KeyIndex in_baseline = {0}, answered = {0};
    Text key = {0};
    const RunSet *const sides[] = {comparison->before, comparison->after};
    for (size_t side = 0; side < COUNT_OF(sides); side++)
        for (RunRow stored = {0}; run_set_next(sides[side], &stored);) {
            const char *subject = pairing_key(&comparison->rules, stored.row, "", &key);
            if (side == 0)
                key_index_add(&in_baseline, subject, 0);
            /* A plan has no outputs, and a case that expects a failure asks for none. */
            if (got_through(stored.row) || stored.folder->is_plan || stored.row->expect)
                key_index_add(&answered, subject, 0);
            comparison->unknown_subject |= key_index_find(&in_baseline, subject) == KEY_ABSENT;
        }
    for (const Change *change = comparison->changes; change < comparison->changes + comparison->count; change++)
        if (change->kind == CHANGE_STILL_FAILING &&
            key_index_find(&answered, pairing_key(&comparison->rules, change->after.row, "", &key)) == KEY_ABSENT)
            comparison->never_answered = change->after;
    bool ok = !key.failed && !in_baseline.failed && !answered.failed;
    key_index_free(&in_baseline);
    key_index_free(&answered);
    text_free(&key);
    return ok;
}

static const RunFolder *find_run_in_both(const RunSet *before, const RunSet *after) {
    for (const RunFolder *run = after->folders; run < after->folders + after->count; run++)
        for (const RunFolder *old = before->folders; old < before->folders + before->count; old++)
            if (strcmp(run->identity, old->identity) == 0)
                return run;
    return NULL;
}

/* A stand-in is no longer made once the subject takes more of its generated row. */
static bool is_outgrown(const Comparison *comparison, const ResultRow *old) {
    Text own = {0}, other = {0};
    bool outgrown = false;
    for (RunRow stored = {0}; *old->left_out && !outgrown && run_set_next(comparison->after, &stored);)
        outgrown = strcmp(stored.row->case_name, old->case_name) == 0 && row_is_judged(stored.row) &&
                   row_leaves_out_as_much(old, stored.row) &&
                   strcmp(pairing_key(&comparison->rules, old, "", &own),
                          pairing_key(&comparison->rules, stored.row, "", &other)) == 0;
    text_free(&own);
    text_free(&other);
    return outgrown;
}

static void class_changes(Comparison *comparison) {
    Text note = {0};
    size_t kept = 0;
    for (size_t i = 0; i < comparison->count; i++) {
        Change change = comparison->changes[i];
        if (!change.after.row &&
            (!change.before.row || comparison->rules.partial || is_outgrown(comparison, change.before.row)))
            continue;
        note.length = 0;
        change.kind = class_change(&change, comparison->known, &note);
        if (change.before.row && change.after.row) {
            comparison->paired++;
            comparison->other_seeds += has_other_seed(change.before.row, change.after.row);
            comparison->other_generators += change.before.row->generator != change.after.row->generator;
        }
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
    comparison->in_both = find_run_in_both(before, after);
    if (!pair_rows(comparison))
        return FAIL_NO_MEMORY(error);
    class_changes(comparison);
    return (check_subjects(comparison) && !comparison->arena.failed) || FAIL_NO_MEMORY(error);
}

size_t comparison_regressions(const Comparison *comparison) {
    return comparison->counts[CHANGE_NEW_FAILURE] + comparison->counts[CHANGE_DEGRADED] +
           comparison->counts[CHANGE_LOST];
}

void comparison_free(Comparison *comparison) {
    arena_free(&comparison->arena);
}
