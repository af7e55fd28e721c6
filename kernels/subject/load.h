/* Reads a `load` message into the installed header's view of it, checking every key and tensor. */
#pragma once

#include "base/message/message.h"

#include <moecheck/subject.h>

/* The layer borrows from the message. Tensors of a weight format unknown here go unchecked. */
bool load_read(MoecheckLayer *layer, Message *message, Error *error);
/* Frees the tensors, once they are on a device, and keeps the rest of the message and the layer. */
bool load_drop_tensors(MoecheckLayer *layer, Message *message, Error *error);

/* What an operation's tensors are. A row of channels is one route's. */
typedef enum { ROWS_NONE, ROWS_OF_HIDDEN, ROWS_OF_CHANNELS } Rows;
typedef struct {
    const char *op;
    const char *by_token; /* an input with a row for each token */
    Rows x, y;
    bool has_routes, has_gemm[2];
} StageShape;
/* NULL for an operation unknown here. */
const StageShape *load_stage_shape(const MoecheckLayer *layer);
