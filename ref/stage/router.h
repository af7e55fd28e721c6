/* The routers of real models, in fp64: from one token's logits to its routed experts and their weights. */
#pragma once

#include "base/error.h"

#include <stdint.h>

/* What a logit becomes. */
typedef enum { SCORE_SOFTMAX, SCORE_SIGMOID, SCORE_SQRT_SOFTPLUS } RouterScore;
extern const char *const SCORE_NAMES[];

/* Chooses the top_k experts by score + selection bias. With groups, it looks only in the `kept_groups` best of that
 * many contiguous groups. A chosen expert's weight is its score without the bias, normalised or not, times `scale`. */
typedef struct {
    int experts, top_k; /* routed ones only */
    RouterScore score;
    bool normalise; /* divide by the sum of the chosen scores */
    double scale;
    int groups, kept_groups; /* 0 or 1 group: no limit */
    bool groups_by_best;     /* a group counts as its best expert, not as the sum of its best two */
    bool weights_input;      /* the weight multiplies the expert's input */
} Router;

/* DeepSeek's guard against a sum of zero. */
#define ROUTER_LEAST_SUM 1e-20

bool router_validate(const Router *router, Error *error);
void router_scores(const Router *router, const double *logits, double *scores);

/* `selection_bias` may be NULL. With `choose`, fills ids[top_k] in ascending order, preferring the lower id among
 * equals; otherwise the ids are given, and valid. Fills weights[top_k]. */
bool router_route(const Router *router, const double *logits, const double *selection_bias, bool choose, int32_t *ids,
                  double *weights, Error *error);
