#include "ref/moe/pass.h"

#include "base/numeric.h"
#include "ref/recipe/keys.h"
#include "ref/stage/glu.h"
#include "ref/stage/rescale.h"

#include <cblas.h>
#include <omp.h>
#include <stdlib.h>

/* Memory for a chunk's GEMM 2 results, and for the activations of the groups under way. */
enum { CHUNK_BYTES = 256 << 20, SPACE_BYTES = 320 << 20 };
enum { ROUTES_PER_TASK = 8 };

int selection_token(Selection selection, int place) {
    return selection.tokens ? selection.tokens[place] : place;
}

double route_output_weight(const Layer *layer, const Route *route) {
    return layer->weight_at == WEIGHT_AT_OUTPUT ? route->weight : 1;
}

ThreadScratch *pass_scratch(const Pass *pass) {
    return &pass->threads[omp_get_thread_num()];
}

static int compare_routes(const void *left, const void *right) {
    const Route *a = left, *b = right;
    return a->expert != b->expert ? a->expert - b->expert : a->row != b->row ? a->row - b->row : a->slot - b->slot;
}

static double routing_weight(const Pass *pass, int recipe, int token, int slot) {
    double weight = pass->selection.batch->weights[(size_t)token * pass->layer->top_k + slot];
    return round_to(pass->recipes[recipe].route, weight);
}

static void list_routes(Pass *pass, Selection selection, int first_row, int rows) {
    const Layer *layer = pass->layer;
    pass->route_count = 0;
    for (int row = first_row; row < first_row + rows; row++) {
        int token = selection_token(selection, row % selection.count), recipe = row / selection.count;
        if (batch_is_padding(selection.batch, layer, token))
            continue;
        for (int slot = 0; slot < layer->top_k; slot++) {
            int expert = layer_local_expert(layer, selection.batch->ids[(size_t)token * layer->top_k + slot]);
            if (expert >= 0)
                pass->routes[pass->route_count++] =
                    (Route){token, recipe, row, slot, expert, routing_weight(pass, recipe, token, slot)};
        }
    }
    qsort(pass->routes, (size_t)pass->route_count, sizeof *pass->routes, compare_routes);
}

/* Splits each expert's routes into equal groups. Returns how many there are. */
static int list_groups(const Pass *pass, int *largest) {
    int count = 0, most = MIN(GROUP_OPERANDS, pass->space_routes);
    *largest = 1;
    for (int first = 0, end = 0; first < pass->route_count; first = end) {
        while (end < pass->route_count && pass->routes[end].expert == pass->routes[first].expert)
            end++;
        int parts = CEIL_DIV(end - first, most), size = CEIL_DIV(end - first, parts);
        for (int start = first; start < end; start += size)
            pass->groups[count++] = (Group){pass->routes[first].expert, start, MIN(size, end - start), 0};
        *largest = MAX(*largest, size);
    }
    for (int i = 0; i < count; i++)
        pass->groups[i].left = count - i;
    return count;
}

/* Multiplies `count` rows, from a matrix's `column` on, by the expert's smoothing. */
static void smooth(const Pass *pass, WeightWindow window, Intervals rows, int count) {
    float *factors = pass_scratch(pass)->smoothing;
    layer_read_part(pass->layer, PART_SMOOTHING, window, factors);
    for (int i = 0; i < count; i++) {
        Intervals row =
            intervals_at(rows, (size_t)i * layer_matrix_columns(pass->layer, window.matrix) + window.column);
        rescale_row(row, window.columns, (Rescaling){1, .factors = factors}, row);
    }
}

static void read_input(const Pass *pass, const Route *route, Intervals row) {
    const Layer *layer = pass->layer;
    const Batch *batch = pass->selection.batch;
    int columns = layer_input_columns(layer);
    size_t first = route->token * layer_input_width(layer) + (size_t)(route->slot % layer_input_rows(layer)) * columns;
#pragma omp simd
    for (int i = 0; i < columns; i++)
        row.nominal[i] = row.lo[i] = row.hi[i] = half_to_float(layer->dtype, batch->x[first + i]);
    for (int i = 0; batch->quantized_x && i < columns; i++)
        row.lo[i] = row.hi[i] = (float)(row.nominal[i] = batch->quantized_x[first + i]);
}

