#include "harness/run/gate.h"

#include "base/files.h"
#include "base/names.h"
#include "planner/arch.h"
#include "reports/render/comparison_output.h"

#include <string.h>

/* Rows carry gfx names, and people write MI355X, or a value of --device. */
static const char *as_arch(const char *typed) {
    const char *arch;
    Error not_a_product;
    if (names_equal(typed, "hip") || names_equal(typed, "cuda"))
        return names_equal(typed, "hip") ? "gfx*" : "sm_*";
    return !strpbrk(typed, "*?[|") && arch_choose(typed, &arch, &not_a_product) ? arch : typed;
}

static void translate_products(KnownFailures *known) {
    for (size_t i = 0; i < known->count; i++) {
        known->entries[i].arch = as_arch(known->entries[i].arch);
        for (Condition *condition = known->entries[i].conditions; condition->key; condition++)
            if (strcmp(condition->key, "arch") == 0)
                condition->pattern = as_arch(condition->pattern);
    }
}

bool gate_open(Gate *gate, const GateOptions *options, Error *error) {
    *gate = (Gate){.comparison = {.before = &gate->baseline, .known = &gate->known, .rules = options->rules}};
    if (options->known_failures && !known_failures_load(&gate->known, options->known_failures, error))
        return false;
    translate_products(&gate->known);
    return run_set_load_baseline(&gate->baseline, options->baseline, error);
}

bool gate_decide(Gate *gate, const RunSet *new_runs, Decision *decision, Error *error) {
    gate->comparison.after = new_runs;
    return comparison_make(&gate->comparison, error) && decide(decision, new_runs, &gate->comparison, error);
}

static bool save_summary(const Decision *decision, const char *path, Error *error) {
    Document summary = {.style = DOCUMENT_MARKDOWN};
    document_comparison(&summary, decision);
    return document_save(&summary, path, error);
}

static bool save_files(const Decision *decision, const char *out, Error *error) {
    Arena arena = {0};
    const char *csv = path_join(&arena, out, "compare.csv"), *markdown = path_join(&arena, out, "compare.md"),
               *junit = path_join(&arena, out, "junit.xml");
    bool ok = (!arena.failed || FAIL_NO_MEMORY(error)) && folder_create(out, error) &&
              comparison_save_csv(decision->comparison, csv, error) && save_summary(decision, markdown, error) &&
              comparison_save_junit(decision, junit, error);
    arena_free(&arena);
    return ok;
}

bool gate_announce(const Decision *decision, const char *out, Error *error) {
    Document summary = {.style = DOCUMENT_PLAIN};
    document_comparison(&summary, decision);
    document_print(&summary);
    return !out || save_files(decision, out, error);
}

void gate_close(Gate *gate) {
    comparison_free(&gate->comparison);
    run_set_free(&gate->baseline);
    known_failures_free(&gate->known);
}
