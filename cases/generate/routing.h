/* Generated routings. Ids are global and do not depend on the rank, so that ranks' outputs add up. */
#pragma once

#include "cases/generate/generate.h"

/* One token's ids[top_k] and weights[top_k]. Shared experts take the last slots, with weight 1. */
void route_token(const Generator *generator, Routing routing, int index, int32_t *ids, double *weights);

/* Replaces a batch's ids so that experts get 0, 1 and each tile size ±1 tokens, as far as the batch allows. */
void route_to_tile_edges(const Generator *generator, int call, Batch *batch);

/* Why a kernel with a fused softmax router cannot be given this routing, or NULL if it can. */
const char *logits_obstacle(const Spec *spec);
/* Replaces one token's weights with ones that sum to 1, and writes logits[global_experts] whose top-k softmax they are.
 */
void route_by_logits(const Generator *generator, int index, const int32_t *ids, double *weights, float *logits);
/* A router gives NaN of either sign for a padding row, and a server may mask one. Top-k orders each differently. */
float padding_logit(int number);
/* For op=route, whose batch holds a row of values for each token: logits[tokens][experts] and a bias[experts] for the
 * selection, all exact in bf16. */
void generate_logits(const Generator *generator, const Batch *batch, int call, float *logits, float *bias);