/* The row that is quantised for GEMM 1. */
static void expert_input(const Pass *pass, const Route *route, Intervals row) {
    const Layer *layer = pass->layer;
    read_input(pass, route, row);
    if (pass->selection.batch->quantized_x)
        return;
    for (int i = 0; layer->weight_at == WEIGHT_AT_INPUT && i < layer->hidden; i++) {
        double product = route->weight * row.nominal[i];
        row.nominal[i] =
            pass->recipes[route->recipe].exact ? product : round_half(half_of(layer->dtype), (float)product);
        row.lo[i] = row.hi[i] = (float)row.nominal[i];
    }
    if (layer->smooth)
        smooth(pass, layer_rows(layer, route->expert, MATRIX_GATE, 0, 1), row, 1);
    if (pass->recipes[route->recipe].class && (layer->smooth || layer->weight_at == WEIGHT_AT_INPUT))
        loosen_row(half_of(layer->dtype), layer->weight_at == WEIGHT_AT_INPUT, row, layer->hidden);
}

/* Then activations are not quantised, but only stored. */
static bool has_own_type(const Layer *layer) {
    return layer->activations->code == layer->dtype;
}

static Precision before_bias(const Layer *layer, const Recipe *recipe, Precision stage) {
    return layer->bias && recipe->bias == BIAS_LATE ? stage : PRECISION_F32;
}

static const Quantizer NO_QUANTIZER = {ACTIVATIONS_BF16, .keeps_row = true};

static Quantizer x_quantizer(const Pass *pass, const Route *route, Amax tensor_amax) {
    const Layer *layer = pass->layer;
    const Recipe *recipe = &pass->recipes[route->recipe];
    return (Quantizer){layer->activations,
                       recipe->x_rule,
                       layer->x_scale,
                       tensor_amax,
                       recipe->x_block,
                       recipe->fp8_max,
                       has_own_type(layer) && (recipe->class || !layer->smooth)};
}

static void quantize_input(const Pass *pass, const Route *route, Workspace own) {
    const Layer *layer = pass->layer;
    const Recipe *recipe = &pass->recipes[route->recipe];
    Intervals row = {own.x_values, pass_scratch(pass)->x_lo, pass_scratch(pass)->x_hi};
    expert_input(pass, route, row);
    *own.operands = (Operand){.recipe = recipe,
                              .bias_factor = layer->weight_at != WEIGHT_AT_GEMM1,
                              .before_bias = before_bias(layer, recipe, recipe->gemm1),
                              .straddles = own.straddles,
                              .scale_errors = own.scale_errors};
    Quantizer quantizer =
        pass->selection.batch->quantized_x ? NO_QUANTIZER : x_quantizer(pass, route, pass->x_amax[route->recipe]);
    operand_quantize(own.operands, row, layer->hidden, &quantizer);
}

static double glu_weight(const Layer *layer, const Route *route) {
    return layer->weight_at == WEIGHT_AT_GLU ? route->weight : 1;
}

static void project(const Pass *pass, Group group, const Workspace *space, Matrix matrix, int row, int rows) {
    ThreadScratch *scratch = pass_scratch(pass);
    Intervals out = matrix == MATRIX_GATE ? scratch->gate : scratch->up;
    product_load_tile(&scratch->product, pass->layer, layer_rows(pass->layer, group.expert, matrix, row, rows));
    product_compute(&scratch->product, &(Product){space->operands, space->x_values, group.count, pass->layer->hidden,
                                                  out, TILE_ROWS, NULL, NULL});
    for (int i = 0; pass->layer->weight_at == WEIGHT_AT_GEMM1 && i < group.count; i++)
        rescale_row(intervals_at(out, i * TILE_ROWS), scratch->product.tile.rows,
                    (Rescaling){pass->routes[group.first + i].weight, pass->selection.batch->weight_error,
                                .addends = scratch->product.bias},
                    intervals_at(out, i * TILE_ROWS));
}

