/* The gate, for `compare` and `run --baseline`: prints a comparison, saves it and gives the exit status. */
#pragma once

#include "reports/compare/comparison.h"

typedef struct {
    const char *baseline;       /* a run, a plan, or a folder of shards */
    const char *known_failures; /* a file, or NULL */
    PairingRules rules;
} GateOptions;

typedef struct {
    RunSet baseline;
    KnownFailures known;
    PairingRules rules;
} Gate;

/* Reads both inputs, so that a mistake in them shows before a long run. Close the gate even if this fails. */
bool gate_open(Gate *gate, const GateOptions *options, Error *error);
/* Returns a STATUS_. Unless `out` is NULL, writes compare.csv, compare.md and junit.xml there. */
int gate_judge(Gate *gate, const char *new_run, const char *out, Error *error);
void gate_close(Gate *gate);
