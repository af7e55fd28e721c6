/* A layer whose input and output a server dumped, judged against a checkpoint. The file stands in for the subject.
 * Unless the activation format or the recipe is given, an output that is more precise than the checkpoint calls for
 * passes too; the row says what it was held to. */
#pragma once

#include "cases/checkpoint/checkpoint_input.h"
#include "harness/ops/op.h"

typedef struct {
    const char *checkpoint, *path;
    int layer, tp, ep, rank;
    const Format *activations; /* ACTIVATIONS_AUTO for the checkpoint's own */
} DumpOptions;

typedef struct {
    DumpOptions options;
    CheckpointInput input;
    SpecList specs; /* the one case that has the dump's layer and token count */
    Message hello;
    uint16_t *y;
} Dump;

/* Set `options` and zero the rest. Close it in either case. */
bool dump_open(Dump *dump, Error *error);
void dump_close(Dump *dump);

/* For a trial of the dump's one case, with the dump as the operation's state. */
extern const Op OP_DUMP;
Respondent dump_respondent(Dump *dump);