static void smooth_mid(const Pass *pass, Group group, const Workspace *space, int channel, int channels) {
    const Layer *layer = pass->layer;
    if (!layer->smooth || !layer_has(layer, STEP_QUANTIZE_MID))
        return;
    smooth(pass, (WeightWindow){group.expert, MATRIX_DOWN, 0, 1, channel, channels}, space->mid, group.count);
    for (int i = 0; i < group.count; i++)
        if (pass->recipes[pass->routes[group.first + i].recipe].class)
            loosen_row(half_of(layer->dtype), 0, intervals_at(space->mid, (size_t)i * layer->intermediate + channel),
                       channels);
}

static void first_gemm_tile(const Pass *pass, Group group, const Workspace *space, int row, int rows) {
    const Layer *layer = pass->layer;
    ThreadScratch *scratch = pass_scratch(pass);
    project(pass, group, space, MATRIX_GATE, row, rows);
    if (layer->glu->gated)
        project(pass, group, space, MATRIX_UP, row, rows);
    for (int i = 0; i < group.count; i++) {
        const Route *route = &pass->routes[group.first + i];
        glu_apply(layer, &pass->recipes[route->recipe], glu_weight(layer, route),
                  intervals_at(scratch->gate, i * TILE_ROWS), intervals_at(scratch->up, i * TILE_ROWS),
                  scratch->product.tile.rows, intervals_at(space->mid, (size_t)i * layer->intermediate + row));
    }
    smooth_mid(pass, group, space, row, scratch->product.tile.rows);
}

void pass_quantize_mid(const Pass *pass, const Route *route, Workspace own) {
    const Layer *layer = pass->layer;
    const Recipe *recipe = &pass->recipes[route->recipe];
    own.operands->bias_factor = glu_weight(layer, route);
    own.operands->before_bias = before_bias(layer, recipe, recipe->gemm2);
    bool is_final = recipe->glu == PRECISION_NONE ||
                    (has_own_type(layer) && (recipe->class || (precision_rounds(recipe->glu) && !layer->smooth)));
    Quantizer quantizer = {layer->activations,
                           recipe->mid_rule,
                           layer->mid_scale,
                           pass->mid_amax[route->recipe],
                           recipe->mid_block,
                           recipe->mid_max ? recipe->mid_max : recipe->fp8_max,
                           is_final};
    if (!layer_has(layer, STEP_FIRST_GEMM) && pass->selection.batch->quantized_x)
        quantizer = NO_QUANTIZER;
    else if (!layer_has(layer, STEP_FIRST_GEMM | STEP_QUANTIZE_MID))
        quantizer = x_quantizer(pass, route, quantizer.tensor_amax);
    operand_quantize(own.operands, own.mid, layer->intermediate, &quantizer);
    if (recipe->settled)
        own.operands->straddle_count = own.operands->scale_count = 0;
}

/* `weights` is the format to split the operand for, if that pays. */
static void prepare_product(Workspace own, const double *values, int columns, const Format *weights) {
    Operand *operand = own.operands;
    operand->sorted.multiples = own.multiples;
    straddles_sort(&operand->sorted, operand->straddles, operand->straddle_count);
    operand->split = own.splits;
    if (weights)
        split_row(&operand->split, values, columns,
                  &(Splitting){operand->scale, operand->largest_code, split_limits(weights).activations});
}

static void compute_mid(const Pass *pass, Group group, const Workspace *space, const Format *splits) {
    const Layer *layer = pass->layer;
    int height = product_tile_rows(layer->intermediate, group.left);
#pragma omp taskloop grainsize(ROUTES_PER_TASK)
    for (int i = 0; i < group.count; i++) {
        Workspace own = workspace_from(space, layer, i);
        quantize_input(pass, &pass->routes[group.first + i], own);
        prepare_product(own, own.x_values, layer->hidden, splits);
    }
#pragma omp taskloop grainsize(1)
    for (int row = 0; row < layer->intermediate; row += height)
        first_gemm_tile(pass, group, space, row, height);
}

