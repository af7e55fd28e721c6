#include "ref/moe/reference.h"

#include "base/numeric.h"
#include "ref/machine/dense_array.h"
#include "ref/moe/mid.h"

#include <omp.h>

bool envelope_allocate(Envelope *envelope, int tokens, const Layer *layer, Arena *arena, Error *error) {
    int hidden = layer_output_width(layer);
    Intervals values = intervals_allocate((size_t)tokens * hidden, arena);
    *envelope = (Envelope){
        tokens, hidden, values.nominal, values.lo, values.hi, ARENA_NEW(arena, TokenNoise, tokens), layer->dtype};
    return (values.nominal && values.lo && values.hi && envelope->noise) ||
           FAIL(error, "out of memory for the reference of %d tokens", tokens);
}

Envelope envelope_rows(const Envelope *envelope, int first, int tokens) {
    size_t offset = (size_t)first * envelope->hidden;
    return (Envelope){tokens,
                      envelope->hidden,
                      envelope->y + offset,
                      envelope->lo + offset,
                      envelope->hi + offset,
                      envelope->noise + first,
                      envelope->dtype};
}

ALWAYS_INLINE double round_output(Half half, bool truncates, double value) {
    return truncates ? truncate_half(half, value) : round_half(half, value);
}

void envelope_output(const Envelope *envelope, const Recipe *recipe, uint16_t *y) {
    bool truncates = recipe_truncates(recipe);
    for (size_t i = 0; i < (size_t)envelope->tokens * envelope->hidden; i++)
        y[i] = half_from_double(envelope->dtype, round_output(half_of(envelope->dtype), truncates, envelope->y[i]));
}

void envelope_round(Envelope *envelope, const Recipe *recipe) {
    bool truncates = recipe_truncates(recipe);
    Half half = half_of(envelope->dtype);
    double *y = envelope->y;
#pragma omp parallel for simd firstprivate(truncates, half, y)
    for (size_t i = 0; i < (size_t)envelope->tokens * envelope->hidden; i++)
        y[i] = round_output(half, truncates, y[i]);
}

/* GEMM 2's results for one chunk of rows. Each array is [tile][route], in the order of the pass's routes. */
typedef struct {
    Intervals z;
    float *norms;
    ProductVariance *variances;
    size_t routes;      /* the most */
    int *route_of_slot; /* [row][top_k], or -1 */
    Term *terms;        /* [thread][top_k × tiles] */
} Results;

static void second_gemm(const Pass *pass, Group group, const Workspace *space, void *context) {
    const Results *results = context;
    const Layer *layer = pass->layer;
    size_t hidden = (size_t)layer->hidden, length = (size_t)layer->intermediate;
    int height = product_tile_rows(layer->hidden, group.left);
    Operand parts[GROUP_OPERANDS];
    const Operand *operands = pass->tiles > 1 ? parts : space->operands;
    for (int column = 0; column < layer->intermediate; column += pass->tile) {
        int columns = MIN(pass->tile, layer->intermediate - column);
        size_t first = column / pass->tile * results->routes + group.first;
        for (int i = 0; pass->tiles > 1 && i < group.count; i++)
            parts[i] = operand_take_part(&space->operands[i], intervals_at(space->mid, i * length), column, columns);
        intervals_hint(intervals_at(results->z, first * hidden), group.count * hidden, dense_array_will_write);
#pragma omp taskloop grainsize(1)
        for (int row = 0; row < layer->hidden; row += height) {
            ProductScratch *scratch = &pass_scratch(pass)->product;
            product_load_tile(scratch, layer, (WeightWindow){group.expert, MATRIX_DOWN, row, height, column, columns});
            product_compute(scratch, &(Product){operands, space->mid.nominal + column, group.count, layer->intermediate,
                                                intervals_at(results->z, first * hidden + row), hidden,
                                                results->variances + first, results->norms + first * hidden + row});
        }
    }
}

