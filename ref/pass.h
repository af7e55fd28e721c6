/* One pass of tokens through the experts, up to Q(m). Routes are sorted by expert, so that each tile of weights is
 * expanded once for all its tokens, and are taken in waves, so that memory does not grow with the batch. */
#pragma once

#include "ref/product.h"
#include "ref/reference.h"

/* One token, under one recipe, at one of its experts. */
typedef struct {
    int token;  /* in the batch */
    int recipe; /* in the pass */
    int row;    /* in the result: recipe × selection.count + the token's place in the selection */
    int slot, expert;
    double weight;
} Route;

/* Consecutive routes of one expert. */
typedef struct {
    int expert, first, count;
} Group;

/* Consecutive groups. `operands` and `mid` hold their Q(m), beginning with route `first`. */
typedef struct {
    const Group *groups;
    int group_count, first, count;
    Operand *operands;
    Intervals mid;
} Wave;

typedef struct {
    ProductScratch product;
    Intervals gate, up; /* [operands][TILE_ROWS] */
    float *x_lo, *x_hi; /* [hidden] */
} ThreadScratch;

typedef struct Pass Pass;
/* Called from one thread; it may start a parallel region. */
typedef void WaveVisitor(const Pass *pass, const Wave *wave, void *context);

struct Pass {
    const Layer *layer;
    Selection selection;
    Recipe *recipes;
    int recipe_count;
    int chunk_rows; /* the most rows that pass_run takes */
    Route *routes;  /* of the latest pass_run */
    int route_count;
    ThreadScratch *threads;

    Amax *x_amax, *mid_amax; /* for each recipe, with per-tensor scales */
    Group *groups;
    int wave_capacity;
    Operand *x_operands, *mid_operands;
    Straddle *x_straddles, *mid_straddles;
    float *scale_errors; /* [wave_capacity][scales_per_route], for x and then for m */
    int scales_per_route;
    double *x_values;
    Intervals mid;
    Arena arena;
};

bool pass_open(Pass *pass, const Layer *layer, Selection selection, const Recipe *recipes, int recipe_count,
               Error *error);
void pass_close(Pass *pass);
/* Takes result rows from `first_row` on through GEMM 1 and the GLU, and shows each wave to `visit`. */
void pass_run(Pass *pass, int first_row, int rows, WaveVisitor *visit, void *context);

/* What multiplies GEMM 2's result. */
double route_output_weight(const Layer *layer, const Route *route);
Intervals intervals_allocate(size_t count, Arena *arena);