/* Where there is no GEMM 1, the input takes the place of m. */
static void read_mid(const Pass *pass, Group group, const Workspace *space) {
    for (int i = 0; i < group.count; i++) {
        const Route *route = &pass->routes[group.first + i];
        Workspace own = workspace_from(space, pass->layer, i);
        *own.operands = (Operand){
            .recipe = &pass->recipes[route->recipe], .straddles = own.straddles, .scale_errors = own.scale_errors};
        read_input(pass, route, own.mid);
    }
    smooth_mid(pass, group, space, 0, pass->layer->intermediate);
}

static void run_group(const Pass *pass, Group group, const Workspace *space, bool quantizes_mid) {
    const Layer *layer = pass->layer;
    const Format *weights = layer_expert_format(layer, group.expert),
                 *splits = split_pays(weights, group.count) ? weights : NULL;
    if (layer_has(layer, STEP_FIRST_GEMM))
        compute_mid(pass, group, space, splits);
    else
        read_mid(pass, group, space);
    if (!quantizes_mid)
        return;
#pragma omp taskloop grainsize(ROUTES_PER_TASK)
    for (int i = 0; i < group.count; i++) {
        Workspace own = workspace_from(space, layer, i);
        pass_quantize_mid(pass, &pass->routes[group.first + i], own);
        prepare_product(own, own.mid.nominal, layer->intermediate, splits);
    }
}

/* A thread takes one group at a time through every step, so it waits for no other and finds its data in its own cache.
 * Once it has no group, or no room for one, it helps with the others' tasks. */
static void run_routes(Pass *pass, bool quantizes_mid, GroupVisitor *visit, void *context) {
    int largest = 0, groups = list_groups(pass, &largest), taken = 0;
#pragma omp parallel
    if ((omp_get_thread_num() + 1) * largest <= pass->space_routes) {
        Workspace space = workspace_from(&pass->space, pass->layer, (size_t)omp_get_thread_num() * largest);
        for (;;) {
            int next = 0;
#pragma omp atomic capture
            next = taken++;
            if (next >= groups)
                break;
            run_group(pass, pass->groups[next], &space, quantizes_mid);
            visit(pass, pass->groups[next], &space, context);
        }
    }
}

void pass_run(Pass *pass, int first_row, int rows, GroupVisitor *visit, void *context) {
    list_routes(pass, pass->selection, first_row, rows);
    run_routes(pass, true, visit, context);
}

void pass_run_to_glu(Pass *pass, int first_row, int rows, GroupVisitor *visit, void *context) {
    list_routes(pass, pass->selection, first_row, rows);
    run_routes(pass, false, visit, context);
}

static void measure_mid(const Pass *pass, Group group, const Workspace *space, void *context) {
    (void)context;
    int length = pass->layer->intermediate;
    for (int i = 0; i < group.count; i++) {
        Amax own = amax_of(intervals_at(space->mid, (size_t)i * length), length);
        Amax *whole = &pass->mid_amax[pass->routes[group.first + i].recipe];
#pragma omp critical(mid_amax)
        *whole = amax_merge(*whole, own);
    }
}

/* Per-tensor scales depend on the whole batch, so it takes a pass of its own to find them. Every token counts towards
 * the input's scale, wherever it is routed; with the weight on the input or with smoothing, every route of this rank
 * does. */
static void measure_tensors(Pass *pass) {
    const Layer *layer = pass->layer;
    const Batch *batch = pass->selection.batch;
    Intervals row = {pass->space.x_values, pass->threads->x_lo, pass->threads->x_hi};
    bool per_route = layer->weight_at == WEIGHT_AT_INPUT || layer->smooth;
    for (int recipe = 0; layer_has(layer, STEP_FIRST_GEMM) && recipe < pass->recipe_count; recipe++)
        for (int token = 0; token < batch->tokens; token++)
            for (int slot = 0; slot < (per_route ? layer->top_k : 1) && !batch_is_padding(batch, layer, token);
                 slot++) {
                int expert = layer_local_expert(layer, batch->ids[(size_t)token * layer->top_k + slot]);
                if (per_route && expert < 0)
                    continue;
                expert_input(pass, &(Route){token, recipe, 0, slot, expert, routing_weight(pass, recipe, token, slot)},
                             row);
                pass->x_amax[recipe] = amax_merge(pass->x_amax[recipe], amax_of(row, layer->hidden));
            }
    for (int first = 0, rows = batch->tokens * pass->recipe_count; first < rows; first += pass->chunk_rows) {
        list_routes(pass, (Selection){batch, NULL, batch->tokens}, first, MIN(pass->chunk_rows, rows - first));
        run_routes(pass, false, measure_mid, NULL);
    }
}

