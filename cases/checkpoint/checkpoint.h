/* One MoE layer of a Hugging Face checkpoint: a folder with config.json and safetensors files. Only the shards that
 * hold the layer are opened, and they are mapped, not read. Every shape is checked on opening. */
#pragma once

#include "cases/models.h"

typedef struct Checkpoint Checkpoint;

Checkpoint *checkpoint_open(const char *folder, int layer, Error *error);
/* Accepts NULL. */
void checkpoint_close(Checkpoint *checkpoint);

/* The type of x and y, which is fp16 at first only if the weights or their scales suggest so. */
void checkpoint_set_dtype(Checkpoint *checkpoint, Element dtype);

/* As the config describes it, with the formats that the tensors really have. */
const Model *checkpoint_model(const Checkpoint *checkpoint);
/* For a model that came from a checkpoint: static activation scales must be in it. */
bool checkpoint_model_allows(const Model *model, const Format *format, Error *error);
/* A tensor by which the model's block does more than the layer, such as a norm after each expert. NULL if none. */
const char *checkpoint_left_out(const Checkpoint *checkpoint);
/* The whole layer as one rank, with the shared experts last. Its source lives until the checkpoint is closed.
 * x_scale and mid_scale are the largest input_scale of any expert, or 0 if there is none. */
void checkpoint_layer(const Checkpoint *checkpoint, Layer *layer);

/* What is known of a token's routing; each may be NULL. */
typedef struct {
    const int32_t *ids;      /* [routed top_k], each a routed expert */
    const double *logits;    /* [routed experts] */
    const int64_t *token_id; /* for layers that look experts up by token */
} RoutingHints;

/* Fills the routed slots of a token's ids and weights. `x` is the model's dtype [hidden]. */
bool checkpoint_route(const Checkpoint *checkpoint, const uint16_t *x, RoutingHints hints, int32_t *ids,
                      double *weights, Error *error);
/* The weight of the shared experts for a token: 1, unless the model gates them. */
double checkpoint_shared_weight(const Checkpoint *checkpoint, const uint16_t *x);
