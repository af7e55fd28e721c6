#include "harness/run/gate.h"

#include "base/files.h"
#include "harness/cli/command.h"
#include "planner/arch.h"
#include "reports/render/comparison_output.h"

#include <string.h>

/* Rows carry gfx names, and people write MI355X. */
static void translate_products(KnownFailures *known) {
    for (size_t i = 0; i < known->count; i++) {
        const char *arch;
        Error not_a_product;
        if (!strpbrk(known->entries[i].arch, "*?[|") && arch_choose(known->entries[i].arch, &arch, &not_a_product))
            known->entries[i].arch = arch;
    }
}

bool gate_open(Gate *gate, const GateOptions *options, Error *error) {
    *gate = (Gate){.rules = options->rules};
    if (options->known_failures && !known_failures_load(&gate->known, options->known_failures, error))
        return false;
    translate_products(&gate->known);
    return run_set_load(&gate->baseline, &options->baseline, 1, true, error);
}

static bool save_summary(const Comparison *comparison, const char *path, Error *error) {
    Document summary = {.style = DOCUMENT_MARKDOWN};
    document_comparison(&summary, comparison);
    return document_save(&summary, path, error);
}

static bool save_files(const Comparison *comparison, const char *out, Error *error) {
    Arena arena = {0};
    const char *csv = path_join(&arena, out, "compare.csv"), *markdown = path_join(&arena, out, "compare.md"),
               *junit = path_join(&arena, out, "junit.xml");
    bool ok = (!arena.failed || FAIL_NO_MEMORY(error)) && folder_create(out, error) &&
              comparison_save_csv(comparison, csv, error) && save_summary(comparison, markdown, error) &&
              comparison_save_junit(comparison, junit, error);
    arena_free(&arena);
    return ok;
}

static int announce(const Comparison *comparison, const char *out, Error *error) {
    Document summary = {.style = DOCUMENT_PLAIN};
    document_comparison(&summary, comparison);
    document_print(&summary);
    if (out && !save_files(comparison, out, error))
        return STATUS_USAGE;
    if (comparison_regressions(comparison))
        return STATUS_FAILED;
    return comparison_is_conclusive(comparison) ? STATUS_OK : STATUS_NO_VERDICT;
}

int gate_judge(Gate *gate, const char *new_run, const char *out, Error *error) {
    RunSet after;
    Comparison comparison = {.before = &gate->baseline, .after = &after, .known = &gate->known, .rules = gate->rules};
    bool ok = run_set_load(&after, &new_run, 1, !gate->rules.partial, error) && comparison_make(&comparison, error);
    int status = ok ? announce(&comparison, out, error) : STATUS_USAGE;
    comparison_free(&comparison);
    run_set_free(&after);
    return status;
}

void gate_close(Gate *gate) {
    run_set_free(&gate->baseline);
    known_failures_free(&gate->known);
}
