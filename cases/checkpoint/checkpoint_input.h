/* A checkpoint's layer and a batch for it, from a tensor file. The file has `x`, and either `topk_ids` and
 * `topk_weights` or nothing more, in which case the checkpoint's router routes it. Files list routed experts only;
 * in the batch, the shared experts follow them in each token's last `layer.shared` slots. */
#pragma once

#include "base/message/message.h"
#include "cases/checkpoint/checkpoint.h"

typedef struct {
    Checkpoint *checkpoint;
    Layer layer;
    Batch batch;
    Message file;
    bool x_was_rounded; /* the file's x is not exact in the layer's dtype */
    bool routed_here;   /* the routing weights are moecheck's own, in fp64 */
    bool lists_shared;  /* the file's own ids include the shared experts */
    Arena arena;
} CheckpointInput;

/* Close it in either case. */
bool checkpoint_input_open(CheckpointInput *input, const char *folder, int layer, const char *path, Error *error);
void checkpoint_input_close(CheckpointInput *input);

/* Narrows the layer and the batch to one rank's part, which has shared experts only if the file lists them. */
bool checkpoint_input_select_rank(CheckpointInput *input, int tp, int ep, int rank, Error *error);

/* Whether the layer can be computed with activations of that format. */
bool checkpoint_input_allows(const CheckpointInput *input, const Format *format, Error *error);

/* A real tensor of the file with a row for each token, rounded to the layer's dtype. Sets *rounded if that changed it.
 */
bool checkpoint_input_halves(const CheckpointInput *input, const char *name, uint16_t *values, bool *rounded,
                             Error *error);
