#include "reports/compare/decision.h"

#include "base/names.h"
#include "reports/store/shards.h"

#include <stdarg.h>
#include <string.h>

static void raise_status(Decision *decision, int status) {
    if (decision->status != STATUS_FAILED)
        decision->status = status;
}

PRINTF_LIKE(3, 4) static void object(Decision *decision, Objection objection, const char *format, ...) {
    char clause[sizeof(Error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(clause, sizeof clause, format, arguments);
    va_end(arguments);
    raise_status(decision, objection.status);
    objection.clause = arena_strdup(&decision->arena, clause);
    Objection *all = arena_grow(&decision->arena, decision->objections, decision->objection_count, sizeof *all);
    if (all && objection.clause) {
        decision->objections = all;
        all[decision->objection_count++] = objection;
    }
}

static const Objection DOUBT = {.status = STATUS_NO_VERDICT}, GAP = {.status = STATUS_NO_VERDICT, .is_gap = true};

static void check_gaps(Decision *decision, const RunSet *set, const char *side) {
    for (size_t i = 0; i < set->gap_count; i++)
        object(decision, GAP, "%s%s", side, set->gaps[i]);
}

/* A run that was cut short may not have come to the row that fails as expected. One that does not say whether it had
 * --allow-unsupported, as those of the first release do not, counts as having it. */
static bool is_excused(const RunFolder *folder, CaseFinding finding) {
    return finding == FINDING_MISSED
               ? folder->state == RUN_INCOMPLETE
               : finding == FINDING_UNSUPPORTED && !names_equal(run_folder_fact(folder, ENV_ALLOW_UNSUPPORTED), "no");
}

static void check_cases(Decision *decision, CaseFinding finding, int status, const char *clause) {
    const Outcomes *outcomes = &decision->outcomes;
    RunRow first = {0};
    size_t count = 0;
    for (const CaseOutcome *outcome = outcomes->cases; outcome < outcomes->cases + outcomes->count; outcome++) {
        RunRow shown = {outcome_shows(outcomes, outcome, finding), outcome->telling.folder};
        if (shown.row && !is_excused(shown.folder, finding) && !count++)
            first = shown;
    }
    if (count)
        object(decision, (Objection){.status = status, .example = first}, count > 1 ? "%s (%zu cases)" : "%s", clause,
               count);
}

static bool is_of_subject(const ResultRow *row, const EnvEntry *subject) {
    return strcasecmp(row->kernel, subject->kernel) == 0 && strcasecmp(row->arch, subject->arch) == 0;
}

/* With no subject, any row counts. */
static bool has_judged_row(const RunFolder *folder, const EnvEntry *subject) {
    for (const ResultRow *row = folder->rows; row < folder->rows + folder->count; row++)
        if (row_is_judged(row) && (!subject || is_of_subject(row, subject)))
            return true;
    return false;
}

/* In the run that the folder holds, or is a shard of. */
static bool was_judged(const RunSet *set, const RunFolder *folder, const EnvEntry *subject) {
    for (const RunFolder *other = set->folders; other < set->folders + set->count; other++)
        if ((other == folder || run_folders_are_shards_together(folder, other)) && has_judged_row(other, subject))
            return true;
    return false;
}

/* Where a folder does not say, its rows may: a default kernel's refusal is kept only if no other took the case. */
static bool was_named(const Outcomes *outcomes, const RunFolder *folder, const EnvEntry *subject) {
    const char *chosen = run_folder_fact(folder, ENV_SUBJECTS);
    for (const CaseOutcome *outcome = outcomes->cases; !*chosen && outcome < outcomes->cases + outcomes->count;
         outcome++)
        if (outcome->telling.folder == folder && is_of_subject(outcome->telling.row, subject) &&
            outcome_shows(outcomes, outcome, FINDING_DECLINED))
            return true;
    return names_equal(chosen, "named");
}

static bool has_objection(const Decision *decision, const char *clause) {
    for (size_t i = 0; i < decision->objection_count; i++)
        if (strcmp(decision->objections[i].clause, clause) == 0)
            return true;
    return false;
}

static void check_subject(Decision *decision, const RunFolder *folder, const EnvEntry *subject) {
    const char *kernel = subject->kernel, *arch = subject->arch;
    const char *ending = environment_get(&folder->environment, kernel, arch, ENV_BAD_EXIT);
    const Comparison *comparison = decision->comparison;
    if (*ending && !(comparison && *environment_get(&comparison->before->environment, kernel, arch, ENV_BAD_EXIT)))
        object(decision, (Objection){.status = STATUS_FAILED}, "at shutdown, %s on %s %s", kernel, arch, ending);
    if (was_judged(decision->runs, folder, subject) || !was_named(&decision->outcomes, folder, subject) ||
        *environment_get(&folder->environment, kernel, arch, ENV_TAKES_OTHER_SHARDS))
        return;
    const char *clause = arena_printf(&decision->arena, "%s on %s was judged on no case", kernel, arch);
    if (clause && !has_objection(decision, clause))
        object(decision, DOUBT, "%s", clause);
}

static void check_run(Decision *decision, const RunFolder *folder) {
    if (decision->outcomes.judged && folder->shards == 1 && !has_judged_row(folder, NULL))
        object(decision, DOUBT, "nothing was judged in %s", folder->path);
    for (size_t i = 0; i < folder->environment.count; i++)
        if (environment_names_subject(&folder->environment.entries[i]))
            check_subject(decision, folder, &folder->environment.entries[i]);
}

static void check_runs(Decision *decision) {
    const RunSet *runs = decision->runs;
    check_gaps(decision, runs, decision->comparison ? "new run: " : "");
    check_cases(decision, FINDING_MISSED, STATUS_FAILED, "a case did not fail as its expect column says");
    check_cases(decision, FINDING_WRONG_DISPATCH, STATUS_NO_VERDICT, "a case missed its expect_dispatch");
    check_cases(decision, FINDING_INCONCLUSIVE, STATUS_NO_VERDICT, "a case was inconclusive in every data family");
    if (!decision->outcomes.judged)
        object(decision, runs->rows ? DOUBT : GAP, "nothing was judged%s",
               runs->count == 1 && runs->folders->shards > 1 && !runs->rows ? ", since this shard is empty" : "");
    check_cases(decision, FINDING_UNSUPPORTED, STATUS_NO_VERDICT,
                "no subject supports some of the cases; --allow-unsupported accepts that");
    for (size_t i = 0; i < runs->count; i++)
        check_run(decision, &runs->folders[i]);
}

/* Its neighbours may then be earlier tries, whose failures would excuse its own. */
static bool lies_among_rival_baselines(const Comparison *comparison) {
    const char *root = comparison->before->root;
    return comparison->repeats_rows && root && strncmp(comparison->after->folders->identity, root, strlen(root)) == 0;
}

static void check_comparison(Decision *decision, const Comparison *comparison) {
    check_gaps(decision, comparison->before, "baseline: ");
    if (comparison->in_both)
        object(decision, DOUBT, "%s is part of the baseline, and a run cannot be its own", comparison->in_both->path);
    else if (comparison->counts[CHANGE_STILL_FAILING] && lies_among_rival_baselines(comparison))
        object(decision, DOUBT, "%s holds the new run and several others of the same rows; name one as the baseline",
               comparison->before->root);
    if (comparison->other_generators)
        object(decision, DOUBT,
               "the runs cannot be compared: their data came from different generator versions. "
               "Record the baseline again with this moecheck");
    if (comparison->other_seeds)
        object(decision, DOUBT, "the runs cannot be compared: %zu row%s used another seed. Give both the same --seed",
               comparison->other_seeds, comparison->other_seeds == 1 ? "" : "s");
    if (!comparison->paired && comparison->after->rows && (!comparison->rules.partial || comparison->unknown_subject))
        object(decision, DOUBT,
               "no row is in both runs. Rows are paired by kernel, arch, label and spec; "
               "compare --ignore leaves out any of the first three");
    if (comparison->never_answered.row)
        object(decision, (Objection){.status = STATUS_NO_VERDICT, .example = comparison->never_answered},
               "a subject got through no row in either run, so its outputs were never compared");
}

bool decide(Decision *decision, const RunSet *runs, const Comparison *comparison, Error *error) {
    *decision = (Decision){.runs = runs, .comparison = comparison};
    if (!outcomes_collect(&decision->outcomes, runs, error))
        return false;
    if (comparison ? comparison_regressions(comparison) : decision->outcomes.failed)
        raise_status(decision, STATUS_FAILED);
    check_runs(decision);
    if (comparison)
        check_comparison(decision, comparison);
    return !decision->arena.failed || FAIL_NO_MEMORY(error);
}

const Objection *decision_objection(const Decision *decision, int status) {
    for (size_t i = 0; i < decision->objection_count; i++)
        if (decision->objections[i].status == status)
            return &decision->objections[i];
    return NULL;
}

void decision_free(Decision *decision) {
    outcomes_free(&decision->outcomes);
    arena_free(&decision->arena);
}
