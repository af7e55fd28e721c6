/* The layer in fp64, with the interval that a right kernel's every output must lie in. docs/envelope.md has the model.
 */
#pragma once

#include "ref/layer/layer.h"
#include "ref/recipe/recipe.h"
#include "ref/stage/combine.h"

/* Each array is [tokens][hidden], where `hidden` is the width of the operation's output. Rows for padding tokens are
 * NaN. */
typedef struct {
    int tokens, hidden;
    double *y; /* with every rounding of the recipe but the output's; envelope_output applies that */
    float *lo, *hi;
    TokenNoise *noise; /* [tokens] */
    Element dtype;     /* of the outputs that it bounds */
} Envelope;

bool envelope_allocate(Envelope *envelope, int tokens, const Layer *layer, Arena *arena, Error *error);
/* A view of some of its rows. */
Envelope envelope_rows(const Envelope *envelope, int first, int tokens);
/* What a kernel with this recipe and no other error returns: `dtype` [tokens][hidden]. */
void envelope_output(const Envelope *envelope, const Recipe *recipe, uint16_t *y);
/* Replaces y with those same values. */
void envelope_round(Envelope *envelope, const Recipe *recipe);

/* Fills an allocated envelope. Keys before GEMM 2 that are `any` are read as by recipe_plain. */
bool reference_evaluate(const Layer *layer, const Batch *batch, const Recipe *recipe, Envelope *envelope, Error *error);

/* Some tokens of a batch. Unlike a smaller batch, it keeps the whole batch's per-tensor scales. */
typedef struct {
    const Batch *batch;
    const int *tokens; /* NULL: the first `count` */
    int count;
} Selection;
int selection_token(Selection selection, int place);

/* Evaluates the tokens under several recipes, in one pass over the weights for each run of them that can share one.
 * The envelope has count × recipe_count rows, recipe by recipe. */
bool reference_evaluate_many(const Layer *layer, Selection selection, const Recipe *recipes, int recipe_count,
                             Envelope *envelope, Error *error);
