/* The gate, for `compare` and `run --baseline`: prints a comparison, saves it and has it decided. */
#pragma once

#include "reports/compare/decision.h"

typedef struct {
    const char *baseline;       /* a run, a plan, or a folder of shards */
    const char *known_failures; /* a file, or NULL */
    PairingRules rules;
} GateOptions;

typedef struct {
    RunSet baseline;
    KnownFailures known;
    Comparison comparison;
} Gate;

/* Reads both inputs, so that a mistake in them shows before a long run. Close the gate even if this fails. */
bool gate_open(Gate *gate, const GateOptions *options, Error *error);
/* Once for a gate, which must outlast the decision. Free that even if this fails. */
bool gate_decide(Gate *gate, const RunSet *new_runs, Decision *decision, Error *error);
/* Prints the comparison. Unless `out` is NULL, writes compare.csv, compare.md and junit.xml there. */
bool gate_announce(const Decision *decision, const char *out, Error *error);
void gate_close(Gate *gate);
