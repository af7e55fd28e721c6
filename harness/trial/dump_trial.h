/* Judges an output that a server dumped, against a checkpoint's layer. Unless the activation format or the recipe is
 * given, an output that is more precise than the checkpoint calls for passes too; the row says what it was held to. */
#pragma once

#include "ref/layer/layer.h"
#include "ref/recipe/recipe.h"
#include "reports/store/row.h"

typedef struct {
    const char *checkpoint, *path, *label;
    int layer;
    const Format *activations; /* ACTIVATIONS_AUTO for the checkpoint's own */
    const Recipe *recipe;      /* may be NULL */
} DumpOptions;

/* The row's strings go in `arena`. Its verdict is never VERDICT_UNSUPPORTED. */
bool dump_trial_run(const DumpOptions *options, ResultRow *row, Arena *arena, Error *error);
