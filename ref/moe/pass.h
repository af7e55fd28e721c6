/* One pass of tokens through the experts, up to Q(m). Routes are sorted by expert, so that each tile of weights is
 * expanded once for all its tokens, and are taken in groups, so that memory does not grow with the batch. */
#pragma once

#include "ref/moe/reference.h"
#include "ref/moe/workspace.h"
#include "ref/stage/product.h"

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
    int left; /* groups from this one to the last */
} Group;

typedef struct {
    ProductScratch product;
    Intervals gate, up; /* [operands][TILE_ROWS] */
    float *x_lo, *x_hi; /* [hidden] */
    float *smoothing;   /* room for the longest row */
} ThreadScratch;

typedef struct Pass Pass;
/* Called for several groups at once, within a parallel region. Idle threads take up the tasks that it makes. */
typedef void GroupVisitor(const Pass *pass, Group group, const Workspace *space, void *context);

struct Pass {
    const Layer *layer;
    Selection selection;
    Recipe *recipes;
    int recipe_count;
    int tile, tiles; /* of GEMM 2: the channels in each, and how many there are */
    int chunk_rows;  /* the most rows that pass_run takes */
    Route *routes;   /* of the latest pass_run */
    int route_count;
    ThreadScratch *threads;

    Amax *x_amax, *mid_amax; /* for each recipe, with per-tensor scales */
    Group *groups;
    Workspace space; /* shared out among the groups under way */
    int space_routes;
    Arena arena;
};

bool pass_open(Pass *pass, const Layer *layer, Selection selection, const Recipe *recipes, int recipe_count,
               Error *error);
void pass_close(Pass *pass);
/* Takes result rows from `first_row` on through GEMM 1 and the GLU, and shows each group to `visit`. */
void pass_run(Pass *pass, int first_row, int rows, GroupVisitor *visit, void *context);
/* The same, but it leaves m for `visit` to quantise, with the function after it. */
void pass_run_to_glu(Pass *pass, int first_row, int rows, GroupVisitor *visit, void *context);
void pass_quantize_mid(const Pass *pass, const Route *route, Workspace own);
/* The calling thread's. */
ThreadScratch *pass_scratch(const Pass *pass);

/* What multiplies GEMM 2's result. */
double route_output_weight(const Layer *layer, const Route *route);