static void allocate_buffers(Pass *pass, int rows) {
    const Layer *layer = pass->layer;
    Arena *arena = &pass->arena;
    size_t hidden = (size_t)layer->hidden;
    int most_rows = (int)MAX(1, CHUNK_BYTES / (hidden * INTERVAL_BYTES * layer->top_k * pass->tiles));
    pass->chunk_rows = CEIL_DIV(rows, CEIL_DIV(rows, most_rows));
    size_t routes = (size_t)pass->chunk_rows * layer->top_k;
    int threads = omp_get_max_threads(), most_routes = (int)MAX(1, SPACE_BYTES / workspace_route_bytes(layer));
    int operands = MIN(GROUP_OPERANDS, MIN((int)routes, most_routes));
    /* Every group gets the room of the largest, so a few experts can use more than there are routes. */
    pass->space_routes = MIN(MIN(threads * operands, 2 * (int)routes), most_routes);
    pass->space = workspace_allocate(layer, (size_t)pass->space_routes, arena);
    pass->routes = ARENA_NEW(arena, Route, routes);
    pass->groups = ARENA_NEW(arena, Group, routes);
    pass->threads = ARENA_NEW(arena, ThreadScratch, threads);
    for (int thread = 0; pass->threads && thread < threads; thread++)
        pass->threads[thread] = (ThreadScratch){product_scratch(layer, operands, arena),
                                                intervals_allocate(operands * TILE_ROWS, arena),
                                                intervals_allocate(operands * TILE_ROWS, arena),
                                                ARENA_NEW(arena, float, hidden),
                                                ARENA_NEW(arena, float, hidden),
                                                ARENA_NEW(arena, float, layer_longest_row(layer))};
}

bool pass_open(Pass *pass, const Layer *layer, Selection selection, const Recipe *recipes, int recipe_count,
               Error *error) {
    *pass = (Pass){.layer = layer, .selection = selection, .recipe_count = recipe_count};
    if (layer->activations == ACTIVATIONS_AUTO)
        return FAIL(error, "the reference needs an activation format, not 'auto'");
    if (!layer_fits_format(layer, layer->activations))
        return FAIL(error, "%s activations need sizes that are multiples of %d, not %d and %d",
                    layer->activations->name, layer->activations->multiple, layer->hidden, layer->intermediate);
    pass->tile = recipes->tile ? MIN(recipes->tile, layer->intermediate) : layer->intermediate;
    pass->tiles = CEIL_DIV(layer->intermediate, pass->tile);
    if (!recipe_suits(recipes, layer))
        return FAIL(error, "the recipe's tile=%d cuts a block of values that share a scale", pass->tile);
    bool per_tensor = format_ties_tokens(layer->activations) && !recipes->exact;
    pass->recipes = arena_copy(&pass->arena, recipes, recipe_count * sizeof *recipes);
    pass->x_amax = ARENA_NEW(&pass->arena, Amax, recipe_count);
    pass->mid_amax = ARENA_NEW(&pass->arena, Amax, recipe_count);
    allocate_buffers(pass, MAX(1, (per_tensor ? selection.batch->tokens : selection.count) * recipe_count));
    if (pass->arena.failed) {
        pass_close(pass);
        return FAIL(error, "out of memory for the reference of a %d×%d layer", layer->hidden, layer->intermediate);
    }
    /* The threads are ours. An OpenMP build of OpenBLAS sees that for itself, and would apply the limit to us. */
    if (openblas_get_parallel() == OPENBLAS_THREAD && openblas_get_num_threads() != 1)
        openblas_set_num_threads(1);
    if (per_tensor)
        measure_tensors(pass);
    return true;
}

void pass_close(Pass *pass) {
    arena_free(&pass->arena);
}
