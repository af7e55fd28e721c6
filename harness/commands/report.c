#include "base/files.h"
#include "harness/cli/command.h"
#include "reports/render/document.h"
#include "reports/render/report_files.h"

static bool save_report(const Merged *merged, const Decision *decision, const char *out, Error *error) {
    return folder_create(out, error) && report_save_arch_tables(merged, out, error) &&
           report_save_summary_table(merged, out, error) && report_save_markdown(merged, decision, out, error) &&
           report_save_page(merged, out, error);
}

static int announce(const Merged *merged, const Decision *decision, const char *out) {
    const RunSet *set = merged->set;
    Document screen = {.style = DOCUMENT_PLAIN};
    Text counts = {0};
    describe_counts(&merged->total, &counts);
    document_paragraph(&screen, "%zu row%s from %zu run%s (%s) are in %s/index.html", merged->total.rows,
                       plural(merged->total.rows), set->count, plural(set->count),
                       counts.length ? text_string(&counts) : "nothing was judged", out);
    document_report_objections(&screen, decision);
    document_print(&screen);
    text_free(&counts);
    for (size_t i = 0; i < decision->objection_count; i++)
        if (decision->objections[i].is_gap)
            return decision->objections[i].status;
    return STATUS_OK;
}

static int report(const Args *args, Error *error) {
    const char *out;
    RunSet set = {0};
    Merged merged = {0};
    Decision decision = {0};
    bool ok = args_require(args, "out", &out, error) &&
              run_set_load(&set, args->operands, (size_t)args->operand_count, true, error) &&
              merge_runs(&merged, &set, error) && decide(&decision, &set, NULL, error) &&
              save_report(&merged, &decision, out, error);
    int status = ok ? announce(&merged, &decision, out) : STATUS_USAGE;
    decision_free(&decision);
    merged_free(&merged);
    run_set_free(&set);
    return status;
}

const Command COMMAND_REPORT = {
    .name = "report",
    .summary = "Merge runs and shards into a CSV file for each arch, Markdown and a web page",
    .usage = "DIR... --out DIR",
    .details = "Each folder is a run, or holds runs at any depth. Where runs share a row, the newest counts.\n"
               "Failures are reported, not gated on: the status is 0, or 3 if a run is incomplete, or a shard is\n"
               "missing or of another version.",
    .example = "moecheck report runs/gfx942 runs/gfx950 --out report",
    .flags = (const Flag[]){{"out", "DIR", "where index.html, summary.md, summary.csv and ARCH.csv go", false}, {0}},
    .min_operands = 1,
    .max_operands = OPERANDS_UNLIMITED,
    .run = report,
};
