#include "base/names.h"
#include "harness/cli/command.h"
#include "harness/run/gate.h"

static bool read_pairing_rules(const Args *args, PairingRules *rules, Error *error) {
    static const char *const names[] = {"kernel", "arch", "label", NULL};
    bool *const ignored[] = {&rules->ignore_kernel, &rules->ignore_arch, &rules->ignore_label};
    const char *name;
    for (int at = 0, index; (name = args_next(args, "ignore", &at));) {
        if (!names_choose(names, "value", name, &index, error))
            return FAIL_WITHIN(error, "--ignore");
        *ignored[index] = true;
    }
    return true;
}

static int compare(const Args *args, Error *error) {
    GateOptions options = {.baseline = args->operands[0], .known_failures = args_text(args, "known-failures")};
    if (!read_pairing_rules(args, &options.rules, error))
        return STATUS_USAGE;
    Gate gate;
    RunSet runs = {0};
    Decision decision = {0};
    bool ok = gate_open(&gate, &options, error) && run_set_load(&runs, &args->operands[1], 1, true, error) &&
              gate_decide(&gate, &runs, &decision, error) && gate_announce(&decision, args_text(args, "out"), error);
    int status = ok ? decision.status : STATUS_USAGE;
    decision_free(&decision);
    run_set_free(&runs);
    gate_close(&gate);
    return status;
}

const Command COMMAND_COMPARE = {
    .name = "compare",
    .summary = "Gate a run on a baseline: new failures, lost accuracy, lost coverage and fixes",
    .usage = "BASE_DIR NEW_DIR [--known-failures FILE] [--out DIR]",
    .details =
        "Each folder is a run, a plan, or a folder of shards. New failures, degraded rows and lost rows exit 1.\n"
        "Runs that are incomplete or cannot be compared exit 3. The status is the one that run --baseline gives.",
    .example = "moecheck compare runs/main runs/pr --known-failures known-failures.csv --out gate",
    .flags =
        (const Flag[]){
            {"known-failures", "FILE", "failures to accept: a CSV with kernel, arch, case and reason", false},
            {"ignore", "FIELD", "pair rows whatever their kernel, arch or label", true},
            {"out", "DIR", "write compare.csv, compare.md and junit.xml here", false},
            {0},
        },
    .min_operands = 2,
    .max_operands = 2,
    .run = compare,
};