static void combine_row(const Pass *pass, const Results *results, const int *routes, int row, Envelope out) {
    const Layer *layer = pass->layer;
    Intervals y = {out.y, out.lo, out.hi};
    Selection selection = pass->selection;
    if (batch_is_padding(selection.batch, layer, selection_token(selection, row % selection.count))) {
        for (int i = 0; i < layer->hidden; i++)
            y.nominal[i] = y.lo[i] = y.hi[i] = NAN;
        return;
    }
    Term *terms = results->terms + (size_t)omp_get_thread_num() * layer->top_k * pass->tiles;
    int count = 0;
    for (const int *route = routes; route < routes + layer->top_k; route++)
        for (int tile = 0; *route >= 0 && tile < pass->tiles; tile++) {
            size_t place = tile * results->routes + *route;
            terms[count++] =
                (Term){intervals_at(results->z, place * layer->hidden), results->norms + place * layer->hidden,
                       route_output_weight(layer, &pass->routes[*route]), selection.batch->weight_error,
                       results->variances[place]};
        }
    combine_terms(terms, count, &pass->recipes[row / selection.count], layer, y, out.noise);
}

static void evaluate_chunk(Pass *pass, Results *results, int first, int rows, const Envelope *envelope) {
    size_t top_k = (size_t)pass->layer->top_k;
    memset(results->variances, 0, pass->tiles * results->routes * sizeof *results->variances);
    pass_run(pass, first, rows, second_gemm, results);
    memset(results->route_of_slot, -1, rows * top_k * sizeof *results->route_of_slot);
    for (int route = 0; route < pass->route_count; route++)
        results->route_of_slot[(pass->routes[route].row - first) * top_k + pass->routes[route].slot] = route;
        /* Threads that began on neighbouring rows would all wait for the same fresh pages. */
#pragma omp parallel for schedule(guided)
    for (int row = first; row < first + rows; row++)
        combine_row(pass, results, results->route_of_slot + (row - first) * top_k, row,
                    envelope_rows(envelope, row, 1));
}

static bool evaluate_in_one_pass(const Layer *layer, Selection selection, const Recipe *recipes, int recipe_count,
                                 const Envelope *envelope, Error *error) {
    Pass pass;
    if (!pass_open(&pass, layer, selection, recipes, recipe_count, error))
        return false;
    bool combines = layer_has(layer, STEP_SECOND_GEMM);
    size_t routes = combines ? (size_t)pass.chunk_rows * layer->top_k : 0, terms = routes * pass.tiles;
    Results results = {intervals_allocate(terms * layer->hidden, &pass.arena),
                       ARENA_SCRATCH(&pass.arena, float, terms * layer->hidden),
                       ARENA_NEW(&pass.arena, ProductVariance, terms),
                       routes,
                       ARENA_NEW(&pass.arena, int, routes),
                       ARENA_NEW(&pass.arena, Term, (size_t)omp_get_max_threads() * layer->top_k * pass.tiles)};
    bool ok = !pass.arena.failed || FAIL(error, "out of memory for the reference of %d tokens", selection.count);
    for (int first = 0, rows = selection.count * recipe_count; ok && first < rows; first += pass.chunk_rows)
        if (combines)
            evaluate_chunk(&pass, &results, first, MIN(pass.chunk_rows, rows - first), envelope);
        else
            mid_evaluate(&pass, first, MIN(pass.chunk_rows, rows - first), envelope);
    if (ok)
        intervals_hint(results.z, terms * layer->hidden, dense_array_discard);
    pass_close(&pass);
    return ok;
}

bool reference_evaluate_many(const Layer *layer, Selection selection, const Recipe *recipes, int recipe_count,
                             Envelope *envelope, Error *error) {
    bool ok = true;
    for (int first = 0, end = 0; ok && first < recipe_count; first = end) {
        while (end < recipe_count && recipes_share_pass(&recipes[first], &recipes[end]))
            end++;
        Envelope part = envelope_rows(envelope, first * selection.count, (end - first) * selection.count);
        ok = evaluate_in_one_pass(layer, selection, recipes + first, end - first, &part, error);
    }
    return ok;
}

bool reference_evaluate(const Layer *layer, const Batch *batch, const Recipe *recipe, Envelope *envelope,
                        Error *error) {
    return reference_evaluate_many(layer, (Selection){batch, NULL, batch->tokens}, recipe, 1, envelope, error);
}
