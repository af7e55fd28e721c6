/* One call of any operation whose every tensor the user holds: its weights, inputs and output, in one safetensors file.
 * Sizes and formats come from the tensors, and other keys of a case from the file's metadata. docs/python.md has the
 * names. */
#pragma once

#include "cases/coded/coded.h"
#include "cases/spec/spec_keys.h"
#include "harness/ops/op.h"

typedef struct {
    Message file;
    bool *taken; /* by tensor: one that nothing reads is an error, so that a misspelt name is never ignored */
    Spec spec;
    bool given[KEY_COUNT];
    const char *recipe, *layouts; /* from the metadata; may be NULL */

    Layer layer;
    Coded matrices[2]; /* GEMM 1's and GEMM 2's */
    FarBytes far[2];
    const Tensor *biases[2], *smoothing[2];
    Batch batch;
    Message request; /* what a router is given */
    Message result, hello;
    Op op;
    const Op *own_op; /* of the operation, which `op` wraps */
    Arena arena;
} Held;

/* Start from {0}, and close it in either case. */
bool held_open(Held *held, const char *path, Error *error);
void held_close(Held *held);
/* After the trial: whether every weight could be read. */
bool held_was_read(const Held *held, Error *error);
/* For a trial of `spec` with `op`, which is given the Held. */
Respondent held_respondent(Held *held);

/* For this folder. */
const Tensor *held_take(Held *held, const char *name, const char *suffix);
bool held_require(Held *held, const char *name, const Tensor **tensor, Error *error);
/* Sets a key from the tensors; the metadata may only agree. */
bool held_set_size(Held *held, SpecKey key, int *member, size_t size, const Tensor *source, Error *error);
/* fp32 and fp64 values in a 16-bit type. It is an error if `exactly` is set and one would change. */
bool held_narrow(Held *held, const Tensor **tensor, Element half, bool exactly, Error *error);

/* weights.c: the first finds the sizes and the format. The second, once there is a layer, makes them its source. */
bool held_read_weights(Held *held, int input_columns, Error *error);
bool held_lend_weights(Held *held, Error *error);
/* layouts.c */
bool held_undo_layouts(Held *held, int gemm, Error *error);
